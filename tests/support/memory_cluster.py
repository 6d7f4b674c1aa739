"""A whole replica on a stand-in for kube-apiserver, for more objects than etcd can take in time."""

import asyncio
import contextlib
import itertools
import re
import ssl
import tempfile
import time
import uuid
from collections import defaultdict, deque
from pathlib import Path
from typing import TypedDict

import aiohttp
import msgspec
import orjson

from tests.apiservice.toy import Pki, issue
from tests.support.objects import merged
from tests.support.product import collection
from visibility.install.manifests import render
from visibility.install.target import External
from visibility.kube.client import Client
from visibility.kube.errors import ApiError
from visibility.model import kinds, names
from visibility.model.names import Mode
from visibility.model.times import format_time
from visibility.sandbox import free_port
from visibility.server.serve import Replica

_PATH = re.compile(
    r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(?:/status)?"
)
_KINDS = [kind for kind in vars(kinds).values() if isinstance(kind, kinds.Kind)]
_metadata_only = msgspec.json.Decoder(TypedDict("_Partial", {"metadata": dict})).decode


class MemoryCluster(Client):
    """Lists, watches, resourceVersions and finalizers. It has no defaults and no controllers."""

    notice = "Cluster: in memory"

    host = "memory"

    def __init__(self):
        self.stored = defaultdict(dict)
        """By plural, then by namespace and name."""
        self._versions = itertools.count(2)
        self._version = 1
        self._unsent = defaultdict(dict)

    def add(self, *documents):
        for document in documents:
            self._call("POST", collection(document), document)

    def edit(self, path, merge):
        self._call("PATCH", path, merge)

    def remove(self, path):
        self._call("DELETE", path, None)

    @property
    def is_quiet(self):
        return not any(events for kind in self._unsent.values() for events, _ in kind.values())

    async def request(self, method, path, *, params=None, body=None, **options):
        await asyncio.sleep(0)
        if path.endswith("/subjectaccessreviews"):
            return {"status": {"allowed": True}}
        if path.endswith("/events"):
            return {"metadata": {}}
        if served := [k for k in _KINDS if path == f"/apis/{k.api_version}"]:
            defined = {name.split(".")[0] for _, name in self.stored[kinds.CRD.plural]}
            return {"resources": [{"name": k.plural} for k in served if k.plural in defined]}
        if not (match := _PATH.fullmatch(path)):
            raise ApiError(404, "NotFound", path)
        if "apply" in options.get("content_type", "") and not path.endswith("/status"):
            known = (match[1] or "", match[3]) in self.stored[match[2]]
            method = method if known else "POST"
        if method == "GET" and not match[3]:
            is_partial = "PartialObjectMetadata" in options.get("accept", "")
            return self._list(path, params, _metadata_only if is_partial else orjson.loads)
        return orjson.loads(orjson.dumps(self._call(method, path, body)))

    def close_idle_connections(self):
        pass

    @contextlib.asynccontextmanager
    async def dedicated(self):
        yield self

    async def stream(self, path, params, timeout, on_open):
        """A list subscribes, so each list can be followed by one long watch.

        A short one sees the events that are still unsent, and leaves them.
        """
        on_open()
        if "labelSelector" in params:
            await asyncio.Event().wait()
        events, arrived = self._unsent[_PATH.fullmatch(path)[2]][_scope(path, params)]
        if params["timeoutSeconds"] < 10:
            if events:
                yield orjson.loads(events[-1])
            yield {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "1"}}}
            return
        while True:
            while events:
                yield orjson.loads(events.popleft())
            arrived.clear()
            await arrived.wait()

    def _list(self, path, params, decode):
        plural, scope = _PATH.fullmatch(path)[2], _scope(path, params)
        start = int(params.get("continue", 0))
        is_only_listed = scope[1] == names.LAST_WEBHOOK_CONFIGURATION
        if not (start or is_only_listed or "labelSelector" in params):
            self._unsent[plural].setdefault(scope, (deque(), asyncio.Event()))
        found = () if "labelSelector" in params else self.stored[plural].items()
        page = list(itertools.islice(found, start, start + params["limit"]))
        more = str(start + len(page)) if start + len(page) < len(found) else ""
        items = [decode(item) for key, item in page if _covers(scope, key)]
        return {
            "metadata": {"resourceVersion": str(self._version), "continue": more},
            "items": items,
        }

    def _call(self, method, path, body):
        namespace, plural, name = _PATH.fullmatch(path).groups("")
        key = (namespace, name or body["metadata"]["name"])
        old = orjson.loads(self.stored[plural].get(key, b"null"))
        if method == "POST":
            if old:
                raise ApiError(409, "AlreadyExists", path)
            defaults = {"uid": str(uuid.uuid4()), "creationTimestamp": format_time(time.time())}
            return self._store(plural, key, merged({"metadata": defaults}, body))
        if old is None:
            raise ApiError(404, "NotFound", path)
        if method == "GET":
            return old
        if method == "DELETE":
            body = {"metadata": {"deletionTimestamp": format_time(time.time())}}
        version = body.get("metadata", {}).get("resourceVersion")
        if version not in (None, old["metadata"]["resourceVersion"]):
            raise ApiError(409, "Conflict", path)
        return self._store(plural, key, body if method == "PUT" else merged(old, body))

    def _store(self, plural, key, document):
        self._version = next(self._versions)
        metadata = document["metadata"] | {"resourceVersion": str(self._version)}
        document = document | {"metadata": metadata}
        type_ = b"MODIFIED" if key in self.stored[plural] else b"ADDED"
        # As bytes, which the garbage collector does not have to look at.
        encoded = self.stored[plural][key] = orjson.dumps(document)
        if "deletionTimestamp" in metadata and not metadata.get("finalizers"):
            type_ = b"DELETED"
            del self.stored[plural][key]
        for scope, (events, arrived) in self._unsent[plural].items():
            if _covers(scope, key):
                events.append(b'{"type":"%b","object":%b}' % (type_, encoded))
                arrived.set()
        return document


def _scope(path, params):
    field, _, value = params.get("fieldSelector", "").partition("=")
    return _PATH.fullmatch(path)[1], value if field == "metadata.name" else None


def _covers(scope, key):
    return all(wanted in (None, part) for wanted, part in zip(scope, key, strict=True))


@contextlib.asynccontextmanager
async def serving(cluster, prepare=lambda replica: None):
    """Yields a replica that is in sync, and an HTTP session with it as the aggregator."""
    pki, port = Pki(), free_port()
    for manifest in render(Mode.ADMIT, External("localhost", port)):
        cluster._call("POST", manifest.kind.path(manifest.namespace), manifest.body)
    metadata = {"name": "extension-apiserver-authentication", "namespace": "kube-system"}
    authentication = {"metadata": metadata, "data": pki.config_map()}
    cluster._call("POST", kinds.CONFIG_MAP.path("kube-system"), authentication)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    issue(pki.proxy_ca, "front-proxy").configure_cert(tls)

    directory = tempfile.TemporaryDirectory()
    replica = Replica(cluster, Mode.ADMIT, "server", Path(directory.name))
    prepare(replica)
    async with (
        asyncio.TaskGroup() as tasks,
        aiohttp.ClientSession(
            f"https://127.0.0.1:{port}",
            connector=aiohttp.TCPConnector(ssl=tls),
            headers={"X-Remote-User": "reader"},
            timeout=aiohttp.ClientTimeout(),
        ) as session,
    ):
        running = tasks.create_task(replica.run("127.0.0.1", port))
        await replica.informers.wait_until_synced()
        yield replica, session
        running.cancel()
    directory.cleanup()
