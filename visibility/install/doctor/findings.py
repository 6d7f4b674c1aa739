"""What a check is given, and how it says that its hop is broken."""

from dataclasses import dataclass

from visibility.install.manifests import Manifest
from visibility.kube.client import Client
from visibility.model.document import Document
from visibility.model.kinds import Kind
from visibility.model.names import APP, NAMESPACE, Mode

KUBECTL = f"kubectl -n {NAMESPACE}"
READ_LOG = f"Read the server's log: {KUBECTL} logs -l app.kubernetes.io/name={APP}"


class BrokenError(Exception):
    """A hop does not work. `fix` tells the administrator what to do."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem)
        self.fix = fix


class UncheckedError(Exception):
    """Something that is no fault of the installation stands in the check's way."""


@dataclass(frozen=True, slots=True)
class Installation:
    """What the checks are given: the cluster, and what should be installed in it."""

    client: Client
    mode: Mode
    service: Document
    manifests: list[Manifest]
    reinstall: str
    """The advice that puts a missing or altered object back."""

    @property
    def external_host(self) -> str | None:
        host: str | None = self.service["spec"].get("externalName")
        return host

    def shipped(self, *kinds: Kind) -> list[Manifest]:
        return [manifest for manifest in self.manifests if manifest.kind in kinds]

    async def live(self, manifest: Manifest) -> Document:
        if live := await self.client.find(manifest.path):
            return live
        raise BrokenError(f"{manifest} does not exist.", self.reinstall)
