"""Chooses a proxy by Go's rules."""

import ipaddress
import os
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from visibility.errors import VisibilityError

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


class Proxy(NamedTuple):
    url: str
    scheme: str
    host: str
    port: int
    username: str
    password: str

    @property
    def is_socks(self) -> bool:
        """Whether it is SOCKS. As in Go, either spelling has the proxy resolve the host name."""
        return self.scheme.startswith("socks")


def choose(configured: str, scheme: str, host: str, port: int) -> Proxy | None:
    """The cluster's `proxy-url`, or else the one that the environment names for this server."""
    text = configured or ("" if _is_exempt(host, port) else _variable(f"{scheme}_proxy"))
    if not text:
        return None
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        if url.scheme in _DEFAULT_PORTS and url.hostname and url.port != 0:
            address = url.hostname, url.port or _DEFAULT_PORTS[url.scheme]
            login = unquote(url.username or ""), unquote(url.password or "")
            return Proxy(url.geturl(), url.scheme, *address, *login)
    except ValueError:
        pass
    # The URL is left out, since it may hold a password.
    source = "proxy-url" if configured else f"{scheme.upper()}_PROXY"
    raise VisibilityError(f"{source} must be http://, https:// or socks5://, and then HOST:PORT")


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _is_exempt(host: str, port: int) -> bool:
    entries = _variable("no_proxy").lower().replace(" ", "").split(",")
    if host == "localhost" or "*" in entries:
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return any(_covers_name(entry.removesuffix(f":{port}"), host) for entry in entries)
    forms = {form for entry in entries for form in (entry, entry.removesuffix(f":{port}"))}
    return address.is_loopback or any(_covers_address(form.strip("[]"), address) for form in forms)


def _covers_name(entry: str, host: str) -> bool:
    """Matches a host: example.com covers itself and its subdomains, .example.com only those."""
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")


def _covers_address(entry: str, address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    try:
        return address in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return False
