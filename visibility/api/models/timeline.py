"""The schemas of what has happened to a Workload, and of preemption."""

from typing import Annotated

from visibility.api.models.common import Model, Owner, Time, doc


class OtherWorkload(Model, kw_only=True):
    """Another Workload. One of another namespace has only its priority; see showOthers."""

    namespace: Annotated[str, doc("Its namespace.")] = ""
    name: Annotated[str, doc("Its name.")] = ""
    owner: Annotated[Owner | None, doc("The Job or other object that it stands for.")] = None
    submitter: Annotated[str, doc("Who submitted it.")] = ""
    priority: Annotated[int | None, doc("Its priority, if that is known.")] = None


class TimelineEvent(Model, kw_only=True):
    """One thing that has happened to a Workload."""

    type: Annotated[
        str,
        doc(
            "Submitted, QuotaReserved, Admitted, Evicted, QuotaReleased, Resized, Held, Released, "
            "Finished or Deleted. More may be added."
        ),
    ]
    time: Annotated[Time, doc("When.")]
    reason: Annotated[str, doc("Why, in one CamelCase word, such as Preempted.")] = ""
    message: Annotated[str, doc("The details, for people.")] = ""
    ran_seconds: Annotated[int | None, doc("How long the run that it ends had lasted.")] = None
    preemptor: Annotated[OtherWorkload | None, doc("The Workload that it made room for.")] = None


class TimeSpent(Model, kw_only=True):
    """The totals of a timeline. They include the events that were cut from it."""

    as_of: Annotated[Time, doc("They count up to this time, at which the present state began.")]
    waited_seconds: Annotated[int, doc("Waiting for quota or checks.")]
    held_seconds: Annotated[int, doc("Held or deactivated.")] = 0
    ran_seconds: Annotated[int, doc("From each admission to its eviction or end.")]
    runs: Annotated[int, doc("How often it was admitted.")]
    evictions: Annotated[int, doc("How often it was evicted.")]
    omitted_events: Annotated[int, doc("How many were cut from the timeline.")] = 0
    incomplete: Annotated[
        bool, doc("It had been evicted before this replica saw it, so these may be too low.")
    ] = False


class Preemption(Model, kw_only=True):
    """With quota: when it can be preempted. Without: why it does not preempt."""

    preemptible: Annotated[bool, doc("It holds quota, and could be preempted now.")] = False
    borrowing: Annotated[bool, doc("Its ClusterQueue borrows some of what it holds.")] = False
    message: Annotated[str, doc("In words.")]
