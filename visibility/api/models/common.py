"""What several schemas share."""

from typing import Annotated

from msgspec import Meta, Struct

Time = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
Amounts = dict[str, str]
"""Quantities by resource name."""


def doc(description: str) -> Meta:
    return Meta(description=description)


Approximate = Annotated[bool, doc("Set if there are approximateReasons.")]
ApproximateReasons = Annotated[
    list[str], doc("What is not known or not modelled, and which part of the answer it touches.")
]


class Model(Struct, rename="camel", omit_defaults=True, kw_only=True):
    """The base of every schema."""


class Work(Model, kw_only=True):
    """Some Workloads, as totals."""

    count: Annotated[int, doc("How many Workloads.")]
    requests: Annotated[Amounts, doc("What they ask for together.")] = {}


class Estimate(Model, kw_only=True):
    """When a waiting Workload will get its quota. p50 and p90 are both set, or neither."""

    p50_start_time: Annotated[Time, doc("As likely to start before this as after.")] = ""
    p90_start_time: Annotated[Time, doc("Nine in ten start by this time.")] = ""
    latest_start_time: Annotated[
        Time, doc("A promise, by backfill. It moves later only with backfill.promiseMovedBy.")
    ] = ""
    basis: Annotated[
        str,
        doc(
            "With times: Simulated, or Extrapolated for one that lies past the simulation's "
            "horizon. Without: NotEnoughHistory, Held, NeverFits, Blocked or Computing."
        ),
    ]


class Owner(Model, kw_only=True):
    """The object that a Workload stands for."""

    kind: Annotated[str, doc("Its kind, such as Job.")]
    name: Annotated[str, doc("Its name.")]


class Assignment(Model, kw_only=True):
    """The quota of one pod set."""

    pod_set: Annotated[str, doc("The pod set's name. A Job has one, called main.")]
    count: Annotated[int, doc("How many pods it covers: fewer than asked for, if in part.")]
    flavors: Annotated[dict[str, str], doc("The flavor of each resource.")] = {}
    usage: Annotated[Amounts, doc("The quota that all those pods take.")] = {}


class FairShare(Model, kw_only=True):
    """Where a ClusterQueue or a cohort stands among its siblings under fair sharing."""

    weight: Annotated[str, doc("Its weight.")]
    weighted_share: Annotated[
        int, doc("What it borrows, in thousandths of what could be lent, divided by its weight.")
    ]
    dominant_resource: Annotated[str, doc("The resource of which it borrows the largest part.")] = (
        ""
    )
    borrowed: Annotated[str, doc("How much of that it borrows, over all flavors.")] = ""
    message: Annotated[str, doc("How that compares with the greatest other borrower.")] = ""
