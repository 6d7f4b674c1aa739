"""Who sent a request: by the front proxy's headers, a client certificate or a bearer token."""

import functools
import hashlib
import re
from collections.abc import Iterable
from urllib.parse import unquote

from multidict import CIMultiDictProxy

from apiservice.auth.reviews import Post, ReviewError, ReviewPolicy, VerdictCache, review
from apiservice.auth.trust import Trust
from apiservice.auth.user import ANONYMOUS, User, freeze_extra
from apiservice.http.connection import Connection
from apiservice.logs import Warnings
from apiservice.status import StatusError

Headers = CIMultiDictProxy[str]

_GROUP = "authentication.k8s.io"
# Anyone can make up tokens, and each costs kube-apiserver a call.
_MAX_PENDING_REVIEWS = 64
_MALFORMED_ESCAPE = re.compile(r"%(?![0-9a-f]{2})")


class Authenticator:
    def __init__(self, post: Post, policy: ReviewPolicy) -> None:
        self.trust = Trust()
        self._post = post
        self._policy = policy
        self._tokens: VerdictCache[User | None] = VerdictCache(
            policy.cache_lifetime, _MAX_PENDING_REVIEWS
        )
        self._warnings = Warnings()

    async def authenticate(self, connection: Connection, headers: Headers) -> User:
        """Finds the user by the first credential that works. A bad one is never anonymous."""
        trust = self.trust
        peer = connection.peer(trust)
        if peer.is_proxy and (user := user_from_headers(headers, trust)):
            return _authenticated(user)
        if "Impersonate-User" in headers:
            raise StatusError.bad_request("impersonation works only through kube-apiserver")
        if peer.user:
            if claimed := _first(headers, trust.username_headers):
                self._warnings.warn(
                    f"Ignored identity headers from {peer.user.name!r}: its certificate is not an "
                    f"allowed name of the request-header CA. It claimed to be {claimed[:100]!r}."
                )
            return _authenticated(peer.user)
        if peer.refusal:
            self._warnings.warn(f"Refused a client certificate: {peer.refusal}.")
        token = _bearer_token(headers)
        if token and (user := await self._user_of(token)):
            return _authenticated(user)
        if token or peer.refusal or peer.is_proxy:
            raise StatusError(401, "Unauthorized")
        return ANONYMOUS

    async def close(self) -> None:
        await self._tokens.close()

    async def _user_of(self, token: str) -> User | None:
        if not token.isascii():
            return None
        key = hashlib.sha256(token.encode()).digest()
        try:
            return await self._tokens.get(key, lambda: self._review(token))
        except ReviewError as error:
            self._warnings.warn(f"A TokenReview failed: {str(error).replace(token, '[token]')!r}")
            return None

    async def _review(self, token: str) -> User | None:
        status = await review(self._post, self._policy, _GROUP, "TokenReview", {"token": token})
        user = User.from_user_info(status.get("user") or {})
        return user if status.get("authenticated") is True and user.name else None


def user_from_headers(headers: Headers, trust: Trust) -> User | None:
    if not (name := _first(headers, trust.username_headers)):
        return None
    groups = [
        _text(group) for key in trust.group_headers for group in headers.getall(key, ()) if group
    ]
    extra: dict[str, list[str]] = {}
    for prefix in trust.extra_prefixes:
        for header, value in headers.items():
            if (lowered := header.lower()).startswith(prefix):
                extra.setdefault(_extra_key(lowered[len(prefix) :]), []).append(_text(value))
    return User(name, tuple(groups), _first(headers, trust.uid_headers), freeze_extra(extra))


@functools.lru_cache(maxsize=64)
def _extra_key(encoded: str) -> str:
    return encoded if _MALFORMED_ESCAPE.search(encoded) else unquote(encoded)


def _first(headers: Headers, names: Iterable[str]) -> str:
    for name in names:
        if value := headers.get(name):
            return _text(value)
    return ""


def _text(value: str) -> str:
    """Mends a header that is not UTF-8. aiohttp leaves surrogates, which JSON cannot carry."""
    if value.isascii():
        return value
    return value.encode(errors="surrogateescape").decode(errors="replace")


def _bearer_token(headers: Headers) -> str:
    scheme, _, token = headers.get("Authorization", "").strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _authenticated(user: User) -> User:
    if (
        "system:authenticated" in user.groups
        or "system:unauthenticated" in user.groups
        or user.name == ANONYMOUS.name
    ):
        return user
    return user._replace(groups=(*user.groups, "system:authenticated"))
