"""Where the server is to run: in a Deployment, or outside the cluster."""

import re
from dataclasses import dataclass
from typing import Self

PORT = 8082
_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_HOST_AND_PORT = re.compile(rf"(?P<host>{_LABEL}(\.{_LABEL})*):(?P<port>[0-9]{{1,5}})")
_IMAGE = re.compile(r"[A-Za-z0-9\[][-\w.:/@\[\]]*", re.ASCII)


@dataclass(frozen=True, slots=True)
class Image:
    reference: str
    port: int = PORT
    host_network: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        if not _IMAGE.fullmatch(text) or "://" in text:
            raise ValueError(f"{text!r} is not an image reference, such as NAME:TAG")
        return cls(text)


@dataclass(frozen=True, slots=True)
class External:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads HOST:PORT. The host goes into an ExternalName Service, so it cannot be IPv6."""
        match = _HOST_AND_PORT.fullmatch(text.lower())
        if not match or len(match["host"]) > 253 or not 1 <= int(match["port"]) <= 65535:
            raise ValueError(f"{text!r} is not HOST:PORT with a DNS name or an IPv4 address")
        return cls(match["host"], int(match["port"]))
