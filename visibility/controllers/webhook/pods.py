"""Reviews Pods, and the parents that are queued by gating their pods."""

from dataclasses import dataclass

from visibility.cache.snapshot import Snapshot
from visibility.controllers.webhook.lookups import Lookups
from visibility.controllers.webhook.review import Review, judged, malformed, patched
from visibility.controllers.webhook.stamps import Stamps
from visibility.controllers.webhook.submitters import Submitters, with_submitter
from visibility.jobframework import scope
from visibility.jobframework.job import Job
from visibility.jobframework.paths import at, with_value
from visibility.jobframework.pods import documents, parents
from visibility.jobframework.pods.queued_pod import QueuedPod
from visibility.model import names
from visibility.model.document import Document
from visibility.model.selectors import matches

_LABELS = ("metadata", "labels")


@dataclass
class PodReviewer:
    snapshot: Snapshot
    lookups: Lookups
    stamps: Stamps
    submitters: Submitters

    async def mutate(self, review: Review) -> Document:
        old, new, pod = review.old, review.new, review.sent
        assert isinstance(new, QueuedPod)
        if isinstance(old, QueuedPod):
            if documents.takes_new_place(old, new) and not review.by_us:
                where = ("metadata", "annotations", names.SUBMITTED_AT_ANNOTATION)
                pod = with_value(pod, where, self.stamps.next())
            return patched(review.request, review.changes_to(pod))
        namespace = await self.lookups.namespace(new)
        queued = scope.with_default_queue(self.snapshot, new, namespace)
        if self._is_meant(queued, namespace) and not await self.lookups.cover(review, namespace):
            parent = await self._parent(new)
            submitter = await self.submitters.of(review, parent)
            with malformed():
                membership = parents.membership(parent, pod) if parent else {}
                pod = documents.gated(pod, queued.queue_name, self.stamps.next(), membership)
                where = ("metadata", "annotations", names.SUBMITTER_ANNOTATION)
                pod = with_value(pod, where, submitter)
        elif names.MANAGED_LABEL in new.labels:
            labels = {k: v for k, v in new.labels.items() if k != names.MANAGED_LABEL}
            pod = with_value(pod, _LABELS, labels)
        return patched(review.request, review.changes_to(pod))

    async def validate(self, review: Review) -> Document:
        old, new = review.old, review.new
        assert isinstance(new, QueuedPod)
        if isinstance(old, QueuedPod):
            refused = documents.edit_refusals(old, new, review.stored, review.sent)
            return judged(review.request, () if review.by_us else refused)
        namespace = scope.namespace_labels(self.snapshot, new.namespace)
        refusal = scope.lacks_required_queue(self.snapshot, new, namespace)
        if documents.is_held(new) and new.suspended:
            problems = (refusal, new.problem, _prebuilt_problem(new))
            return judged(review.request, filter(None, problems), new.unsupported)
        if self._is_meant(new, namespace):
            refusal = f"a queued Pod must be created with the gate {names.ADMISSION_GATE}"
        is_refused = refusal and not await self.lookups.cover(review, namespace)
        return judged(review.request, [refusal] if is_refused else [])

    def _is_meant(self, pod: Job, namespace: scope.Labels) -> bool:
        """Whether a new pod is to be gated, unless an ancestor pays for it.

        That we are called for a labelled one shows that its kind is on, though this replica may
        not know it yet. If it is off by now, the leader releases the pod.
        """
        if pod.labelled or names.MANAGED_LABEL in pod.labels:
            settings = self.snapshot.store.settings
            return matches(scope.managed_namespaces(settings, gating=True), namespace)
        return scope.managed_by(self.snapshot, pod, namespace) is not None

    async def _parent(self, pod: QueuedPod) -> Job | None:
        """It is found through the pod's owner, whose UID no other tenant knows."""
        is_in_set = pod.owner is not None and pod.owner.framework == parents.STATEFUL_SET
        if not (is_in_set and pod.suspended_by) or (owner := await self.lookups.owner(pod)) is None:
            return None
        if pod.suspended_by != parents.LEADER_WORKER_SET:
            return owner
        name = owner.labels.get(parents.SET_NAME_LABEL, "")
        return await self.lookups.named(pod.suspended_by, pod.namespace, name)


def _prebuilt_problem(pod: QueuedPod) -> str:
    if pod.group and pod.prebuilt not in ("", pod.group):
        return f"{names.PREBUILT_LABEL} and {names.POD_GROUP_LABEL} must be the same"
    return ""


@dataclass
class ParentReviewer:
    snapshot: Snapshot
    lookups: Lookups

    async def mutate(self, review: Review) -> Document:
        new, document = review.new, review.sent
        namespace = scope.namespace_labels(self.snapshot, new.namespace)
        if review.old is None:
            namespace = await self.lookups.namespace(new)
            new = scope.with_default_queue(self.snapshot, new, namespace)
        if await self._is_meant(review._replace(new=new), namespace):
            document = parents.with_marked_templates(new, document)
            document = with_submitter(review.request, document, review.stored, queued=True)
            document = with_value(document, _LABELS, new.labels) if new.labels else document
        return patched(review.request, review.changes_to(document))

    async def validate(self, review: Review) -> Document:
        old, new = review.old, review.new
        namespace, refused = scope.namespace_labels(self.snapshot, new.namespace), list[str]()
        if not scope.in_scope(self.snapshot, namespace, new) or self._is_part_of_a_set(review):
            return judged(review.request, refused)
        if old and parents.marked_by(old, review.stored) == old.kind.framework:
            refused += parents.parent_refusals(old, new, review.stored)
        if await self._is_meant(review, namespace):
            if new.problem and not (old and old.problem == new.problem):
                refused.append(new.problem)
            elif parents.marked_by(new, review.sent) != new.kind.framework:
                refused.append(f"its pod templates must have the label {names.MANAGED_LABEL}")
        lacks = "" if old else scope.lacks_required_queue(self.snapshot, new, namespace)
        if lacks and not await self.lookups.cover(review, namespace):
            refused.append(lacks)
        return judged(review.request, refused, () if old else new.unsupported)

    async def _is_meant(self, review: Review, namespace: scope.Labels) -> bool:
        old, new = review.old, review.new
        if self._is_part_of_a_set(review) or not scope.managed_by(self.snapshot, new, namespace):
            return False
        if names.QUEUE_LABEL in at(review.sent, _LABELS):
            return True
        # To mark the templates of one that a rule covers only now would restart its pods.
        if old:
            return bool(parents.marked_by(old, review.stored))
        return not await self.lookups.cover(review, namespace)

    def _is_part_of_a_set(self, review: Review) -> bool:
        """Whether it is a StatefulSet of a LeaderWorkerSet, whose pods are gated as they are."""
        return (
            review.new.kind.framework == parents.STATEFUL_SET
            and parents.LEADER_WORKER_SET in self.snapshot.store.registry.enabled
            and parents.marked_by(review.new, review.sent) == parents.LEADER_WORKER_SET
        )
