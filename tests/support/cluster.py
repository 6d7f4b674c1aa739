"""Blocking tools for tests that talk to a real control plane."""

import http.client
import inspect
import os
import secrets
import select
import ssl
import subprocess
import sys
import sysconfig
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import orjson
import yaml

MERGE_PATCH = "application/merge-patch+json"


def unique(prefix):
    """A name that no other test on the shared cluster uses."""
    return f"{prefix}-{secrets.token_hex(3)}"


class Commands:
    """Runs programs as a user of the sandbox would: kubectl and this project's are on PATH."""

    def __init__(self, sandbox, kubeconfig=None):
        self._sandbox = sandbox
        self._kubeconfig = kubeconfig or sandbox.kubeconfig

    def environment(self, kubeconfig=None):
        path = [sysconfig.get_path("scripts"), self._sandbox.kubectl.parent, os.environ["PATH"]]
        return self._sandbox.environment() | {
            "KUBECONFIG": str(kubeconfig or self._kubeconfig),
            "PATH": os.pathsep.join(map(str, path)),
        }

    def run(self, *command, kubeconfig=None, input=None, check=True, timeout=120):
        """A CompletedProcess with text output. `input` is text, or documents to send as YAML."""
        if isinstance(input, dict | list):
            input = yaml.safe_dump_all([input] if isinstance(input, dict) else input)
        command = [str(word) for word in command]
        result = subprocess.run(
            command,
            env=self.environment(kubeconfig),
            input=input or "",
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        if check and result.returncode:
            raise AssertionError(
                f"{' '.join(command)} exited with {result.returncode}:\n"
                f"{result.stdout}{result.stderr}"
            )
        return result

    def visibility(self, *arguments, **options):
        return self.run(sys.executable, "-m", "visibility", *arguments, **options)


class Kubectl(Commands):
    """`kubectl("get", "jobs").stdout`; with `check=False`, a failure is returned too."""

    def __call__(self, *arguments, **options):
        return self.run(self._sandbox.kubectl, *arguments, **options)

    def json(self, *arguments, **options):
        return orjson.loads(self(*arguments, "-o", "json", **options).stdout)

    def apply(self, manifests, **options):
        return self("apply", "-f", "-", input=manifests, **options)


@dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return orjson.loads(self.body)


class HttpError(AssertionError):
    def __init__(self, method, path, response):
        super().__init__(f"{method} {path}: {response.status} {response.text[:1000]}")
        self.response = response
        self.status = response.status


def _only_context(kubeconfig):
    config = yaml.safe_load(Path(kubeconfig).read_text())
    return config["clusters"][0]["cluster"], config["users"][0]["user"]


def client_tls(kubeconfig):
    cluster, user = _only_context(kubeconfig)
    tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
    if "client-certificate" in user:
        tls.load_cert_chain(user["client-certificate"], user["client-key"])
    return tls


class Api:
    """A JSON client with one kept-alive connection per thread.

    `request` returns any answer; the other methods raise HttpError unless it is a success.
    """

    def __init__(self, url, tls, token=None):
        self._address = urlsplit(url).netloc
        self._tls = tls
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._connections = {}

    @classmethod
    def from_kubeconfig(cls, kubeconfig, url=None):
        """For a kubeconfig like the sandbox's: one context, and certificates in files."""
        cluster, user = _only_context(kubeconfig)
        return cls(url or cluster["server"], client_tls(kubeconfig), user.get("token"))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        for connection in self._connections.values():
            connection.close()

    def request(self, method, path, body=None, *, params=None, headers=None):
        if params:
            path += ("&" if "?" in path else "?") + urlencode(params)
        sent = {"Accept": "application/json", **self._headers}
        if body is not None:
            sent["Content-Type"] = MERGE_PATCH if method == "PATCH" else "application/json"
            body = body if isinstance(body, bytes) else orjson.dumps(body)
        connection = self._connection()
        try:
            connection.request(method, path, body, sent | (headers or {}))
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())
        except BaseException:
            connection.close()
            raise

    def status(self, path, **params):
        return self.request("GET", path, params=params).status

    def get(self, path, **params):
        return self._succeed("GET", path, params=params)

    def find(self, path):
        """Like get, but None for an object that does not exist."""
        return self._succeed("GET", path, missing_ok=True)

    def items(self, path, **params):
        return self.get(path, **params)["items"] or []

    def create(self, path, body, **params):
        return self._succeed("POST", path, body, params=params)

    def replace(self, path, body, **params):
        return self._succeed("PUT", path, body, params=params)

    def patch(self, path, patch, **params):
        """A merge patch, or given a list, a JSON patch."""
        media_type = "application/json-patch+json" if isinstance(patch, list) else MERGE_PATCH
        headers = {"Content-Type": media_type}
        return self._succeed("PATCH", path, patch, params=params, headers=headers)

    def delete(self, path, *, missing_ok=False, **params):
        """Dependents go too, as with kubectl: left alone, the API would orphan a Job's pods."""
        params = {"propagationPolicy": "Background", **params}
        return self._succeed("DELETE", path, params=params, missing_ok=missing_ok)

    def _succeed(self, method, path, body=None, *, missing_ok=False, **options):
        response = self.request(method, path, body, **options)
        if missing_ok and response.status == 404:
            return None
        if response.status >= 300:
            raise HttpError(method, path, response)
        return response.json()

    def _connection(self):
        thread = threading.get_ident()
        if thread not in self._connections:
            self._connections[thread] = http.client.HTTPSConnection(
                self._address, context=self._tls, timeout=70
            )
        connection = self._connections[thread]
        # An idle socket is readable only once the server has hung up. It reopens on next use.
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:
            connection.close()
        return connection


_TRUTHY = object()


def eventually(probe, equals=_TRUTHY, *, timeout=60, interval=None):
    """Polls until `probe()` equals `equals` (by default: is true), and returns its value.

    A failed assertion, HTTP error or connection error in the probe counts as "not yet".
    """
    __tracebackhide__ = True
    began = time.monotonic()
    deadline = began + timeout
    while True:
        try:
            value, error = probe(), None
            if _matches(value, equals):
                return value
        except (AssertionError, OSError, http.client.HTTPException) as failure:
            value, error = None, failure
        if time.monotonic() > deadline:
            seen = f"it raised {error!r}" if error else _mismatch(value, equals)
            raise AssertionError(f"{_describe(probe)}\nafter {timeout:g} s {seen}") from error
        # Eager polling would take the CPU from what it waits for.
        time.sleep(interval or min(0.05 + (time.monotonic() - began) / 8, 0.5))


def consistently(probe, equals=_TRUTHY, *, duration=1, interval=0.1):
    """Polls for `duration` seconds, and fails as soon as `probe()` does not match."""
    __tracebackhide__ = True
    start = time.monotonic()
    while True:
        value, elapsed = probe(), time.monotonic() - start
        if not _matches(value, equals):
            raise AssertionError(
                f"{_describe(probe)}\nafter {elapsed:.1f} s {_mismatch(value, equals)}"
            )
        if elapsed > duration:
            return value
        time.sleep(interval)


def _matches(value, expected):
    return bool(value) if expected is _TRUTHY else value == expected


def _mismatch(value, expected):
    return f"it gave {value!r}" + ("" if expected is _TRUTHY else f"\n  expected {expected!r}")


def _describe(probe):
    try:
        return inspect.getsource(probe).strip()
    except (OSError, TypeError):
        return repr(probe)


def admin_with_a_token(sandbox):
    """A cluster administrator's kubeconfig that works through a proxy, as a certificate cannot."""
    name, kubectl = unique("admin"), Kubectl(sandbox)
    kubectl("create", "serviceaccount", name)
    binding = ("--clusterrole=cluster-admin", f"--serviceaccount=default:{name}")
    kubectl("create", "clusterrolebinding", name, *binding)
    return sandbox.kubeconfig_for_service_account("default", name)
