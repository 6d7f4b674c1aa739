"""A small API, a stand-in for kube-apiserver's reviews, and the certificates around them."""

import asyncio
import json
import ssl
from typing import Annotated, Any, Literal

import msgspec
import trustme

from apiservice import (
    Column,
    GroupVersion,
    Parameter,
    Resource,
    Route,
    StatusError,
    Subresource,
)

ROOT = "/apis/example.com/v1"
WIDGETS = f"{ROOT}/namespaces/a/widgets"
STOCK = f"{ROOT}/shelves/top/stock"
TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"
METADATA = "application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io"


class Part(msgspec.Struct):
    """A piece of a widget."""

    colour: Literal["red", "blue"]


class Widget(msgspec.Struct, rename="camel"):
    """A thing of some size."""

    size: Annotated[int, msgspec.Meta(description="How big it is.")]
    main_part: Annotated[Part | None, msgspec.Meta(description="The part that matters.")] = None
    parts: list[Part] = []
    notes: dict[str, Any] = {}


class Stock(msgspec.Struct):
    """What a shelf holds."""

    items: list[Widget]


def widget(name, size=1):
    metadata = {"name": name, "namespace": "a", "resourceVersion": "7"}
    return {"kind": "Widget", "apiVersion": "example.com/v1", "metadata": metadata, "size": size}


def widget_list(items):
    metadata = {"resourceVersion": "9"}
    return {
        "kind": "WidgetList",
        "apiVersion": "example.com/v1",
        "metadata": metadata,
        "items": items,
    }


class Toy:
    """Records its requests. Its list and watch apply no selector."""

    def __init__(self):
        self.requests = []
        self.result = None
        self.gate = asyncio.Event()
        self.gate.set()
        self.events = asyncio.Queue()
        self.open_watches = 0
        self.ready = True
        widgets = Resource(
            name="widgets",
            kind="Widget",
            namespaced=True,
            model=Widget,
            get=self.get,
            list=self.list,
            watch=self.watch,
            create=self.echo,
            short_names=["wd"],
            selectable_fields=["size"],
            columns=[
                Column("Size", lambda item: item["size"], type="integer"),
                Column("Double", lambda item: 2 * item["size"], type="integer", wide=True),
            ],
            marks_initial_events_end=True,
        )
        gadgets = Resource(
            name="gadgets",
            kind="Gadget",
            namespaced=False,
            model={"type": "object", "properties": {"size": {"type": "integer"}}},
            list=self.list,
            watch=self.watch,
        )
        stock = Subresource(
            name="stock",
            kind="Stock",
            model=Stock,
            get=self.list,
            parameters=[Parameter("offset", "Where to start.", "integer")],
        )
        shelves = Resource(
            name="shelves", singular="shelf", kind="Stock", namespaced=False, subresources=[stock]
        )
        self.apis = [
            GroupVersion("example.com", "v1", [widgets, gadgets, shelves]),
            GroupVersion("example.com", "v1beta1", [shelves]),
        ]
        self.routes = [
            Route("/hook", self.echo, method="POST", public=True),
            Route("/metrics", self.metrics, content_type="text/plain"),
        ]

    async def get(self, request):
        if request.name == "missing":
            raise StatusError.not_found("example.com", "widgets", request.name)
        return await self._answer(request, widget(request.name))

    async def list(self, request):
        return await self._answer(request, widget_list([widget("one", 1), widget("two", 2)]))

    async def echo(self, request):
        return await self._answer(request, request.body)

    async def metrics(self, request):
        return await self._answer(request, b"up 1\n")

    async def watch(self, request):
        self.requests.append(request)
        self.open_watches += 1
        try:
            while (event := await self.events.get()) is not None:
                if isinstance(event, Exception):
                    raise event
                yield event
        finally:
            self.open_watches -= 1

    def emit(self, *events):
        """An exception is raised by the handler; None ends it."""
        for event in events:
            self.events.put_nowait(event)

    async def _answer(self, request, usual):
        self.requests.append(request)
        await self.gate.wait()
        if isinstance(self.result, Exception):
            raise self.result
        return usual if self.result is None else self.result


class ApiFailure(Exception):
    def __init__(self, code, message="failed"):
        super().__init__(message)
        self.code = code


class Kube:
    def __init__(self):
        self.specs = []
        self.failures = []
        self.decision = {"allowed": True}
        self.tokens = {"good-token": {"username": "robot", "uid": "r1", "groups": ["bots"]}}
        self.gate = asyncio.Event()
        self.gate.set()

    async def post(self, path, body):
        assert path == f"/apis/{body['apiVersion']}/{body['kind'].lower()}s"
        spec = json.loads(json.dumps(body["spec"], ensure_ascii=False).encode())
        self.specs.append(spec)
        await self.gate.wait()
        if self.failures:
            raise self.failures.pop(0)
        if body["kind"] == "SubjectAccessReview":
            return {"status": self.decision}
        user = self.tokens.get(spec["token"])
        return {"status": {"authenticated": True, "user": user} if user else {"user": {}}}


class Pki:
    def __init__(self):
        self.serving_ca, self.proxy_ca, self.client_ca = trustme.CA(), trustme.CA(), trustme.CA()
        self.serving = self.serving_ca.issue_cert("127.0.0.1")
        self.proxy = issue(self.proxy_ca, "front-proxy")

    def config_map(self, **changes):
        data = {
            "client-ca-file": pem(self.client_ca),
            "requestheader-client-ca-file": pem(self.proxy_ca),
            "requestheader-allowed-names": '["front-proxy"]',
            "requestheader-username-headers": '["X-Remote-User"]',
            "requestheader-uid-headers": '["X-Remote-Uid"]',
            "requestheader-group-headers": '["X-Remote-Group"]',
            "requestheader-extra-headers-prefix": '["X-Remote-Extra-"]',
        }
        return data | {key.replace("_", "-"): value for key, value in changes.items()}

    def client_context(self, certificate=None, serving_ca=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        (serving_ca or self.serving_ca).configure_trust(context)
        if certificate:
            certificate.configure_cert(context)
        return context


def issue(authority, name, **options):
    return authority.issue_cert("client.invalid", common_name=name, **options)


def pem(authority):
    return authority.cert_pem.bytes().decode()


def key_pair(certificate):
    return certificate.cert_chain_pems[0].bytes(), certificate.private_key_pem.bytes()


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.002)
