"""Whether a user may do something, as kube-apiserver sees it."""

from typing import NamedTuple

from apiservice.auth.access import Access, PathAccess, ResourceAccess
from apiservice.auth.reviews import Post, ReviewError, ReviewPolicy, VerdictCache, review
from apiservice.auth.user import User
from apiservice.logs import Warnings
from apiservice.request import Document
from apiservice.status import StatusError, qualified

_GROUP = "authorization.k8s.io"
_MAX_PENDING_REVIEWS = 2048
_LARGEST_REMEMBERED = 1500


class _Decision(NamedTuple):
    allowed: bool
    reason: str = ""


_PRIVILEGED = _Decision(allowed=True)


class Authorizer:
    """Asks for SubjectAccessReviews. Raises a StatusError (500 or 429) if no decision comes."""

    def __init__(self, post: Post, policy: ReviewPolicy) -> None:
        self._post = post
        self._policy = policy
        self._decisions: VerdictCache[_Decision] = VerdictCache(
            policy.cache_lifetime, _MAX_PENDING_REVIEWS, _is_small
        )
        self._warnings = Warnings()

    async def allows(self, user: User, access: Access) -> bool:
        return (await self._decide(user, access)).allowed

    async def require(self, user: User, access: Access) -> None:
        """Raises 403 unless the access is allowed."""
        decision = await self._decide(user, access)
        if not decision.allowed:
            raise _forbidden(user, access, decision.reason)

    async def close(self) -> None:
        await self._decisions.close()

    async def _decide(self, user: User, access: Access) -> _Decision:
        if "system:masters" in user.groups:
            return _PRIVILEGED
        try:
            return await self._decisions.get((user, access), lambda: self._review(user, access))
        except ReviewError as error:
            self._warnings.warn(f"A SubjectAccessReview failed: {str(error)!r}")
            raise StatusError(500, "kube-apiserver gave no authorization decision") from error

    async def _review(self, user: User, access: Access) -> _Decision:
        spec: Document = {
            "user": user.name,
            "uid": user.uid,
            "groups": list(user.groups),
            "extra": {key: list(values) for key, values in user.extra},
        }
        if isinstance(access, PathAccess):
            spec["nonResourceAttributes"] = access._asdict()
        else:
            spec["resourceAttributes"] = _resource_attributes(access)
        status = await review(self._post, self._policy, _GROUP, "SubjectAccessReview", spec)
        allowed = status.get("allowed") is True and not status.get("denied")
        return _Decision(allowed, status.get("reason", ""))


def _is_small(question: tuple[User, Access]) -> bool:
    """Whether to cache it. Anyone could fill the memory with long paths and selectors."""
    return len(repr(question[1])) <= _LARGEST_REMEMBERED


def _resource_attributes(access: ResourceAccess) -> Document:
    attributes = access._asdict()
    if requirements := attributes.pop("field_selector").requirements:
        attributes["fieldSelector"] = {
            "requirements": [
                {"key": field, "operator": "In" if equal else "NotIn", "values": [value]}
                for field, value, equal in requirements
            ]
        }
    if labels := attributes.pop("label_selector"):
        attributes["labelSelector"] = {"rawSelector": labels}
    return {key: value for key, value in attributes.items() if value}


def _forbidden(user: User, access: Access, reason: str) -> StatusError:
    """The 403, worded as kube-apiserver words it, because people and tools search for that."""
    cannot = f'forbidden: User "{user.name}" cannot {access.verb}'
    because = f": {reason}" if reason else ""
    if isinstance(access, PathAccess):
        return StatusError(403, f'{cannot} path "{access.path}"{because}')
    subject = qualified(access.resource, access.group)
    if access.name:
        subject += f' "{access.name}"'
    resource = f"{access.resource}/{access.subresource}".rstrip("/")
    scope = f'in the namespace "{access.namespace}"' if access.namespace else "at the cluster scope"
    return StatusError(
        403,
        f'{subject} is {cannot} resource "{resource}" in API group "{access.group}" '
        f"{scope}{because}",
        details={"name": access.name, "group": access.group, "kind": access.resource},
    )
