"""Reads deploy/, and fills in the little that differs from one installation to the next."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import orjson
import yaml

from visibility.install import kinds
from visibility.install.target import External, Image
from visibility.model.document import Document
from visibility.model.kinds import API_SERVICE, Kind
from visibility.model.names import APP, GROUP, Mode

# Kueue's manifests set this label too, so it stops being ours once Kueue is applied over us.
OWNER_LABEL = "app.kubernetes.io/name"
MODE_ANNOTATION = f"{GROUP}/mode"
CERTIFICATE_SECRET = "certificate"
PROVIDED_SECRET = "provided-certificate"

_KINDS = {kind.name: kind for kind in kinds.INSTALL_ORDER}
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True, slots=True)
class Manifest:
    kind: Kind
    body: Document

    @property
    def name(self) -> str:
        return str(self.body["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.body["metadata"].get("namespace", ""))

    @property
    def path(self) -> str:
        return self.kind.path(self.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.kind.name} {self.namespace}{'/' if self.namespace else ''}{self.name}"


def deploy_directory() -> Path:
    """Finds deploy/: in the package in a wheel, at the top of the checkout if editable."""
    package = Path(__file__).parent
    return package / "deploy" if (package / "deploy").is_dir() else package.parents[1] / "deploy"


def is_ours(live: Document) -> bool:
    return bool((live["metadata"].get("labels") or {}).get(OWNER_LABEL) == APP)


def is_helms(live: Document) -> bool:
    return (live["metadata"].get("labels") or {}).get("app.kubernetes.io/managed-by") == "Helm"


def load(mode: Mode, *, cert_manager: bool = False) -> list[Manifest]:
    """A mode's manifests as they are written, in the order to apply them."""
    folders = ["base", mode.value] + (["cert-manager"] if cert_manager else [])
    return _in_order(
        Manifest(_KINDS[body["kind"]], body)
        for folder in folders
        for file in sorted((deploy_directory() / folder).rglob("*.yaml"))
        if file.name != "kustomization.yaml"
        for body in orjson.loads(_as_json(file))
    )


@functools.cache
def _as_json(file: Path) -> bytes:
    """Parses a file once, since YAML is slow. From JSON, each caller gets a copy to change."""
    return orjson.dumps(list(yaml.load_all(file.read_bytes(), _LOADER)))


def load_all() -> list[Manifest]:
    """One manifest for each object that any installation may have made."""
    every = (each for mode in Mode for each in load(mode, cert_manager=True))
    return _in_order({each.path: each for each in every}.values())


def render(
    mode: Mode, target: Image | External, *, cert_manager: bool = False, flow_control: bool = True
) -> list[Manifest]:
    manifests = load(mode, cert_manager=cert_manager)
    for manifest in manifests:
        if manifest.kind == kinds.SERVICE:
            manifest.body["metadata"]["annotations"][MODE_ANNOTATION] = mode.value
        if isinstance(target, External):
            _point_outside(manifest, target)
        elif manifest.kind == kinds.DEPLOYMENT:
            _fill_in(manifest.body["spec"], mode, target)
        elif manifest.kind.name == "Namespace" and target.host_network:
            manifest.body["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = "privileged"
    unneeded = [kinds.DEPLOYMENT, kinds.DISRUPTION_BUDGET] if isinstance(target, External) else []
    unneeded += () if flow_control else kinds.FLOW_CONTROL
    return [each for each in manifests if each.kind not in unneeded]


def _fill_in(deployment: Document, mode: Mode, image: Image) -> None:
    pod = deployment["template"]["spec"]
    (container,) = pod["containers"]
    container["image"] = image.reference
    container["ports"][0]["containerPort"] = image.port
    flags = {"--mode": mode, "--port": image.port}
    container["args"] = [
        f"{name}={flags[name]}" if (name := word.partition("=")[0]) in flags else word
        for word in container["args"]
    ]
    if image.host_network:
        pod |= {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}
        # A node has the port only once, and there may be no third node.
        deployment["strategy"]["rollingUpdate"] = {"maxUnavailable": 1, "maxSurge": 0}


def endpoints(kind: Kind, registration: Document) -> list[Document]:
    """The parts of an APIService or webhook configuration that hold `service` and `caBundle`."""
    if kind == API_SERVICE:
        return [registration["spec"]]
    return [webhook["clientConfig"] for webhook in registration.get("webhooks") or []]


def _point_outside(manifest: Manifest, target: External) -> None:
    if manifest.kind == kinds.SERVICE:
        manifest.body["spec"] = {"type": "ExternalName", "externalName": target.host}
    elif manifest.kind in kinds.REGISTRATIONS:
        # An ExternalName maps no ports: callers dial the one that they are given.
        for endpoint in endpoints(manifest.kind, manifest.body):
            endpoint["service"]["port"] = target.port


def _in_order(manifests: Iterable[Manifest]) -> list[Manifest]:
    return sorted(manifests, key=lambda manifest: kinds.INSTALL_ORDER.index(manifest.kind))
