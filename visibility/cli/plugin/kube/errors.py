"""How a request fails, in words for the person who typed the command."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from visibility.errors import VisibilityError

_DENIAL = re.compile(
    r'User "(.*)" cannot (\w+) resource "(.*?)" in API group "(.*?)" '
    r'(?:in the namespace "(.*?)"|at the cluster scope)'
)


class UnreachableError(VisibilityError):
    """No complete answer came."""


class ApiError(VisibilityError):
    def __init__(self, code: int, message: str, retry_after: float = 0) -> None:
        super().__init__(" ".join(message.split()))
        self.code = code
        self.retry_after = retry_after

    @property
    def busy(self) -> bool:
        """Whether the server is overloaded, starting or being replaced."""
        return self.code in (429, 502, 503, 504)


class DeniedError(ApiError):
    """RBAC said no. A policy that refuses an object answers 403 too, but is not this."""


@contextmanager
def ignoring(*codes: int) -> Iterator[None]:
    """Suppresses an ApiError with one of these status codes."""
    try:
        yield
    except ApiError as error:
        if error.code not in codes:
            raise


def is_transient(error: Exception) -> bool:
    """Whether a command that runs for long should carry on."""
    if isinstance(error, ApiError):
        return error.busy or error.code == 500
    return isinstance(error, UnreachableError)


def from_response(code: int, body: bytes, retry_after: str) -> ApiError:
    try:
        message = str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        # Proxies and load balancers answer in text or HTML.
        message = f"HTTP {code}: {body[:200].decode(errors='replace')}".strip().rstrip(":")
    if code == 403 and (denial := _DENIAL.search(message)):
        return DeniedError(code, _denied(*denial.groups()))
    if code == 401:
        message = "the cluster did not accept your credentials; log in again"
    elif code in (502, 503, 504):
        message = f"the server is not answering now: {message}"
    return ApiError(code, message, float(retry_after) if retry_after.isdecimal() else 0)


def _denied(user: str, verb: str, resource: str, group: str, namespace: str | None) -> str:
    where = f"in namespace {namespace}" if namespace else "across the cluster"
    role = "user" if namespace else "admin"
    hint = f"; ask for the role queue-visibility-{role}" if "visibility" in group else ""
    return f'user "{user}" may not {verb} {resource} {where}{hint}'
