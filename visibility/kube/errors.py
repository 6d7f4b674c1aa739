"""How a call to kube-apiserver can fail."""

from typing import Self

import orjson

from visibility.errors import VisibilityError


class ClusterError(VisibilityError):
    """A call failed."""


class UnreachableError(ClusterError):
    """No complete answer came, so a write may or may not have happened."""


class ApiError(ClusterError):
    """kube-apiserver answered with an error."""

    def __init__(self, code: int, reason: str, message: str) -> None:
        super().__init__(" ".join(message.split()))
        self.code = code
        self.reason = reason

    @classmethod
    def from_response(cls, code: int, body: bytes) -> Self:
        try:
            status = orjson.loads(body)
            return cls(code, status.get("reason", ""), status["message"])
        except (ValueError, KeyError, AttributeError):
            # Proxies and load balancers answer in text or HTML.
            return cls(code, "", f"HTTP {code}: {body[:200].decode(errors='replace')}")

    @property
    def outdated(self) -> bool:
        """Whether the object changed, exists already, or is gone or going, as a watch will show."""
        return self.code in (404, 409) or "because it is being terminated" in str(self)
