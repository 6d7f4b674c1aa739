"""Failures reported to a client, as Kubernetes Status objects."""

from collections.abc import Mapping
from typing import Any, Self

_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    406: "NotAcceptable",
    409: "Conflict",
    410: "Expired",
    413: "RequestEntityTooLarge",
    415: "UnsupportedMediaType",
    422: "Invalid",
    429: "TooManyRequests",
    500: "InternalError",
    503: "ServiceUnavailable",
    504: "Timeout",
}


class StatusError(Exception):
    """Raise it in a handler to answer with a Status. `retryAfterSeconds` also sets Retry-After."""

    def __init__(
        self, code: int, message: str, *, reason: str = "", details: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.reason = reason or _REASONS.get(code, "")
        self.details = {key: value for key, value in (details or {}).items() if value}

    @classmethod
    def bad_request(cls, message: str) -> Self:
        return cls(400, message)

    @classmethod
    def not_found(cls, group: str, kind: str, name: str) -> Self:
        details = {"name": name, "group": group, "kind": kind}
        return cls(404, f'{qualified(kind, group)} "{name}" not found', details=details)

    @classmethod
    def expired(cls, message: str) -> Self:
        """A resourceVersion or continue token is too old: the client lists again."""
        return cls(410, message)

    @classmethod
    def invalid(cls, group: str, kind: str, field: str, problem: str, name: str = "") -> Self:
        cause = {"reason": "FieldValueInvalid", "field": field, "message": problem}
        details = {"name": name, "group": group, "kind": kind, "causes": [cause]}
        message = f'{qualified(kind, group)} "{name}" is invalid: {field}: {problem}'
        return cls(422, message, details=details)

    @classmethod
    def too_many_requests(cls, message: str, retry_after: int = 1) -> Self:
        return cls(429, message, details={"retryAfterSeconds": retry_after})

    @classmethod
    def unavailable(cls, message: str, retry_after: int = 1) -> Self:
        return cls(503, message, details={"retryAfterSeconds": retry_after})

    def to_status(self) -> dict[str, Any]:
        status = {
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": {},
            "status": "Failure",
            "message": self.message.encode(errors="replace").decode(),
            "reason": self.reason,
            "code": self.code,
        }
        return {**status, "details": self.details} if self.details else status


def qualified(name: str, group: str) -> str:
    return f"{name}.{group}" if group else name


def no_such_path() -> StatusError:
    return StatusError(404, "nothing is served at this path")


def method_not_allowed(action: str) -> StatusError:
    return StatusError(405, f"{action} is not supported at this path")


def internal_error() -> StatusError:
    return StatusError(500, "the server failed to answer; its log has the cause")
