"""Queue Visibility installed on a sandbox, and served under the shipped RBAC."""

import ssl
import sys

from tests.support.cluster import Api, Kubectl, eventually, unique
from tests.support.objects import job
from visibility.model import kinds, names
from visibility.sandbox import free_port

KUEUE_API = "/apis/visibility.kueue.x-k8s.io/v1beta2"
OUR_API = "/apis/queue-visibility.dev/v1"


class Product:
    def __init__(self, sandbox, mode="admit"):
        self.sandbox = sandbox
        self.mode = mode
        self.port = free_port()
        self.api = Api.from_kubeconfig(sandbox.kubeconfig)
        self.kubectl = Kubectl(sandbox)
        self.servers = []

    def __enter__(self):
        self.install()
        self.serve()
        self.wait_until_available()
        return self

    def __exit__(self, *exception):
        for server in self.servers:
            server.stop()
        self.api.close()

    @property
    def server(self):
        return self.servers[-1]

    def install(self):
        external = f"localhost:{self.port}"
        self.kubectl.visibility("install", "--mode", self.mode, "--external", external)
        self.kubeconfig = self.sandbox.kubeconfig_for_service_account(names.NAMESPACE, names.APP)

    def serve(self, port=None, kubeconfig=None, until="in sync"):
        """Starts a replica, and returns it once its log says `until`."""
        command = [sys.executable, "-m", "visibility", "serve", "--mode", self.mode]
        command += ["--port", str(port or self.port)]
        command += ["--kubeconfig", str(kubeconfig or self.kubeconfig)]
        server = self.sandbox.start_process(unique("visibility"), command)
        self.servers.append(server)
        server.wait_until(lambda: until in server.output(), f"say {until!r}")
        return server

    def wait_until_available(self):
        groups = [OUR_API] + ([KUEUE_API, KUEUE_API[:-1] + "1"] if self.mode == "admit" else [])
        eventually(lambda: all(self.api.status(group) == 200 for group in groups))
        if self.mode == "admit":
            probe = job("probe", namespace="default")
            eventually(lambda: self.api.create(kinds.JOB.path("default"), probe, dryRun="All"))

    def configure(self, settings):
        """Returns once every running replica has put them in force."""
        running = [server for server in self.servers if server.exit_code is None]
        before = [server.output().count("new settings") for server in running]
        path = kinds.CONFIG_MAP.path(names.NAMESPACE, names.SETTINGS_CONFIG_MAP)
        self.api.patch(path, {"data": {names.SETTINGS_KEY: settings}})
        for server, count in zip(running, before, strict=True):
            eventually(lambda s=server, n=count: s.output().count("new settings") > n)

    def scrape(self):
        """The text of the first replica's `/metrics`."""
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        account = f"{names.NAMESPACE}:{(name := unique('scraper'))}"
        self.kubectl("create", "serviceaccount", "-n", names.NAMESPACE, name)
        role = "--clusterrole=queue-visibility-metrics-reader"
        self.kubectl("create", "clusterrolebinding", name, role, f"--serviceaccount={account}")
        token = self.sandbox.token_for(names.NAMESPACE, name)
        with Api(f"https://localhost:{self.port}", tls, token) as api:
            return api.request("GET", "/metrics", headers={"Accept": "text/plain"}).text

    def create(self, *documents):
        """Returns the last one, as stored."""
        return [self.api.create(collection(document), document) for document in documents][-1]

    def user(self, namespace, role="queue-visibility-user"):
        """The kubeconfig of a new user who has a ClusterRole in one namespace."""
        name = unique("user")
        binding = ["create", "rolebinding", name, f"--clusterrole={role}", f"--user={name}"]
        self.kubectl("-n", namespace, *binding)
        kubeconfig = self.sandbox.kubeconfig_for(name, namespace=namespace)
        with Api.from_kubeconfig(kubeconfig) as api:
            eventually(lambda: api.status(kinds.JOB.path(namespace)), 200)
        return kubeconfig


def collection(document):
    kind = document["kind"]
    plural = (
        "topologies" if kind == "Topology" else kind.lower() + ("es" if kind.endswith("s") else "s")
    )
    namespace = document["metadata"].get("namespace", "")
    return kinds.Kind(document["apiVersion"], kind, plural).path(namespace)
