"""Today's public surface includes that of every release."""

import functools
from pathlib import Path

import pytest
import yaml

from tests.released.surface import SECTIONS, command_flags, export, losses, schema_fields, section
from tests.support.objects import merged

RELEASES = sorted((Path(__file__).parents[1] / "fixtures/released").glob("*/surface.yaml"))


@functools.cache
def today(name):
    return section(SECTIONS[name]())


@pytest.mark.parametrize("name", SECTIONS)
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.parent.name)
def test_nothing_that_was_released_is_lost(release, name):
    released = yaml.load(release.read_text(), yaml.CSafeLoader)[name]
    assert released
    assert losses(released, today(name)) == []


def test_the_first_release_is_among_those_checked():
    assert "02fae10" in [path.parent.name for path in RELEASES]


HELP = """\
Options:
  --mode <admit|observe>  What to be.  [default: admit]
  -v, --verbose           Log more.
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Log more.", "Log more.\n  --quiet  Log less.", []),
        ("observe", "observe|both", []),
        ("--verbose", "--debug", ["serve --verbose is gone"]),
        ("-v, ", "", ["serve --verbose has lost -v"]),
        ("--verbose", "--verbose N", ["serve --verbose has lost switch"]),
        ("observe", "watch", ["serve --mode has lost =observe"]),
        ("default: admit", "default: observe", ["serve --mode has lost default=admit"]),
        (
            "Log more.",
            "Log more.\n  --key FILE  A key.  [required]",
            ["serve --key is now required"],
        ),
    ],
)
def test_a_change_to_a_flag_is_judged(old, new, expected):
    before, after = (section(command_flags("serve", t)) for t in (HELP, HELP.replace(old, new)))
    assert losses(before, after) == expected


TEXT = {"type": "string"}
SCHEMA = {
    "required": ["queue"],
    "properties": {"queue": TEXT, "pods": {"items": {"properties": {"name": TEXT}}}},
}


@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        ({"required": []}, []),
        ({"properties": {"new": {"required": ["name"], "properties": {"name": TEXT}}}}, []),
        ({"properties": {"queue": None}}, ["spec.queue is gone"]),
        ({"properties": {"queue": {"type": "integer"}}}, ["spec.queue has lost string"]),
        ({"properties": {"pods": {"items": {"properties": None}}}}, ["spec.pods[].name is gone"]),
        ({"required": ["queue", "pods"]}, ["spec.pods is now required"]),
        ({"required": ["new"], "properties": {"new": TEXT}}, ["spec.new is now required"]),
    ],
)
def test_a_change_to_a_field_is_judged(patch, expected):
    before, after = (section(schema_fields("spec", s)) for s in (SCHEMA, merged(SCHEMA, patch)))
    assert losses(before, after) == expected


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (lambda host="", port=0, tls=None, *, quiet=False: None, []),
        (lambda host: None, ["start port is gone"]),
        (lambda host, number=0: None, ["start port is gone"]),
        (lambda host, tls=None, port=0: None, ["start port has lost position=1"]),
        (lambda host, *, port=0: None, ["start port has lost position=1"]),
        (lambda host, /, port=0: None, ["start host has lost keyword"]),
        (lambda host, port=1: None, ["start port has lost default=0"]),
        (lambda host, port=0, *, tls: None, ["start tls is now required"]),
    ],
)
def test_a_change_to_an_argument_is_judged(changed, expected):
    before = section(export("start", lambda host, port=0: None))
    assert losses(before, section(export("start", changed))) == expected


def test_a_change_to_a_class_is_judged():
    class Before:
        def __init__(self):
            self.port = self._socket = None

        def start(self): ...
        def stop(self): ...
        def _listen(self): ...

    class After:
        async def start(self, host): ...

    assert losses(section(export("Server", Before)), section(export("Server", After))) == [
        "Server.port is gone",
        "Server.start has lost method",
        "Server.stop is gone",
        "Server.start host is now required",
    ]
