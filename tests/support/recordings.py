"""Scenarios with the results that Kueue gave; tests/recordings/README.md has the format."""

import json
from pathlib import Path

FAIR_SHARING = (
    "fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}"
)

_DIRECTORY = Path(__file__).parents[1] / "recordings"
RECORDINGS = {
    path.stem: {"settings": "" if path.parent == _DIRECTORY else FAIR_SHARING}
    | json.loads(path.read_text())
    for path in sorted(_DIRECTORY.rglob("*.json"))
}
