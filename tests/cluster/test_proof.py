from unittest import mock

import pytest

from visibility.cluster import proof


@pytest.mark.parametrize(
    ("opened", "events", "bookmark", "ended", "proven"),
    [
        pytest.param(0, [], False, 10, 8, id="quiet"),
        pytest.param(0, [5] * 1000 + [10.1] * 5, False, 10.1, 8, id="busy"),
        pytest.param(0, [5], False, 60, 8, id="this process was paused"),
        pytest.param(0, [1], False, 4, None, id="cut short"),
        pytest.param(9.5, [], False, 10, None, id="answered as its time was up"),
        pytest.param(0, [10.2] * 50, False, 10.2, None, id="a backlog at the end"),
        pytest.param(0, [10.2] * 50, True, 10.2, 0, id="a backlog that held a bookmark"),
    ],
)
def test_what_a_watch_of_ten_seconds_proves(opened, events, bookmark, ended, proven):
    with mock.patch.object(proof, "time") as clock:
        clock.monotonic.side_effect = [0, opened, *events, ended]
        subject = proof.Proof(10)
        subject.opened()
        for _ in events:
            subject.received(bookmark)
        assert subject.at_end() == proven
