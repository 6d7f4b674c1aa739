"""The APIs that the plugin reads."""

from collections.abc import Iterator
from contextlib import contextmanager

from visibility.cli.plugin.kube.client import Client
from visibility.cli.plugin.kube.errors import ApiError
from visibility.errors import VisibilityError
from visibility.model.names import GROUP

API_VERSION = f"{GROUP}/v1"
OURS = f"/apis/{API_VERSION}"
BATCH = "/apis/batch/v1"
TRY_LOCAL = "with Kueue, --local answers without it"
_STORED = ("workloadrecords", "usagesummaries")


class NotInstalledError(VisibilityError):
    """The cluster lacks an API."""


@contextmanager
def needing(client: Client, resource: str) -> Iterator[None]:
    """Tells a missing API from a missing right: RBAC is asked first, and answers 403 for both."""
    try:
        yield
    except ApiError as error:
        if error.code in (403, 404):
            require(client, resource)
        raise


def require(client: Client, resource: str) -> None:
    served = (client.find(OURS) or {}).get("resources") or ()
    if not any(entry["name"] == resource for entry in served):
        hint = "" if resource in _STORED else f"; {TRY_LOCAL}"
        raise NotInstalledError(
            f"this needs Queue Visibility: the cluster does not serve {resource}.{GROUP}{hint}"
        ) from None


def kueue_api(client: Client, group: str) -> str | None:
    candidates = (f"/apis/{group}/{version}" for version in ("v1beta2", "v1beta1"))
    return next((api for api in candidates if client.find(api) is not None), None)
