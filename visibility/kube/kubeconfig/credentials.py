"""What a kubeconfig user proves its identity with, and whom it impersonates."""

import base64
import math
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from visibility.errors import VisibilityError
from visibility.kube.kubeconfig.loader import Config, Entry, material


class Credentials(NamedTuple):
    authorization: str = ""
    certificate: bytes = b""
    """The chain and its key, in PEM."""
    expires: float = math.inf
    from_plugin: bool = False


def obtain(config: Config) -> Credentials:
    """Reads the user's files, or runs its exec plugin if it has no other credentials."""
    user = config.user
    authorization, certificate = _authorization(user), _certificate(user)
    if not (authorization or certificate):
        if user.get("exec"):
            from visibility.kube.kubeconfig.exec_plugin import run_plugin

            token, certificate, expires = run_plugin(user["exec"], config.cluster)
            return Credentials(_bearer(token), certificate, expires, from_plugin=True)
        if provider := user.get("auth-provider"):
            raise VisibilityError(
                f"auth-provider {provider.get('name')} has no token to use; use an exec plugin"
            )
    url = urlsplit(str(config.cluster["server"]))
    if url.username and not authorization:
        authorization = basic(unquote(url.username), unquote(url.password or ""))
    return Credentials(authorization, certificate)


def impersonation(user: Entry) -> list[tuple[str, str]]:
    headers = [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    if user.get("as-uid"):
        headers.append(("Impersonate-Uid", user["as-uid"]))
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values or ()]
    if user.get("as"):
        headers.append(("Impersonate-User", user["as"]))
    elif headers:
        raise VisibilityError("impersonating a group or UID needs a user too: set as, or give --as")
    return [(name, _header_value(name, value)) for name, value in headers]


def basic(name: object, password: object) -> str:
    return "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()


def _authorization(user: Entry) -> str:
    token = user.get("token")
    if file := user.get("tokenFile"):
        try:
            token = Path(file).read_text("utf-8").strip() or token
        except UnicodeDecodeError:
            raise VisibilityError(f"tokenFile {file} is not UTF-8 text") from None
        except OSError as error:
            if not token:
                raise VisibilityError(f"tokenFile {file}: {error.strerror}") from None
    if not token and (provider := user.get("auth-provider")):
        key = "access-token" if provider.get("name") == "gcp" else "id-token"
        token = (provider.get("config") or {}).get(key)
    if token:
        return _bearer(token)
    return basic(user["username"], user.get("password", "")) if user.get("username") else ""


def _certificate(user: Entry) -> bytes:
    if not (chain := material(user, "client-certificate")):
        return b""
    key = material(user, "client-key") or b""
    if not key and b"PRIVATE KEY" not in chain:
        raise VisibilityError("a client certificate needs its key")
    return chain + b"\n" + key


def _bearer(token: object) -> str:
    return _header_value("Authorization", f"Bearer {token}".strip()) if token else ""


def _header_value(name: str, value: object) -> str:
    if not (text := str(value)).isprintable():
        raise VisibilityError(f"the value for the {name} header has a control character")
    return text
