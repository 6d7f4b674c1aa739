"""Two servers that note who asks them, and the kubeconfigs and plugins that lead there."""

import base64
import contextlib
import os
import sys

import yaml

from tests.cli.plugin.standin import CA, StandIn
from tests.support.tunnels import Tunnels

PROBE = "/probe"
EXEC_V1 = "client.authentication.k8s.io/v1"


def inline(pem):
    return base64.b64encode(pem.bytes()).decode()


class Lab(contextlib.ExitStack):
    def __init__(self, directory, monkeypatch):
        super().__init__()
        self.directory, self.setenv = directory, monkeypatch.setenv
        self.servers = {}
        self.staging, self.prod = self.serve("staging"), self.serve("prod")
        self.proxy = self.enter_context(Tunnels())

    def serve(self, name, *identity, **options):
        server = self.servers[name] = self.enter_context(StandIn(*identity, **options))
        server.routes[PROBE] = {}
        return server

    def put(self, name, content):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def write(self, file="config", name="staging", user=None, current=None, **cluster):
        """A kubeconfig whose context, cluster and user are all named after a server."""
        if not {"certificate_authority", "insecure_skip_tls_verify"} & set(cluster):
            cluster.setdefault("certificate_authority_data", inline(CA.cert_pem))
        cluster = {key.replace("_", "-"): value for key, value in cluster.items()}
        document = {
            "current-context": name if current is None else current,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": {"server": self.servers[name].url} | cluster}],
            "users": [{"name": name, "user": user or {"token": name}}],
        }
        return self.put(file, yaml.safe_dump(document))

    def merge(self, *files):
        self.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))

    def plugin(self, status, file="login", before="", **settings):
        """A user whose exec plugin prints a Python expression, which may use `info` and `runs`."""
        script = (
            f"#!{sys.executable} -S\nimport json, os, sys, time\n"
            "info = json.loads(os.environ['KUBERNETES_EXEC_INFO'])\n"
            f"with open({str(self.directory / 'runs')!r}, 'a') as log:\n"
            "    log.write('.'); runs = log.tell()\n"
            f"{before}\nprint(json.dumps(info | {{'status': {status}}}))\n"
        )
        command = self.put(file, script)
        command.chmod(0o755)
        plugin = {"apiVersion": EXEC_V1, "command": str(command), "interactiveMode": "Never"}
        return {"exec": plugin | settings}

    def tokens(self):
        return [r.headers["Authorization"].removeprefix("Bearer ") for r in self.staging.requests]
