"""Works out who has submitted a job: the requester, or for a controller, its owner's submitter.

On CronJobs, Deployments and the other parents, the policy queue-visibility-submitters guards the
annotation, since the webhook does not see every one of them.
"""

from dataclasses import dataclass

from visibility.cache.snapshot import Snapshot
from visibility.controllers.webhook.lookups import Access, Lookups
from visibility.controllers.webhook.review import Review, malformed, patched
from visibility.jobframework import scope
from visibility.jobframework.job import Job
from visibility.jobframework.paths import at, with_value
from visibility.jobframework.registry import DEFAULT_ADAPTER
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.kueue.workload import submitter_name
from visibility.model.selectors import is_subdomain

_ANNOTATIONS = ("metadata", "annotations")
# The controller of Deployments copies their annotations to their ReplicaSets.
_PARENTS = {kind.framework: kind for kind in (kinds.CRON_JOB, kinds.REPLICA_SET)}


@dataclass
class Submitters:
    snapshot: Snapshot
    lookups: Lookups

    async def of(self, review: Review, parent: Job | None = None) -> str:
        """`parent` is the StatefulSet or LeaderWorkerSet that a pod belongs to."""
        requester = _requester(review.request)
        # An admin may write any status too, and is still the one who runs a CronJob by hand.
        if review.old is None and requester.startswith("system:"):
            return await self._inherited(review, parent) or requester
        return requester

    async def mutate_cron_job(self, request: Document) -> Document:
        with malformed():
            sent, stored = request["object"], request.get("oldObject") or {}
            template = at(sent, ("spec", "jobTemplate"))
            metadata = at(template, ("metadata",)) | {"namespace": request["namespace"]}
            job = DEFAULT_ADAPTER.parse(
                DEFAULT_ADAPTER.with_defaults({"metadata": metadata, "spec": template["spec"]})
                | {"metadata": metadata}
            )
            namespace = scope.namespace_labels(self.snapshot, job.namespace)
            job = scope.with_default_queue(self.snapshot, job, namespace)
            is_queued = scope.managed_by(self.snapshot, job, namespace) is not None
            annotations = at(with_submitter(request, sent, stored, is_queued), _ANNOTATIONS)
            is_same = annotations == at(sent, _ANNOTATIONS)
        return patched(request, {} if is_same else {"/metadata/annotations": annotations})

    async def _inherited(self, review: Review, parent: Job | None) -> str:
        job, adapters = review.new, self.snapshot.store.registry.adapters
        if (owner := job.owner) is None or not is_subdomain(owner.name):
            return ""
        adapter = adapters.get(owner.framework)
        kind = _PARENTS.get(owner.framework) or (adapter.kind if adapter else None)
        if kind is None:
            return ""
        # Anyone can name any owner. Only its controller may write its status.
        if not await self.lookups.allows(review, Access("update", kind, job.namespace, "status")):
            return ""
        if parent:
            return parent.submitter
        if owner.framework in _PARENTS:
            found = await self.lookups.metadata(kind, job.namespace, owner.name)
            name = at(found, ("annotations",)).get(names.SUBMITTER_ANNOTATION)
            return submitter_name(name) if found.get("uid") == owner.uid else ""
        queued = await self.lookups.owner(job)
        namespace = scope.namespace_labels(self.snapshot, job.namespace)
        is_reviewed = queued and scope.managed_by(self.snapshot, queued, namespace)
        return queued.known_submitter if queued and is_reviewed else ""


def with_submitter(request: Document, sent: Document, stored: Document, queued: bool) -> Document:
    """A parent with the submitter that it had, or if its jobs are `queued`, with the requester."""
    key, annotations = names.SUBMITTER_ANNOTATION, dict(at(sent, _ANNOTATIONS))
    # A controller that only scales it or notes a revision has not submitted it.
    is_authored = not (stored and _requester(request).startswith("system:serviceaccount:kube-"))
    author = _requester(request) if queued and is_authored else ""
    annotations.pop(key, None)
    if submitter := at(stored, _ANNOTATIONS).get(key) or author:
        annotations[key] = submitter
    if annotations == at(sent, _ANNOTATIONS):
        return sent
    changed: Document = with_value(sent, _ANNOTATIONS, annotations)
    return changed


def _requester(request: Document) -> str:
    return str(request["userInfo"]["username"])
