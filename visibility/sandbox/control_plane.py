"""The sandbox itself: a real control plane on loopback, for the length of a `with` block."""

import asyncio
import contextlib
import itertools
import os
import platform
import ssl
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from visibility.install.kinds import CLUSTER_ROLE, SERVICE_ACCOUNT
from visibility.kube.client import JSON, MERGE, Client, connect
from visibility.model.document import Document
from visibility.model.kinds import CONFIG_MAP, NAMESPACE, NODE
from visibility.sandbox import flags
from visibility.sandbox.binaries import find_binaries
from visibility.sandbox.kubeconfig import write_kubeconfig
from visibility.sandbox.nodes import DEFAULT_NODES, Node
from visibility.sandbox.pki import Authority, KeyPair, write_key
from visibility.sandbox.processes import LOOPBACK, Command, Process, Supervisor, free_port
from visibility.server.pki import LIFETIME, new_key

T = TypeVar("T")

_AUTHENTICATION = CONFIG_MAP.path("kube-system", "extension-apiserver-authentication")
_CLIENT_CA_KEY = "client-ca-file"
_FRONT_PROXY_CA_KEY = "requestheader-client-ca-file"

# Nothing is inherited: a proxy or an ETCD_* variable would change what these programs do.
_BARE_ENVIRONMENT = (
    {"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() in ("aarch64", "arm64") else {}
)


class Etcd(NamedTuple):
    url: str
    ca: Path
    client: KeyPair


class Sandbox:
    """Runs etcd and kube-apiserver and, unless left out, the programs that make Jobs run.

    Everything lives in `directory`, which goes away with the processes.
    """

    supervisor: Supervisor
    directory: Path
    url: str
    kubeconfig: Path
    """The kubeconfig of a cluster administrator."""
    kubectl: Path
    ca: Path
    """Signs kube-apiserver's certificate and every user's."""
    serving: Path
    """kube-apiserver's certificate and key."""
    etcd: Etcd
    front_proxy_ca: Path
    front_proxy: KeyPair
    """What the aggregator presents to an extension server."""
    _authority: Authority

    def __init__(
        self,
        *,
        controller_manager: bool = True,
        scheduler: bool = True,
        kubelet: bool = True,
        nodes: Sequence[Node] = DEFAULT_NODES,
        apiserver_flags: Sequence[str] = (),
        etcd_json_api: bool = False,
    ) -> None:
        self._etcd_json_api = etcd_json_api
        self._with_controller_manager = controller_manager
        self._with_scheduler = scheduler
        self._with_kubelet = kubelet
        self._nodes = nodes
        self._extra_apiserver_flags = apiserver_flags
        self._components: dict[str, Process] = {}
        self._serials = itertools.count()

    def __enter__(self) -> Self:
        needed = ["etcd", "kube-apiserver", "kubectl"]
        needed += ["kube-controller-manager"] if self._with_controller_manager else []
        needed += ["kube-scheduler"] if self._with_scheduler else []
        self._binaries = find_binaries(needed)
        self.kubectl = self._binaries / "kubectl"
        with contextlib.ExitStack() as stack:
            self.supervisor = stack.enter_context(Supervisor())
            self.directory = self.supervisor.directory
            self._start_etcd()
            self._configure_apiserver()
            self.start_apiserver()
            for node in self._nodes:
                self._request("POST", NODE.path(), node.manifest())
            self._start_clients()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def certificate_for(self, user: str, groups: Sequence[str] = ()) -> KeyPair:
        return self._authority.issue(user, groups)

    def kubeconfig_for(
        self, user: str, groups: Sequence[str] = (), namespace: str = "default"
    ) -> Path:
        return self._kubeconfig(self._user(user, groups), namespace)

    def token_for(self, namespace: str, service_account: str) -> str:
        """A new token for a ServiceAccount, which must exist."""
        request = {"spec": {"expirationSeconds": int(LIFETIME.total_seconds())}}
        path = SERVICE_ACCOUNT.path(namespace, service_account, "token")
        return str(self._request("POST", path, request)["status"]["token"])

    def kubeconfig_for_service_account(self, namespace: str, name: str) -> Path:
        return self._kubeconfig({"token": self.token_for(namespace, name)}, namespace)

    def environment(self) -> dict[str, str]:
        """This process's variables, with kubectl's pointed at the sandbox and away from ~/.kube."""
        return {
            **os.environ,
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.directory / "kubectl-cache"),
            "KUBERC": "off",
        }

    def start_process(
        self, name: str, command: Command, env: Mapping[str, str] | None = None
    ) -> Process:
        """Runs a program in `directory` with `environment()` plus `env`. It ends with us."""
        # A program that is killed leaves its temporary files behind.
        variables = {**self.environment(), "TMPDIR": str(self.directory), **(env or {})}
        return self.supervisor.start(name, command, variables)

    def check(self) -> None:
        """Raises SandboxError if a part of the control plane has died."""
        for component in self._components.values():
            component.check()

    def stop_apiserver(self) -> None:
        """Kills kube-apiserver as a crash would: open connections are cut."""
        self._components.pop("kube-apiserver").kill()

    def start_apiserver(self) -> None:
        """Starts kube-apiserver on the same port and data as before, and waits until ready."""
        arguments = self._apiserver_flags(self._port, self.etcd.url, self._extra_apiserver_flags)
        self._wait_until_ready(self._start("kube-apiserver", arguments), self._admin)

    @contextlib.contextmanager
    def another_apiserver(
        self, etcd_url: str, apiserver_flags: Sequence[str] = ()
    ) -> Iterator[str]:
        """Yields the URL of one more kube-apiserver, which reaches the same etcd at `etcd_url`."""
        port = free_port()
        arguments = self._apiserver_flags(port, etcd_url, apiserver_flags)
        command: Command = [self._binaries / "kube-apiserver", *arguments]
        process = self.supervisor.start("another-apiserver", command, _BARE_ENVIRONMENT)
        try:
            url, admin = f"https://{LOOPBACK}:{port}", self._user("sandbox", ["system:masters"])
            self._wait_until_ready(process, self._kubeconfig(admin, "default", url))
            yield url
        finally:
            process.kill()

    def restart_apiserver(self) -> None:
        self.stop_apiserver()
        self.start_apiserver()

    def rotate_front_proxy_ca(self) -> None:
        """Replaces `front_proxy` and its CA, with no restart. The old files stay, untrusted."""
        self._issue_front_proxy()
        self._publish_only(_FRONT_PROXY_CA_KEY, self.front_proxy_ca)

    @contextlib.contextmanager
    def rotating_cluster_ca(self) -> Iterator[None]:
        """Replaces the CA in `ca`, and with it `serving` and `kubeconfig`, with no restart.

        Both CAs are trusted inside the block, which is the time to renew a user's certificate.
        The other programs of the control plane are started again with new ones.
        """
        apiserver, new = self._components["kube-apiserver"], Authority("cluster", self.directory)
        _replace(self.ca, self._authority.cert, new.cert)
        self._wait_until_published(_CLIENT_CA_KEY, new.cert)
        former = self.kubeconfig_for("former", ["system:masters"])
        self._authority = new
        self._issue_administrators()
        pair = new.issue("kube-apiserver", serving=True)
        _replace(self.serving, *pair)
        apiserver.wait_until(
            lambda: ssl.get_server_certificate((LOOPBACK, self._port)) == pair.cert.read_text(),
            "serve the new certificate",
        )
        for name in self._components.keys() - {"etcd", "kube-apiserver"}:
            self._components.pop(name).kill()
        self._start_clients()
        yield
        _replace(self.ca, new.cert)
        apiserver.wait_until(lambda: not _answers(former, _AUTHENTICATION), "retire the old CA")
        self._publish_only(_CLIENT_CA_KEY, new.cert)

    def _wait_until_published(self, key: str, ca: Path) -> None:
        pem = ca.read_text()
        self._components["kube-apiserver"].wait_until(
            lambda: pem in self._request("GET", _AUTHENTICATION)["data"][key],
            f"publish the new {key}",
        )

    def _publish_only(self, key: str, ca: Path) -> None:
        self._wait_until_published(key, ca)
        # kube-apiserver only ever adds to this bundle; retiring a CA is the administrator's job.
        self._request("PATCH", _AUTHENTICATION, {"data": {key: ca.read_text()}})

    def _wait_until_ready(self, apiserver: Process, admin: Path) -> None:
        def ready() -> bool:
            self._components["etcd"].check()
            paths = ("/readyz", NAMESPACE.path(name="default"), _AUTHENTICATION)
            return all(_answers(admin, path) for path in paths)

        apiserver.wait_until(ready, "become ready")

    def _start_etcd(self) -> None:
        authority = Authority("etcd", self.directory)
        pair = authority.issue("etcd", serving=True)
        url, peer_url = (f"https://{LOOPBACK}:{free_port()}" for _ in range(2))
        data = self.directory / "etcd"
        arguments = flags.etcd(data, url, peer_url, authority.cert, pair, self._etcd_json_api)
        self._start("etcd", arguments)
        self.etcd = Etcd(url, authority.cert, authority.issue("kube-apiserver"))

    def _configure_apiserver(self) -> None:
        self._port = free_port()
        self.url = f"https://{LOOPBACK}:{self._port}"
        self._authority = Authority("cluster", self.directory)
        self.ca = _replace(self.directory / "cluster-ca.crt", self._authority.cert)
        pair = self._authority.issue("kube-apiserver", serving=True)
        self.serving = _replace(self.directory / "kube-apiserver.pem", *pair)
        self._issue_administrators()
        write_key(signing_key := self.directory / "service-accounts.key", new_key())
        self._access_flags = flags.apiserver_access(
            self.ca, signing_key, *self._issue_front_proxy(), self._with_controller_manager
        )

    def _apiserver_flags(self, port: int, etcd_url: str, extra: Sequence[str]) -> list[str]:
        own = flags.apiserver(port, self.serving, etcd_url, self.etcd.ca, self.etcd.client)
        return [*own, *self._access_flags, *extra]

    def _issue_administrators(self) -> None:
        self.kubeconfig = self.kubeconfig_for("admin", ["system:masters"])
        self._admin = self.kubeconfig_for("sandbox", ["system:masters"])

    def _issue_front_proxy(self) -> tuple[Path, Path]:
        """Returns the two files that kube-apiserver watches: the CA, and certificate plus key."""
        authority = Authority("front-proxy", self.directory)
        self.front_proxy_ca = authority.cert
        self.front_proxy = authority.issue(flags.FRONT_PROXY_USER)
        return (
            _replace(self.directory / "front-proxy-ca.crt", self.front_proxy_ca),
            _replace(self.directory / "front-proxy.pem", *self.front_proxy),
        )

    def _start_clients(self) -> None:
        if self._with_kubelet:
            kubeconfig = self.kubeconfig_for("fake-kubelet", ["system:masters"])
            command: Command = [sys.executable, "-m", "visibility.sandbox.kubelet", kubeconfig]
            self._components["kubelet"] = self.start_process("kubelet", command)
        if self._with_scheduler:
            kubeconfig = self.kubeconfig_for("system:kube-scheduler")
            self._start("kube-scheduler", flags.scheduler(kubeconfig))
        if self._with_controller_manager:
            kubeconfig = self.kubeconfig_for("system:kube-controller-manager")
            manager = self._start("kube-controller-manager", flags.controller_manager(kubeconfig))
            manager.wait_until(self._controllers_have_run, "start its controllers")
        self.check()

    def _controllers_have_run(self) -> bool:
        def rules(role: str) -> list[Document]:
            return self._request("GET", CLUSTER_ROLE.path(name=role)).get("rules") or []

        # Each role gathers the one before it, so they fill in over several rounds.
        view, edit, admin = rules("view"), rules("edit"), rules("admin")
        return (
            bool(view)
            and all(rule in edit for rule in view)
            and all(rule in admin for rule in edit)
            and _answers(self._admin, SERVICE_ACCOUNT.path("default", "default"))
        )

    def _start(self, program: str, arguments: Sequence[str]) -> Process:
        command: Command = [self._binaries / program, *arguments]
        self._components[program] = self.supervisor.start(program, command, _BARE_ENVIRONMENT)
        return self._components[program]

    def _request(self, method: str, path: str, body: Document | None = None) -> Document:
        media_type = MERGE if method == "PATCH" else JSON
        return _blocking(
            self._admin,
            lambda api: api.request(method, path, body=body, content_type=media_type, timeout=30),
        )

    def _user(self, name: str, groups: Sequence[str]) -> Document:
        cert, key = self.certificate_for(name, groups)
        return {"client-certificate": str(cert), "client-key": str(key)}

    def _kubeconfig(self, user: Document, namespace: str, url: str = "") -> Path:
        path = self.directory / f"kubeconfig-{next(self._serials)}"
        cluster = {"server": url or self.url, "certificate-authority": str(self.ca)}
        return write_kubeconfig(path, cluster, user, namespace)


def _answers(kubeconfig: Path, path: str) -> bool:
    return _blocking(kubeconfig, lambda client: client.answers(path))


def _blocking(kubeconfig: Path, call: Callable[[Client], Awaitable[T]]) -> T:
    """Makes one call with the client. It takes a thread, since the caller may be in a loop."""

    async def connected() -> T:
        async with connect(str(kubeconfig)) as client:
            return await call(client)

    # Not in a `with` block, which would make Ctrl-C wait for the answer.
    return ThreadPoolExecutor(1).submit(asyncio.run, connected()).result()


def _replace(path: Path, *sources: Path) -> Path:
    """Joins the sources into `path` in one step, so that no reader sees half of them."""
    draft = path.with_suffix(".new")
    draft.write_bytes(b"".join(source.read_bytes() for source in sources))
    return draft.replace(path)
