"""What a kubeconfig user proves its identity with, and whom it impersonates."""

import base64
import math
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from visibility.cli.plugin.kube.config import Config, Entry, material
from visibility.errors import VisibilityError


class Credentials(NamedTuple):
    authorization: str = ""
    certificate: bytes = b""
    """The chain and its key, in PEM."""
    expires: float = math.inf


def obtain(config: Config) -> Credentials:
    user = config.user
    authorization = _authorization(user)
    chain, key = material(user, "client-certificate"), material(user, "client-key")
    if chain and not key:
        raise VisibilityError("a client certificate needs its key")
    if user.get("exec") and not (authorization or chain):
        from visibility.cli.plugin.kube.exec_plugin import run_plugin

        token, certificate, expires = run_plugin(user["exec"], config.cluster)
        return Credentials(token and f"Bearer {token}", certificate, expires)
    return Credentials(authorization, chain + b"\n" + key if chain and key else b"")


def impersonation(user: Entry) -> list[tuple[str, str]]:
    headers = [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    if user.get("as-uid"):
        headers.append(("Impersonate-Uid", user["as-uid"]))
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if user.get("as"):
        headers.append(("Impersonate-User", user["as"]))
    elif headers:
        raise VisibilityError("impersonating a group or UID needs a user too: give --as")
    return [(name, str(value)) for name, value in headers]


def basic(name: object, password: object) -> str:
    return "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()


def _authorization(user: Entry) -> str:
    token = user.get("token")
    if file := user.get("tokenFile"):
        try:
            token = Path(file).read_text(errors="replace").strip()
        except OSError as error:
            if not token:
                raise VisibilityError(f"tokenFile {file}: {error.strerror}") from None
    if not token and (provider := user.get("auth-provider")):
        # kubectl keeps this token fresh in the file; renewing it is left to kubectl.
        token = (provider.get("config") or {}).get("id-token")
        if not token:
            raise VisibilityError(
                f"auth-provider {provider.get('name')} is not supported; use an exec plugin"
            )
    if token:
        return f"Bearer {token}"
    return basic(user["username"], user.get("password", "")) if user.get("username") else ""
