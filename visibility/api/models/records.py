"""The schemas of `workloadrecords` and `usagesummaries`."""

from typing import Annotated

from visibility.api.models.common import Amounts, Model, Owner, Time, doc
from visibility.api.models.timeline import TimelineEvent, TimeSpent

Hours = dict[str, float]
CompleteSince = Annotated[Time, doc("Every Workload that has ended since then has a record.")]


class RecordList(Model, kw_only=True):
    """Since when records have been kept."""

    complete_since: CompleteSince
    recorded_since: Annotated[Time, doc("From then until completeSince, some may be missing.")]
    dropped: Annotated[int, doc("How many records found no room while the database was away.")]


class UsageList(RecordList, kw_only=True):
    """The period that usage is summed over."""

    since: Annotated[Time, doc("Its start.")]
    until: Annotated[Time, doc("Its end.")]


class FirstEstimate(Model, kw_only=True):
    """The first start time that anybody was given for a Workload."""

    time: Annotated[Time, doc("When it was given.")]
    p50_start_time: Annotated[Time, doc("The median.")]
    p90_start_time: Annotated[Time, doc("The 90% bound.")]


class WorkloadRecord(TimeSpent, kw_only=True):
    """What is kept of a Workload that has finished or was deleted. It has the Workload's name."""

    outcome: Annotated[str, doc("Succeeded, Failed, TimedOut, Deleted or Unknown.")]
    message: Annotated[str, doc("Why it ended so.")] = ""
    owner: Annotated[Owner | None, doc("The Job or other object that it stood for.")] = None
    submitter: Annotated[str, doc("Who submitted it.")] = ""
    local_queue_name: Annotated[str, doc("The LocalQueue that it named.")] = ""
    cluster_queue_name: Annotated[str, doc("The ClusterQueue that it last ran or waited in.")] = ""
    priority: Annotated[int, doc("Its last priority.")]
    pods: Annotated[int, doc("How many pods it asked for.")]
    requests: Annotated[Amounts, doc("What they asked for together.")] = {}
    time_limit_seconds: Annotated[int, doc("The most that it was allowed to run.")] = 0
    flavors: Annotated[list[str], doc("The flavors that it has run on.")] = []
    resource_hours: Annotated[
        Hours, doc("The quota that it held, by resource; see UsageSummary.")
    ] = {}
    submit_time: Annotated[Time, doc("When its Workload was created.")]
    start_time: Annotated[Time, doc("When it was first given quota.")] = ""
    end_time: Annotated[Time, doc("When it ended.")]
    last_run_seconds: Annotated[int, doc("How long its last run took.")] = 0
    complete_since: CompleteSince
    first_estimate: Annotated[FirstEstimate | None, doc("Absent if nobody asked.")] = None
    timeline: Annotated[list[TimelineEvent], doc("What happened to it, oldest first.")]


class UsageSummary(Model, kw_only=True):
    """What one group of Workloads has used in a period. Counts are of those that ended in it."""

    namespace: Annotated[str, doc("Set with by=namespace or localQueue.")] = ""
    local_queue_name: Annotated[str, doc("Set with by=localQueue.")] = ""
    cluster_queue_name: Annotated[str, doc("Set with by=clusterQueue or localQueue.")] = ""
    submitter: Annotated[str, doc("Set with by=submitter, if known.")] = ""
    resource_hours: Annotated[
        Hours,
        doc(
            "The quota held within the period, also by Workloads that have not ended: hours "
            "times cores for cpu, times bytes for memory, and times units for the rest."
        ),
    ] = {}
    flavor_hours: Annotated[dict[str, Hours], doc("The same by flavor.")] = {}
    ended: Annotated[int, doc("How many ended.")]
    started: Annotated[int, doc("How many of those had been admitted.")]
    failed: Annotated[int, doc("How many failed or timed out.")]
    evictions: Annotated[int, doc("How often they were evicted.")]
    mean_wait_seconds: Annotated[int | None, doc("Of those that had been admitted.")] = None
    longest_wait_seconds: Annotated[int | None, doc("Of those that had been admitted.")] = None
    running: Annotated[int, doc("How many that count here still hold quota.")]
    complete_since: CompleteSince
