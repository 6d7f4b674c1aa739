"""The schema of `estimate`."""

from typing import Annotated

from visibility.api.models.common import Model, Time, doc


class Estimate(Model, kw_only=True):
    """When a waiting Workload is expected to get its quota. Both times are set, or neither."""

    p50_start_time: Annotated[Time, doc("As likely to start before this as after.")] = ""
    p90_start_time: Annotated[Time, doc("Nine in ten start by this time.")] = ""
    basis: Annotated[
        str,
        doc(
            "With times: Simulated, or Extrapolated for one that lies past the simulation's "
            "horizon. Without: NotEnoughHistory, Held, NeverFits, Blocked or Computing."
        ),
    ]
