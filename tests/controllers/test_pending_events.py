"""The Event that says why a Workload waits."""

from unittest import mock

import pytest

from visibility.cache.cache import Cache
from visibility.cache.queues.backlog import Explanation
from visibility.controllers.workloads import writes
from visibility.model.kueue.workload import Workload
from visibility.model.vocabulary import Waiting
from visibility.workload import transitions


@pytest.mark.parametrize("reason", sorted(set(Waiting) - {Waiting.PENDING_EVALUATION}))
async def test_only_a_mistake_is_a_warning(reason):
    leader, old = (
        mock.Mock(client=mock.AsyncMock(), cache=Cache()),
        Workload(namespace="ns", name="it"),
    )
    await writes.store(leader, old, transitions.wait(old, Explanation(reason, "because"), 1))

    event = leader.events.record.call_args
    assert event.args[2:] == ("Pending", f"{reason}: because")
    mistakes = ("Misconfigured", "ExceedsMaxQuota", "NoMatchingFlavor", "TopologyPlacementFailed")
    assert event.kwargs["warning"] == (reason in mistakes)
