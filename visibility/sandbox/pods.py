"""How a fake pod behaves, as its annotations ask, and the statuses that report it."""

import math
import time
from dataclasses import dataclass
from typing import Self

from visibility.model.document import Document
from visibility.model.times import format_time

_PREFIX = "sandbox.queue-visibility.dev/"
RUN_SECONDS = _PREFIX + "run-seconds"
EXIT_CODE = _PREFIX + "exit-code"
READY = _PREFIX + "ready"
TERMINATE_SECONDS = _PREFIX + "terminate-seconds"

FOREVER = "forever"
DEFAULT_RUN_SECONDS = 10
EXIT_ON_SIGTERM = 143


@dataclass(frozen=True, slots=True)
class Behaviour:
    run_seconds: float
    exit_code: int
    ready: bool
    terminate_seconds: float

    @classmethod
    def of(cls, pod: Document) -> Self:
        """Reads a pod's annotations. Raises ValueError, naming the one that makes no sense."""
        given = pod["metadata"].get("annotations") or {}
        is_service = pod["spec"].get("restartPolicy") == "Always"
        exit_code, ready = given.get(EXIT_CODE, "0"), given.get(READY, "true")
        if not (exit_code.isdecimal() and int(exit_code) <= 255):
            raise ValueError(f"{EXIT_CODE} must be from 0 to 255, not {exit_code!r}")
        if ready not in ("true", "false"):
            raise ValueError(f"{READY} must be 'true' or 'false', not {ready!r}")
        return cls(
            _seconds(given, RUN_SECONDS, math.inf if is_service else DEFAULT_RUN_SECONDS),
            int(exit_code),
            ready == "true",
            _seconds(given, TERMINATE_SECONDS, 0),
        )


def _seconds(annotations: dict[str, str], key: str, default: float) -> float:
    if (text := annotations.get(key)) is None:
        return default
    if text == FOREVER:
        return math.inf
    if not text.replace(".", "", 1).isdecimal():
        raise ValueError(f"{key} must be a number of seconds or {FOREVER!r}, not {text!r}")
    return float(text)


def is_ready(pod: Document) -> bool:
    conditions = pod["status"].get("conditions") or []
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def status(pod: Document, *, ready: bool = False, exit_code: int | None = None) -> Document:
    """The status of a pod that runs or, given `exit_code`, has ended."""
    now = format_time(time.time())
    started = pod["status"].get("startTime") or now
    phase, state = "Running", {"running": {"startedAt": started}}
    if exit_code is not None:
        phase, reason = ("Failed", "Error") if exit_code else ("Succeeded", "Completed")
        ended = {"exitCode": exit_code, "reason": reason, "startedAt": started, "finishedAt": now}
        state = {"terminated": ended}
    # A merge patch replaces whole lists, so the conditions that others own are sent back.
    conditions = {each["type"]: each for each in pod["status"].get("conditions") or []}
    for name, holds in (("Initialized", True), ("ContainersReady", ready), ("Ready", ready)):
        if conditions.get(name, {}).get("status") != str(holds):
            conditions[name] = {"type": name, "status": str(holds), "lastTransitionTime": now}
    return {
        "phase": phase,
        "startTime": started,
        "conditions": list(conditions.values()),
        "containerStatuses": [
            {
                "name": container["name"],
                "image": container["image"],
                "imageID": "",
                "ready": ready,
                "started": phase == "Running",
                "restartCount": 0,
                "state": state,
            }
            for container in pod["spec"]["containers"]
        ],
    }
