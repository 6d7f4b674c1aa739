"""What the webhook asks of the cluster: namespaces, owners, and who may speak for an owner."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from visibility.cache.snapshot import Snapshot
from visibility.controllers.webhook.review import Review
from visibility.jobframework import scope
from visibility.jobframework.job import Job
from visibility.kube.errors import ApiError
from visibility.model import kinds
from visibility.model.document import Document
from visibility.model.meta import Owner
from visibility.model.selectors import is_subdomain

# A pod of a Job of a JobSet in an AppWrapper has three.
_MOST_ANCESTORS = 5


class Access(NamedTuple):
    verb: str
    kind: kinds.Kind
    namespace: str
    subresource: str = ""


class Cover(NamedTuple):
    """The ancestor whose Workload pays for a job."""

    uid: str
    queue_name: str


class Lookups:
    def __init__(
        self,
        snapshot: Snapshot,
        allows: Callable[[Document, Access], Awaitable[bool]],
        find: Callable[[str], Awaitable[Document | None]],
    ) -> None:
        """`allows` takes a review's `userInfo`; `find` reads a path with the server's rights."""
        self._snapshot = snapshot
        self._allows = allows
        self._find = find

    async def namespace(self, job: Job) -> scope.Labels:
        """The labels of a new job's namespace."""
        known = scope.namespace_labels(self._snapshot, job.namespace)
        if job.labelled and self._snapshot.store.namespaces.named(job.namespace):
            return known
        # kube-apiserver may have called us for a label that our watch has not brought yet.
        live = await self._find(kinds.NAMESPACE.path(name=job.namespace))
        return (live["metadata"].get("labels") if live else None) or known

    async def named(self, framework: str, namespace: str, name: str) -> Job | None:
        adapter = self._snapshot.store.registry.adapters.get(framework)
        if adapter is None or not is_subdomain(name):
            return None
        document = await self._find(adapter.kind.path(namespace, name))
        return adapter.parse(document) if document else None

    async def metadata(self, kind: kinds.Kind, namespace: str, name: str) -> Document:
        """Empty if there is no such object, or if an earlier release's role hides it."""
        try:
            document = await self._find(kind.path(namespace, name))
        except ApiError as error:
            if error.code != 403:
                raise
            return {}
        return document["metadata"] if document else {}

    async def allows(self, review: Review, access: Access) -> bool:
        return await self._allows(review.request["userInfo"], access)

    async def owner(self, job: Job) -> Job | None:
        """A job's owner, if it is of a kind that we know and has the UID that the job names."""
        if (owner := job.owner) is None:
            return None
        found = self._snapshot.store.jobs.get((owner.framework, job.namespace, owner.name))
        if found is None or found.uid != owner.uid:
            found = await self.named(owner.framework, job.namespace, owner.name)
        return found if found and found.uid == owner.uid else None

    async def is_trusted(self, review: Review) -> bool:
        """Whether the requester may start and enlarge a job that its owner pays for."""
        owner = (review.old or review.new).owner
        return await self._may_create_workloads(review) or await self._controls(review, owner)

    async def cover(self, review: Review, namespace: scope.Labels) -> Cover | None:
        """Anyone can name any owner, so the claim counts only from that owner's controller."""
        job = review.new
        if job.owner is None:
            return None
        is_controller = await self._controls(review, job.owner)
        if is_controller and (cover := await self._queued_ancestor(job, namespace)):
            return cover
        if not await self._may_create_workloads(review):
            return None
        # A controller that keeps Workloads of its own.
        for workload, *_ in self._snapshot.reservations.holders.values():
            is_its = workload.owner and workload.owner.uid == job.owner.uid
            pays = is_its and workload.admitted and not workload.evicted
            if pays and workload.namespace == job.namespace:
                return Cover(job.owner.uid, workload.queue_name)
        return None

    async def _queued_ancestor(self, job: Job, namespace: scope.Labels) -> Cover | None:
        snapshot = self._snapshot
        # Where the job could do without its label and run unqueued, a forged owner gains nothing.
        is_enforced = scope.is_enforced(snapshot, job, namespace)
        for _ in range(_MOST_ANCESTORS):
            if (owner := await self.owner(job)) is None or not owner.suspend_path:
                return None
            if scope.manages(snapshot, owner):
                return Cover(owner.uid, owner.queue_name)
            # The mark proves something only on a job whose edits we review.
            if owner.covered_by and scope.managed_by(snapshot, owner, namespace):
                return Cover(owner.covered_by, owner.queue_name)
            if is_enforced:
                return None
            job = owner
        return None

    async def _controls(self, review: Review, owner: Owner | None) -> bool:
        """Only a controller may write its objects' status, which could free their quota anyway."""
        adapter = self._snapshot.store.registry.adapters.get(owner.framework) if owner else None
        if adapter is None or not adapter.suspend_path:
            return False
        access = Access("update", adapter.kind, review.new.namespace, "status")
        return await self.allows(review, access)

    async def _may_create_workloads(self, review: Review) -> bool:
        access = Access("create", kinds.WORKLOAD, review.new.namespace)
        return await self.allows(review, access)
