"""How a request fails, in words for the person who typed the command."""

import json
import re
from typing import Self

from visibility.errors import VisibilityError

_DENIAL = re.compile(
    r'User "(.*)" cannot (\w+) resource "(.*?)" in API group "(.*?)" '
    r'(?:in the namespace "(.*?)"|at the cluster scope)'
)


class UnreachableError(VisibilityError):
    """No complete answer came."""


class ApiError(VisibilityError):
    def __init__(self, code: int, message: str, retry_after: float | None = None) -> None:
        super().__init__(_plain(code, " ".join(message.split())))
        self.code = code
        self.retry_after = retry_after

    @classmethod
    def from_response(cls, code: int, body: bytes, retry_after: str = "") -> Self:
        try:
            message = str(json.loads(body)["message"])
        except (ValueError, KeyError, TypeError):
            # Proxies and load balancers answer in text or HTML.
            message = f"HTTP {code}: {body[:200].decode(errors='replace')}".rstrip(": ")
        return cls(code, message, float(retry_after) if retry_after.isdecimal() else None)

    @property
    def passing(self) -> bool:
        """The server is busy, starting or being replaced."""
        return self.code in (429, 502, 503, 504)


def _plain(code: int, message: str) -> str:
    if code == 401:
        return "the cluster did not accept your credentials; log in again"
    if code == 403 and (denial := _DENIAL.search(message)):
        user, verb, resource, group, namespace = denial.groups()
        where = f"in namespace {namespace}" if namespace else "across the cluster"
        role = "user" if namespace else "admin"
        hint = f"; ask for the role queue-visibility-{role}" if "visibility" in group else ""
        return f'permission denied: user "{user}" may not {verb} {resource} {where}{hint}'
    if code in (502, 503, 504):
        return f"the server is not answering now ({message}); try again shortly"
    return message
