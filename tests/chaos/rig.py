"""A control plane with two replicas, each of which reaches it through a faulty proxy."""

import contextlib
import ssl
import sys
from pathlib import Path

import yaml

from tests.chaos.balancer import Balancer
from tests.chaos.etcd import Etcd
from tests.support.cluster import Api, eventually, unique
from tests.support.postgresql import PostgreSQL, secret
from tests.support.product import OUR_API, Product
from tests.support.proxy import FaultyProxy
from visibility.install.kinds import SERVICE_ACCOUNT
from visibility.model import kinds, names
from visibility.sandbox import Sandbox, free_port

READER = "reader"
_ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parents[2])}
# So that the record of etcd's writes can be read.
STORE_JSON = "--storage-media-type=application/json"
_APISERVER_FLAGS = (
    STORE_JSON,
    # The watch cache would hide a compaction. It cannot be turned off for custom resources alone.
    "--watch-cache-sizes=jobs.batch#0",
)


class Replica:
    def __init__(self, rig, name, proxy):
        self._rig = rig
        self.name, self.proxy, self.port = name, proxy, free_port()
        self.lives = []

    @property
    def process(self):
        return self.lives[-1]

    def start(self):
        command = [sys.executable, "-m", self._rig.program, "serve", "--port", str(self.port)]
        command += ["--bind-address", "127.0.0.1", "--kubeconfig", self.proxy.kubeconfig]
        self.lives.append(self._rig.sandbox.start_process(self.name, command, _ENVIRONMENT))

    def join_service(self):
        self.process.wait_until(lambda: self.said("in sync"), "get in sync")
        self._rig.balancer.ports |= {self.port}

    def leave_service(self):
        self._rig.balancer.ports -= {self.port}

    def said(self, words):
        """How often, in its present life."""
        return self.process.output().count(words)

    def client(self, pair):
        """Straight to it. Whether its certificate is good is the aggregator's business."""
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        tls.load_cert_chain(*pair)
        return Api(f"https://127.0.0.1:{self.port}", tls)

    @property
    def api(self):
        """As an administrator, who needs no review, and so is answered with kube-apiserver down."""
        return self._rig.clients[self.name]


class Rig:
    def __init__(self, program="visibility"):
        self.program = program

    def __enter__(self):
        with contextlib.ExitStack() as self._stack:
            self._set_up(self._stack.enter_context)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def _set_up(self, enter):
        self.sandbox = enter(Sandbox(apiserver_flags=_APISERVER_FLAGS, etcd_json_api=True))
        self.etcd = enter(Etcd(self.sandbox.etcd))
        product = Product(self.sandbox)
        enter(product.api)
        product.install()
        self.postgresql = enter(PostgreSQL())
        product.create(secret(self.postgresql.url()))
        role = "--clusterrole=queue-visibility-admin"
        product.kubectl("create", "clusterrolebinding", READER, role, f"--user={READER}")
        self.balancer = enter(Balancer(product.port))

        # The token and the CA are files, as in a pod.
        self._token_file = self.sandbox.directory / "token"
        config = yaml.safe_load(product.kubeconfig.read_text())
        config["users"][0]["user"] = {"tokenFile": str(self._token_file)}
        product.kubeconfig.write_text(yaml.safe_dump(config))
        self.replicas = [
            Replica(self, name, enter(FaultyProxy(self.sandbox, product.kubeconfig, tls=True)))
            for name in ("replica-a", "replica-b")
        ]
        self.renew_clients()
        self.issue_token()
        for replica in self.replicas:
            replica.start()
        for replica in self.replicas:
            replica.join_service()
        product.wait_until_available()

    def renew_clients(self):
        pair = self.sandbox.certificate_for("admin", ["system:masters"])
        clients = {replica.name: replica.client(pair) for replica in self.replicas}
        clients["admin"] = Api.from_kubeconfig(self.sandbox.kubeconfig)
        clients["aggregator"] = Api.from_kubeconfig(self.sandbox.kubeconfig_for(READER))
        self.clients = {name: self._stack.enter_context(api) for name, api in clients.items()}

    @property
    def api(self):
        return self.clients["admin"]

    def issue_token(self):
        """The token is valid until the Secret `token_anchor` is deleted."""
        anchor = {"metadata": {"name": unique("token")}}
        self.api.create(kinds.SECRET.path(names.NAMESPACE), anchor)
        self.token_anchor = anchor["metadata"]["name"]
        bound = {"apiVersion": "v1", "kind": "Secret", "name": self.token_anchor}
        path = SERVICE_ACCOUNT.path(names.NAMESPACE, names.APP, "token")
        self.token = self.api.create(path, {"spec": {"boundObjectRef": bound}})["status"]["token"]
        draft = self._token_file.with_suffix(".new")
        draft.write_text(self.token)
        draft.replace(self._token_file)

    def leader(self):
        """The replica that the Lease names, if it is still the same process."""
        lease = self.api.get(kinds.LEASE.path(names.NAMESPACE, names.LEASE))
        holder = lease["spec"].get("holderIdentity")
        return next((r for r in self.replicas if holder and r.said(f"leading as {holder}")), None)

    def roles(self):
        leader = eventually(self.leader)
        return leader, next(replica for replica in self.replicas if replica is not leader)

    def wait_until_all_answer(self):
        for name in (*(replica.name for replica in self.replicas), "aggregator"):
            path = f"{OUR_API}/clusterqueuesummaries"
            eventually(lambda n=name, p=path: self.clients[n].status(p), 200, timeout=90)
