"""Runs a credential plugin (client.authentication.k8s.io)."""

import base64
import json
import math
import os
import subprocess
import sys

from visibility.errors import VisibilityError
from visibility.kube.kubeconfig.loader import Entry, material
from visibility.model.times import parse_time

_EXTENSION = "client.authentication.k8s.io/exec"
# Long enough to sign in with a browser. Without an end, a server would never try again.
_TIMEOUT = 600
_SHARED_KEYS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "proxy-url",
    "disable-compression",
)


def run_plugin(plugin: Entry, cluster: Entry) -> tuple[str, bytes, float]:
    """Returns the plugin's token, its certificate with the key, and when they expire."""
    command, version = str(plugin.get("command", "")), plugin.get("apiVersion")
    mode = plugin.get("interactiveMode", "IfAvailable")
    interactive = mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if mode == "Always" and not interactive:
        raise VisibilityError(f"credential plugin {command} needs a terminal on standard input")
    spec: Entry = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": version, "kind": "ExecCredential", "spec": spec}
    variables = {str(v.get("name")): str(v.get("value", "")) for v in plugin.get("env") or ()}
    try:
        result = subprocess.run(
            [command, *map(str, plugin.get("args") or ())],
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request, default=str)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=None if interactive else _TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise VisibilityError(f"credential plugin {command} did not end in {_TIMEOUT} s") from None
    except ValueError as error:
        raise VisibilityError(f"credential plugin {command}: {error}") from None
    except OSError as error:
        hint = " ".join(str(plugin.get("installHint") or "").split())
        raise VisibilityError(
            f"credential plugin {command}: {error.strerror}. {hint}".rstrip(". ")
        ) from None
    if result.returncode:
        raise VisibilityError(f"credential plugin {command} exited with {result.returncode}")
    try:
        return _read(result.stdout, version)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise VisibilityError(
            f"credential plugin {command} printed no {version} ExecCredential "
            "with a token, or a certificate and its key"
        ) from None


def _read(output: bytes, version: object) -> tuple[str, bytes, float]:
    answer = json.loads(output)
    if (answer["kind"], answer["apiVersion"]) != ("ExecCredential", version):
        raise ValueError
    status = answer["status"]
    token, certificate = status.get("token") or "", ""
    if status.get("clientCertificateData") or not token:
        certificate = status["clientCertificateData"] + "\n" + status["clientKeyData"]
    return token, certificate.encode(), parse_time(status.get("expirationTimestamp")) or math.inf


def _cluster_info(cluster: Entry) -> Entry:
    info = {key: cluster[key] for key in _SHARED_KEYS if cluster.get(key)}
    if authority := material(cluster, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in cluster.get("extensions") or ():
        if extension.get("name") == _EXTENSION:
            info["config"] = extension.get("extension")
    return info
