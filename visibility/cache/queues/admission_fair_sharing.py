"""The arithmetic of admission fair sharing. Consumption is in nanos, by resource."""

import math
from collections import Counter
from collections.abc import Mapping

from visibility.model.kueue.queues import LocalQueue
from visibility.model.kueue.workload import Usage
from visibility.model.quantity import NANO, nanos_per_amount
from visibility.model.settings import AdmissionFairSharing

Consumption = Counter[str]


def weighted_usage(
    queue: LocalQueue, unsaved: Mapping[str, int], sharing: AdmissionFairSharing
) -> float:
    if queue.weight == 0:
        return math.inf
    consumed = Consumption(dict(queue.consumed))
    consumed.update(unsaved)
    # Summed in one order, so that every replica rounds alike.
    total = sum(sharing.resource_weights.get(r, 1) * nanos for r, nanos in sorted(consumed.items()))
    return total / NANO / queue.weight


def entry_penalty(usage: Usage, sharing: AdmissionFairSharing) -> Consumption:
    """What one sampling interval of this usage would add. Charged at once, so turns alternate."""
    return _scaled(_consumption(usage), _forgotten(sharing.usage_sampling_interval, sharing))


def decayed(
    queue: LocalQueue, admitted: Usage, elapsed: float, sharing: AdmissionFairSharing
) -> Consumption:
    share = _forgotten(elapsed, sharing)
    return _scaled(dict(queue.consumed), 1 - share) + _scaled(_consumption(admitted), share)


def _forgotten(elapsed: float, sharing: AdmissionFairSharing) -> float:
    half_life = sharing.usage_half_life_time
    return 1 - math.pow(0.5, elapsed / half_life) if half_life else 1.0


def _consumption(usage: Usage) -> Consumption:
    consumption = Consumption()
    for fr, amount in usage.items():
        consumption[fr.resource] += amount * nanos_per_amount(fr.resource)
    return consumption


def _scaled(consumption: Mapping[str, int], factor: float) -> Consumption:
    return Consumption({resource: int(nanos * factor) for resource, nanos in consumption.items()})
