"""Answers AdmissionReviews. Every replica does, whether or not it leads."""

import base64
import time
from collections.abc import Awaitable, Callable

import orjson
from msgspec import ValidationError

from visibility.admission import scope
from visibility.admission.job_rules import Edit, needs_stamp, refusals
from visibility.controllers.webhook.review import check_types
from visibility.model import names
from visibility.model.document import Document
from visibility.model.job import Job, parse_job
from visibility.model.meta import controller_of
from visibility.model.selectors import is_subdomain
from visibility.model.times import format_micros
from visibility.snapshot.snapshot import Snapshot

_MARKS = (names.SUBMITTED_AT_ANNOTATION, names.COVERED_BY_ANNOTATION, names.SENT_TO_ANNOTATION)


class MalformedReviewError(ValueError):
    pass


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
        if edit.exempt:
            return _answer(request, {"allowed": True})
        metadata, marks = request["object"]["metadata"], dict[str, str | None]()
        patch: dict[str, object] = {}
        if not edit.was_held:
            # Whatever it bears was not put there by us.
            marks = dict.fromkeys(_MARKS)
        if needs_stamp(edit):
            marks[names.SUBMITTED_AT_ANNOTATION] = self._stamp()
        if edit.old is None:
            marks[names.SENT_TO_ANNOTATION] = edit.new.sent_to or None
            marks[names.COVERED_BY_ANNOTATION] = await self._cover(request)
            if edit.new.labels != (metadata.get("labels") or {}):
                patch["/metadata/labels"] = edit.new.labels
        queued_by_hand = edit.old is not None and edit.new.labelled
        if edit.enters and not (queued_by_hand or marks[names.COVERED_BY_ANNOTATION]):
            patch["/spec/suspend"] = True
        if marks:
            merged = _annotations(request["object"]) | marks
            patch["/metadata/annotations"] = {k: v for k, v in merged.items() if v is not None}
        if not patch:
            return _answer(request, {"allowed": True})
        operations = [{"op": "add", "path": path, "value": value} for path, value in patch.items()]
        encoded = base64.b64encode(orjson.dumps(operations)).decode()
        return _answer(request, {"allowed": True, "patchType": "JSONPatch", "patch": encoded})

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

    async def _read(self, review: Document, fill_in: bool = False) -> tuple[Document, Edit]:
        request, edit = self._parse(review)
        snapshot, old, new = self._snapshot, edit.old, edit.new
        namespace = scope.namespace_labels(snapshot, new.namespace)
        if (
            old is None
            and fill_in
            and not (new.labelled and snapshot.namespaces.named(new.namespace))
        ):
            # kube-apiserver may have called us for a label that our watch has not brought yet.
            namespace = (await self._read_namespace(new.namespace))["metadata"].get(
                "labels"
            ) or namespace
        if old is None and fill_in:
            new = scope.with_default_queue(snapshot, new, namespace)

        def claim(job: Job) -> scope.Claim | None:
            # It would not have been sent here from outside the managed namespaces.
            if job.labelled and not scope.is_decidable(snapshot, job.namespace):
                return scope.Claim.QUEUE
            return scope.claim_on(snapshot, job, namespace)

        return request, edit._replace(
            new=new, old_claim=claim(old) if old else None, new_claim=claim(new)
        )

    def _parse(self, review: Document) -> tuple[Document, Edit]:
        try:
            request = review["request"]
            check_types(request)
            new, old = request["object"], request.get("oldObject")
            new["metadata"].setdefault("namespace", request["namespace"])
            # The field manager tells us from an admin whose kubeconfig the server also uses.
            author = (
                request["userInfo"]["username"],
                (request.get("options") or {}).get("fieldManager"),
            )
            if not is_subdomain(new["metadata"]["namespace"]):
                # It becomes part of a path that is read with the server's own rights.
                raise ValueError
            return request, Edit(
                old=parse_job(old) if old else None,
                new=parse_job(new),
                old_stamp=_annotations(old).get(names.SUBMITTED_AT_ANNOTATION) if old else None,
                new_stamp=_annotations(new).get(names.SUBMITTED_AT_ANNOTATION),
                by_us=author == (self._own_username, names.APP),
            )
        except (AttributeError, KeyError, TypeError, ValueError, ValidationError) as error:
            raise MalformedReviewError("the body is not an AdmissionReview of a Job") from error

    def _stamp(self) -> str:
        # Strictly increasing, even if the clock is set back.
        self._last_stamp = max(self._last_stamp + 1, time.time_ns() // 1000)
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
            for workload, _, _ in self._snapshot.ledger.holders.values()
        )
        return owner.uid if paid and await self._is_trusted(request) else None

    async def _is_trusted(self, request: Document) -> bool:
        return await self._may_create_workloads(request["userInfo"], request["namespace"])


def _annotations(document: Document) -> dict[str, str]:
    return document["metadata"].get("annotations") or {}


def _answer(request: Document, response: Document) -> Document:
    return {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {"uid": request.get("uid"), **response},
    }
