"""The mutating and the validating webhook. Every replica answers, leader or not."""

from collections.abc import Awaitable, Callable

from visibility.cache.snapshot import Snapshot
from visibility.controllers.webhook.jobs import JobReviewer
from visibility.controllers.webhook.lookups import Lookups
from visibility.controllers.webhook.pods import ParentReviewer, PodReviewer
from visibility.controllers.webhook.review import Review, UnknownKindError, judged, malformed
from visibility.controllers.webhook.stamps import Stamps
from visibility.controllers.webhook.submitters import Submitters
from visibility.model import kinds
from visibility.model.document import Document


class JobWebhook:
    def __init__(self, snapshot: Snapshot, own_username: str, lookups: Lookups) -> None:
        self._store = snapshot.store
        self._own_username = own_username
        stamps, self._submitters = Stamps(), Submitters(snapshot, lookups)
        self._jobs = JobReviewer(snapshot, lookups, stamps, self._submitters)
        self._pods = PodReviewer(snapshot, lookups, stamps, self._submitters)
        self._parents = ParentReviewer(snapshot, lookups)

    async def mutate(self, body: Document) -> Document:
        with malformed():
            is_cron_job = body["request"]["object"].get("kind") == kinds.CRON_JOB.name
        if is_cron_job:
            return await self._submitters.mutate_cron_job(body["request"])
        return await self._answer(body, lambda review: self._reviewer(review).mutate(review))

    async def validate(self, body: Document) -> Document:
        return await self._answer(body, lambda review: self._reviewer(review).validate(review))

    async def _answer(
        self, body: Document, answer: Callable[[Review], Awaitable[Document]]
    ) -> Document:
        with malformed():
            request = body["request"]
        try:
            review = Review.read(request, self._store.registry, self._own_username)
        except UnknownKindError:
            # A declaration has just come or gone. The leader holds or releases the job later.
            refusal = "the settings are invalid, so it is not known how to queue this kind"
            return judged(request, [] if self._store.settings_known else [refusal])
        return await answer(review)

    def _reviewer(self, review: Review) -> JobReviewer | PodReviewer | ParentReviewer:
        if review.new.suspend_path:
            return self._jobs
        return self._pods if review.new.kind == kinds.POD else self._parents
