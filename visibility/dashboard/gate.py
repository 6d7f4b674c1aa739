"""Keeps out other users of this machine, and other sites in the user's browser."""

import re
import secrets
import threading
from email.message import Message

from visibility.dashboard.refusal import RefusalError

# With any port, which an SSH tunnel may change. DNS rebinding needs a name of the attacker's.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_ADVICE = "open the address that `kubectl queue dashboard` printed, with its token"


class Gate:
    """Checks who asks. The cookie opens only the page's files, and data takes the token.

    Browsers send a cookie to every port of a host, where someone else may be listening.
    """

    def __init__(self, port: int) -> None:
        self.token = secrets.token_urlsafe(24)
        self.ticket = secrets.token_urlsafe(24)
        """Good for the token, once: anyone can read the command line that starts a browser."""
        self.cookie = f"queue-dashboard-{port}={secrets.token_urlsafe(24)}"
        self._ticket_used = threading.Lock()

    def check_source(self, headers: Message) -> None:
        hosts = headers.get_all("Host", [])
        if len(hosts) != 1 or not _LOOPBACK_HOST.fullmatch(hosts[0]):
            raise RefusalError(403, "WrongHost", "the dashboard answers only as 127.0.0.1")
        if any(origin != f"http://{hosts[0]}" for origin in headers.get_all("Origin", [])):
            raise RefusalError(403, "WrongOrigin", "the dashboard answers only its own page")

    def check_token(self, headers: Message) -> None:
        if not _same(headers.get("Authorization", ""), f"Bearer {self.token}"):
            raise RefusalError(401, "WrongToken", _ADVICE)

    def check_cookie(self, headers: Message) -> None:
        if not any(_same(c.strip(), self.cookie) for c in headers.get("Cookie", "").split(";")):
            raise RefusalError(401, "WrongToken", _ADVICE)

    def is_token(self, given: str) -> bool:
        return _same(given, self.token)

    def redeem(self, given: str) -> bool:
        return _same(given, self.ticket) and self._ticket_used.acquire(blocking=False)


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
