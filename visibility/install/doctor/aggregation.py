"""Checks the aggregation layer, through which kube-apiserver calls the server."""

import re

from apiservice import AUTHENTICATION_CONFIG_MAP, AUTHENTICATION_NAMESPACE
from visibility.install.doctor.findings import READ_LOG, BrokenError, Installation
from visibility.install.waiting import condition
from visibility.kube.errors import ApiError, ClusterError
from visibility.model.kinds import API_SERVICE, CONFIG_MAP
from visibility.model.names import APP, NAMESPACE


async def check_front_proxy(installation: Installation) -> str:
    path = CONFIG_MAP.path(AUTHENTICATION_NAMESPACE, AUTHENTICATION_CONFIG_MAP)
    data = (await installation.client.find(path) or {}).get("data") or {}
    for key in ("requestheader-client-ca-file", "requestheader-username-headers"):
        if data.get(key) in (None, "", "[]"):
            raise BrokenError(
                f"ConfigMap {AUTHENTICATION_NAMESPACE}/{AUTHENTICATION_CONFIG_MAP} has no {key}, "
                "so the server cannot believe kube-apiserver about who is calling.",
                "Start kube-apiserver with the --requestheader-* and --proxy-client-* flags.",
            )
    return "kube-apiserver publishes its request-header CA"


async def check_api_services(installation: Installation) -> str:
    for manifest in (manifests := installation.shipped(API_SERVICE)):
        live = await installation.live(manifest)
        service = live["spec"].get("service") or {}
        if (service.get("namespace"), service.get("name")) != (NAMESPACE, APP):
            raise BrokenError(f"{manifest} does not name our Service.", installation.reinstall)
        available = condition(live, "Available")
        if available.get("status") != "True":
            message = available.get("message") or "kube-apiserver has not tried it yet"
            raise BrokenError(
                f"{manifest} is not available, so no namespace can finish deleting: {message}",
                fix_for_call(installation, message),
            )
    return f"{len(manifests)} available"


async def check_proxied_request(installation: Installation) -> str:
    """Calls each API, since kube-apiserver's own probe for Available skips TLS verification."""
    for manifest in installation.shipped(API_SERVICE):
        spec = (await installation.live(manifest))["spec"]
        if spec.get("insecureSkipTLSVerify"):
            raise BrokenError(
                f"{manifest} has insecureSkipTLSVerify, so anyone could answer in our place.",
                "Remove that field. The server then sets caBundle.",
            )
        try:
            await installation.client.get(f"/apis/{spec['group']}/{spec['version']}")
        except ClusterError as error:
            refused = isinstance(error, ApiError) and error.code in (401, 403)
            raise BrokenError(
                f"A request to {spec['group']}/{spec['version']} failed: {error}",
                _REFUSED if refused else fix_for_call(installation, str(error)),
            ) from error
    return "answered, with the certificate verified"


_REFUSED = (
    "The server does not accept kube-apiserver's proxy certificate. It must be signed by "
    f"--requestheader-client-ca-file and named in --requestheader-allowed-names. {READ_LOG}"
)


def fix_for_call(installation: Installation, message: str) -> str:
    """Advice on a failed call from kube-apiserver to the server, from the words of its error."""

    def says(pattern: str) -> bool:
        return re.search(pattern, message, re.IGNORECASE) is not None

    host = installation.external_host
    if says("x509"):
        return (
            "The certificate does not match caBundle. The server sets that field on objects with "
            "our label, so stop whatever else writes it (a GitOps tool, cert-manager's injector), "
            "and check that no proxy or other program answers in the server's place."
        )
    if says(r": 40[13]\b|remote error: tls"):
        return _REFUSED
    if says("no service port|is not listening on port|service .* not found"):
        return installation.reinstall
    if says("unsupported service type"):
        return "With --enable-aggregator-routing, the server must run in the cluster: use --image."
    if says("no such host|lookup "):
        return f"kube-apiserver cannot resolve {host or 'that name'}. Install with one that it can."
    if says("connection refused") and host:
        return f"Start 'visibility serve' on {host}, on that port and an address it is reached by."
    if says("timeout(?!=)|deadline exceeded|no answer in|no route to host|unreachable|refused"):
        target = (
            f"{host}, on that port"
            if host
            else "the server's pods on their port (8082 unless changed)"
        )
        return (
            f"Let the control plane reach {target}. Look for a firewall (a private cluster often "
            "allows only 443 and 10250), a NetworkPolicy, or HTTPS_PROXY on kube-apiserver."
            + ("" if host else " Or install with --port 10250, or with --host-network.")
        )
    return READ_LOG
