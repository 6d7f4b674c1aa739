"""What the Events of a Job say about its pods."""

from collections.abc import Iterable

from visibility.model.document import Document
from visibility.model.times import parse_time


def refusals_of(job_uid: str) -> dict[str, str]:
    """The query for the Events in which a Job's controller tells of pods it could not create."""
    return {"fieldSelector": f"involvedObject.uid={job_uid},reason=FailedCreate"}


def latest_refusal(events: Iterable[Document], since: int) -> str:
    """The cluster's own words in the latest of those Events, if it is from `since` or later."""
    dated = ((parse_time(each.get("lastTimestamp")), each.get("message", "")) for each in events)
    time, message = max(dated, default=(0, ""))
    words = message.removeprefix("(combined from similar events): ")
    return words.removeprefix("Error creating: ")[:500] if time >= since else ""
