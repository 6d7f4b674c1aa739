"""The mutating and the validating webhook for jobs. Every replica answers, leader or not."""

import base64
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator

import orjson
from msgspec import ValidationError

from visibility.cache.snapshot import Snapshot
from visibility.controllers.webhook.reapply import MARKS, keep_our_values, managed_fields_without_us
from visibility.controllers.webhook.review import check_types
from visibility.jobframework import scope
from visibility.jobframework.job import Job
from visibility.jobframework.registry import adapter_for
from visibility.jobframework.validation import JobUpdate, needs_stamp, refusals
from visibility.model import names
from visibility.model.document import Document
from visibility.model.meta import controller_of
from visibility.model.selectors import is_subdomain
from visibility.model.times import format_micros

# A clock that is set back by more than this was wrong, and the stamps follow it back.
_LONGEST_STEP_BACK = 2_000_000


class MalformedReviewError(ValueError):
    """The body is not what kube-apiserver sends."""


@contextlib.contextmanager
def _malformed() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError, ValidationError) as error:
        raise MalformedReviewError("the body is not an AdmissionReview of a Job") from error


class JobWebhook:
    def __init__(
        self,
        snapshot: Snapshot,
        own_username: str,
        may_create_workloads: Callable[[Document, str], Awaitable[bool]],
        read_namespace: Callable[[str], Awaitable[Document]],
    ) -> None:
        """`may_create_workloads` takes a review's `userInfo` and a namespace."""
        self._snapshot = snapshot
        self._own_username = own_username
        self._may_create_workloads = may_create_workloads
        self._read_namespace = read_namespace
        self._last_stamp = 0

    async def mutate(self, review: Document) -> Document:
        request, edit = await self._read(review, fill_in=True)
        sent, warnings = request["object"], list[str]()
        if edit.by_us and edit.was_held:
            with _malformed():
                managers = managed_fields_without_us(request["oldObject"])
            patch = {} if managers is None else {"/metadata/managedFields": managers}
            return _patched(request, patch, warnings)

        job = sent
        if edit.old and edit.was_held:
            workload = self._snapshot.store.workloads.find(edit.old.workload_key)
            with _malformed():
                job, warnings = keep_our_values(edit, request["oldObject"], sent, workload)
            if job != sent:
                _, edit = await self._read({"request": request | {"object": job}})
        patch = {
            f"/{part}/{field}": value
            for part in ("metadata", "spec")
            for field, value in job.get(part, {}).items()
            if value != sent.get(part, {}).get(field)
        }
        if not edit.exempt:
            patch |= await self._marks(request, job, edit)
        return _patched(request, patch, warnings)

    async def _marks(self, request: Document, job: Document, edit: JobUpdate) -> Document:
        """What a Job gets as it enters a queue or takes a new place, by JSON pointer."""
        marks: dict[str, str | None] = {}
        patch: Document = {}
        if not edit.was_held:
            # Whatever it bears was not put there by us.
            marks = dict.fromkeys(MARKS)
        if needs_stamp(edit):
            marks[names.SUBMITTED_AT_ANNOTATION] = self._stamp()
        if edit.old is None:
            marks[names.SENT_TO_ANNOTATION] = edit.new.sent_to or None
            marks[names.COVERED_BY_ANNOTATION] = await self._cover(request)
            if edit.new.labels != (job["metadata"].get("labels") or {}):
                patch["/metadata/labels"] = edit.new.labels
        queued_by_hand = edit.old is not None and edit.new.labelled
        if edit.enters and not (queued_by_hand or marks[names.COVERED_BY_ANNOTATION]):
            field = edit.new.suspend_path[1]
            patch[f"/spec/{field}"] = edit.new.with_suspend(job, True)["spec"][field]
        if marks:
            merged = _annotations(job) | marks
            patch["/metadata/annotations"] = {k: v for k, v in merged.items() if v is not None}
        return patch

    async def validate(self, review: Document) -> Document:
        request, edit = await self._read(review)
        if edit.new.covered_by and not edit.exempt:
            edit = edit._replace(by_trusted=await self._is_trusted(request))
        if message := "; ".join(refusals(edit)):
            status = {"code": 403, "reason": "Forbidden", "message": message}
            return _answer(request, {"allowed": False, "status": status})
        warnings = []
        if edit.enters:
            warnings = [f"not implemented, and without effect: {f}" for f in edit.new.unsupported]
        return _answer(request, {"allowed": True, "warnings": warnings})

    async def _read(self, review: Document, fill_in: bool = False) -> tuple[Document, JobUpdate]:
        request, edit = self._parse(review)
        snapshot, old, new = self._snapshot, edit.old, edit.new
        namespace = scope.namespace_labels(snapshot, new.namespace)
        if old is None and fill_in:
            if not (new.labelled and snapshot.store.namespaces.named(new.namespace)):
                # kube-apiserver may have called us for a label that our watch has not brought yet.
                live = await self._read_namespace(new.namespace)
                namespace = live["metadata"].get("labels") or namespace
            new = scope.with_default_queue(snapshot, new, namespace)

        def claim(job: Job) -> scope.ManagedBy | None:
            # It would not have been sent here from outside the managed namespaces.
            if job.labelled and not scope.is_decidable(snapshot, job.namespace):
                return scope.ManagedBy.QUEUE
            return scope.managed_by(snapshot, job, namespace)

        return request, edit._replace(
            new=new, old_managed_by=claim(old) if old else None, new_managed_by=claim(new)
        )

    def _parse(self, review: Document) -> tuple[Document, JobUpdate]:
        with _malformed():
            request = review["request"]
            check_types(request)
            new, old = request["object"], request.get("oldObject")
            new["metadata"].setdefault("namespace", request["namespace"])
            # The field manager tells us from an admin whose kubeconfig the server also uses.
            manager = (request.get("options") or {}).get("fieldManager")
            author = (request["userInfo"]["username"], manager)
            if not is_subdomain(new["metadata"]["namespace"]):
                # It becomes part of a path that is read with the server's own rights.
                raise ValueError
            parse = adapter_for(new).parse
            return request, JobUpdate(
                old=parse(old) if old else None,
                new=parse(new),
                old_stamp=_annotations(old).get(names.SUBMITTED_AT_ANNOTATION) if old else None,
                new_stamp=_annotations(new).get(names.SUBMITTED_AT_ANNOTATION),
                by_us=author == (self._own_username, names.APP),
            )

    def _stamp(self) -> str:
        now = time.time_ns() // 1000
        # Strictly increasing through the small corrections that clocks get all the time.
        near = self._last_stamp - now < _LONGEST_STEP_BACK
        self._last_stamp = max(self._last_stamp + 1, now) if near else now
        return format_micros(self._last_stamp)

    async def _cover(self, request: Document) -> str | None:
        """The UID of the Job's owner, if an admitted Workload of that owner pays for it.

        Anyone can name any owner, so the claim counts only from someone who may write Workloads.
        """
        owner = controller_of(request["object"])
        if owner is None:
            return None
        paid = any(
            workload.owner is not None
            and (workload.namespace, workload.owner.uid) == (request["namespace"], owner.uid)
            and workload.admitted
            and not workload.evicted
            for workload, *_ in self._snapshot.reservations.holders.values()
        )
        return owner.uid if paid and await self._is_trusted(request) else None

    async def _is_trusted(self, request: Document) -> bool:
        return await self._may_create_workloads(request["userInfo"], request["namespace"])


def _annotations(document: Document) -> dict[str, str]:
    return document["metadata"].get("annotations") or {}


def _patched(request: Document, patch: Document, warnings: list[str]) -> Document:
    response: Document = {"allowed": True, "warnings": warnings}
    if operations := [{"op": "add", "path": path, "value": v} for path, v in patch.items()]:
        encoded = base64.b64encode(orjson.dumps(operations)).decode()
        response |= {"patchType": "JSONPatch", "patch": encoded}
    return _answer(request, response)


def _answer(request: Document, response: Document) -> Document:
    return {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {"uid": request.get("uid"), **response},
    }
