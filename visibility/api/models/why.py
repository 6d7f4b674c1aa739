"""The schemas of what is in a Workload's way, and of ways round it."""

from typing import Annotated

from visibility.api.models.common import Amounts, Model, Time, doc


class Rival(Model, kw_only=True):
    """A Workload that goes first. It may be another tenant's, so it is never named."""

    priority: Annotated[int, doc("Its priority.")]
    requests: Annotated[Amounts, doc("What it asks for.")] = {}
    reason: Annotated[str, doc("What it waits for itself.")] = ""


class Blocker(Model, kw_only=True):
    """One thing in a Workload's way. Only the fields that apply to it are set."""

    reason: Annotated[str, doc("The kind of obstacle, in one CamelCase word.")]
    message: Annotated[str, doc("The same for people, complete without the other fields.")]
    permanent: Annotated[bool, doc("Waiting will not end it. Another flavor may still do.")] = False
    pod_set: Annotated[str, doc("The pod set that it affects.")] = ""
    flavor: Annotated[str, doc("The flavor that it rules out.")] = ""
    resource: Annotated[str, doc("The resource that is short.")] = ""
    requested: Annotated[str, doc("How much of the resource the Workload needs.")] = ""
    free: Annotated[str, doc("How much the ClusterQueue could get now, borrowing included.")] = ""
    limit: Annotated[str, doc("How much it could get if nothing else were running.")] = ""
    nominal: Annotated[str, doc("The ClusterQueue's own quota.")] = ""
    lent: Annotated[str, doc("How much of that other ClusterQueues are using.")] = ""
    borrowed: Annotated[str, doc("How much the ClusterQueue uses beyond its own quota.")] = ""
    taint: Annotated[str, doc("The flavor's taint that is not tolerated: key=value:Effect.")] = ""
    node_label: Annotated[str, doc("The flavor's node label that is ruled out: key=value.")] = ""
    admission_check: Annotated[str, doc("The admission check that is not Ready.")] = ""
    concurrency_limit: Annotated[str, doc("The limit that is full; `limits` has its figures.")] = ""
    did_you_mean: Annotated[str, doc("An existing name that is close to the missing one.")] = ""
    until: Annotated[Time, doc("When it ends by itself.")] = ""
    head: Annotated[Rival | None, doc("The Workload that goes first.")] = None


class Toleration(Model, kw_only=True):
    """As in a pod's spec."""

    key: Annotated[str, doc("The taint's key.")]
    operator: Annotated[str, doc("Equal.")]
    value: Annotated[str, doc("The taint's value.")] = ""
    effect: Annotated[str, doc("The taint's effect.")] = ""


class Suggestion(Model, kw_only=True):
    """A change that would, on its own, let the Workload start now."""

    type: Annotated[
        str,
        doc(
            "FewerPods, SmallerRequests, AddTolerations, RemoveNodeSelector, UseLocalQueue, "
            "UsePriorityClass or ShorterTimeLimit. More may be added."
        ),
    ]
    message: Annotated[str, doc("The same as a sentence.")]
    pod_set: Annotated[str, doc("The pod set to change.")] = ""
    count: Annotated[int | None, doc("FewerPods: the most pods that would start.")] = None
    container_index: Annotated[
        int | None, doc("SmallerRequests: which of the pod's containers, from 0.")
    ] = None
    requests: Annotated[
        Amounts, doc("SmallerRequests: its new requests, and limits where it has any for these.")
    ] = {}
    tolerations: Annotated[list[Toleration], doc("AddTolerations: what to add.")] = []
    node_selector_keys: Annotated[list[str], doc("RemoveNodeSelector: the keys to drop.")] = []
    local_queue_name: Annotated[str, doc("UseLocalQueue: the LocalQueue to name.")] = ""
    priority_class_name: Annotated[str, doc("UsePriorityClass: the class to name.")] = ""
    maximum_execution_time_seconds: Annotated[
        int | None, doc("ShorterTimeLimit: the limit to set.")
    ] = None
    flavors: Annotated[list[str], doc("The flavors that it would then get.")] = []
    resizable: Annotated[bool, doc("`kubectl queue resize` can make this change here.")] = False
