"""Reviews the kinds that have a suspend field."""

from dataclasses import dataclass

from msgspec.structs import replace

from visibility.cache.snapshot import Snapshot
from visibility.controllers.webhook.lookups import Cover, Lookups
from visibility.controllers.webhook.reapply import MARKS, keep_our_values, managed_fields_without_us
from visibility.controllers.webhook.review import Review, judged, malformed, patched
from visibility.controllers.webhook.stamps import Stamps
from visibility.controllers.webhook.submitters import Submitters
from visibility.jobframework import scope
from visibility.jobframework.job import Job, prebuilt_of
from visibility.jobframework.job_workload import outlasts_reservation
from visibility.jobframework.paths import at
from visibility.jobframework.validation import JobUpdate, needs_stamp, refusals
from visibility.model import names
from visibility.model.document import Document

_DEADLINE_IS_COUNTED_ON = (
    "spec.activeDeadlineSeconds cannot be raised or removed now: "
    "this Job's quota is reserved for a waiting Workload from its deadline on"
)


@dataclass
class JobReviewer:
    snapshot: Snapshot
    lookups: Lookups
    stamps: Stamps
    submitters: Submitters

    async def mutate(self, review: Review) -> Document:
        if review.old is None:
            return await self._mutate_new(review)
        namespace = scope.namespace_labels(self.snapshot, review.new.namespace)
        edit = self._edit(review, review.sent, review.new, namespace)
        job, warnings = review.sent, list[str]()
        if edit.was_held:
            with malformed():
                if edit.by_us:
                    managers = managed_fields_without_us(review.stored)
                    patch = {} if managers is None else {"/metadata/managedFields": managers}
                    return patched(review.request, patch)
                workload = self.snapshot.store.workloads.find(review.old.workload_key)
                job, warnings = keep_our_values(edit, review.stored, job, workload)
                if job != review.sent:
                    edit = self._edit(review, job, review.new.parse(job), namespace)
        if not edit.exempt:
            cover = await self.lookups.cover(review, namespace) if edit.enters else None
            job = await self._marked(review, job, edit, cover)
        return patched(review.request, review.changes_to(job), warnings)

    async def validate(self, review: Review) -> Document:
        namespace = scope.namespace_labels(self.snapshot, review.new.namespace)
        edit = self._edit(review, review.sent, review.new, namespace)
        if edit.new.covered_by and not edit.exempt:
            edit = edit._replace(by_trusted=await self.lookups.is_trusted(review))
        refused = list(refusals(edit))
        if review.old is None and review.new.kind.framework != names.BATCH_FRAMEWORK:
            # For Jobs, a policy inside kube-apiserver does this.
            refused += filter(
                None, [scope.lacks_required_queue(self.snapshot, edit.new, namespace)]
            )
        if edit.old and not edit.exempt and self._outlasts_reservation(edit.old, edit.new):
            refused.append(_DEADLINE_IS_COUNTED_ON)
        return judged(review.request, refused, edit.new.unsupported if edit.enters else ())

    def _outlasts_reservation(self, old: Job, new: Job) -> bool:
        workload = self.snapshot.store.workloads.find(old.workload_key)
        if workload is None or old.enforced_deadline == new.enforced_deadline:
            return False
        return outlasts_reservation(self.snapshot, workload, new)

    async def _mutate_new(self, review: Review) -> Document:
        snapshot, new = self.snapshot, review.new
        namespace = await self.lookups.namespace(new)
        cover = await self.lookups.cover(review, namespace)
        has_policy = scope.requires_queue(namespace) or scope.default_queue(snapshot, namespace)
        if cover and cover.queue_name and has_policy and not new.labelled:
            new = replace(new, labels=new.labels | {names.QUEUE_LABEL: cover.queue_name})
        edit = self._edit(
            review, review.sent, scope.with_default_queue(snapshot, new, namespace), namespace
        )
        job = review.sent if edit.exempt else await self._marked(review, review.sent, edit, cover)
        return patched(review.request, review.changes_to(job))

    async def _marked(
        self, review: Review, job: Document, edit: JobUpdate, cover: Cover | None
    ) -> Document:
        """The job with what it gets as it enters a queue or takes a new place."""
        # Whatever a job that we did not hold bears was not put there by us.
        marks: dict[str, str | None] = {} if edit.was_held else dict.fromkeys(MARKS)
        metadata = dict(job["metadata"])
        if needs_stamp(edit):
            marks[names.SUBMITTED_AT_ANNOTATION] = self.stamps.next()
        if edit.enters:
            marks[names.SUBMITTER_ANNOTATION] = await self.submitters.of(review)
            marks[names.COVERED_BY_ANNOTATION] = cover.uid if cover else None
        if edit.enters or (edit.old and needs_stamp(edit) and not edit.old.stamped):
            marks[names.PREBUILT_ANNOTATION] = prebuilt_of(metadata) or None
        if edit.old is None:
            marks[names.SENT_TO_ANNOTATION] = edit.new.sent_to or None
            if edit.new.labels:
                metadata["labels"] = edit.new.labels
        if marks:
            merged = at(metadata, ("annotations",)) | marks
            metadata["annotations"] = {k: v for k, v in merged.items() if v is not None}
        job = job | {"metadata": metadata}
        queued_by_hand = edit.old is not None and edit.new.labelled
        # One without pod sets cannot be read, and will be refused for that.
        if edit.enters and edit.new.pod_sets and not (queued_by_hand or cover):
            return edit.new.with_suspend(job, True)
        return job

    def _edit(self, review: Review, sent: Document, new: Job, namespace: scope.Labels) -> JobUpdate:
        def claim(job: Job) -> scope.ManagedBy | None:
            # It would not have been sent here from outside the managed namespaces.
            if job.labelled and not scope.is_decidable(self.snapshot, job.namespace):
                return scope.ManagedBy.QUEUE
            return scope.managed_by(self.snapshot, job, namespace)

        old_stamp, new_stamp = (
            at(each, ("metadata", "annotations")).get(names.SUBMITTED_AT_ANNOTATION)
            for each in (review.stored, sent)
        )
        old = review.old
        claims = (claim(old) if old else None, claim(new))
        return JobUpdate(old, new, old_stamp, new_stamp, *claims, by_us=review.by_us)
