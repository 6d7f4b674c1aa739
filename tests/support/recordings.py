"""Scenarios with the results that Kueue gave; tests/recordings/README.md has the format."""

import json
from pathlib import Path

RECORDINGS = {
    path.stem: json.loads(path.read_text())
    for path in sorted((Path(__file__).parents[1] / "recordings").glob("*.json"))
}
