"""The ConfigMaps that hold settings: the administrator's, and the copy of its last good text."""

import contextlib
from typing import NamedTuple

from visibility.model import names
from visibility.model.kueue.catalog import ConfigMap
from visibility.model.names import Mode
from visibility.model.settings import Settings, parse_settings

VERSION_KEY = "resourceVersion"
MISSING = f"ConfigMap {names.NAMESPACE}/{names.SETTINGS_CONFIG_MAP} does not exist"


class GoodSettings(NamedTuple):
    settings: Settings
    text: str
    version: int
    """The resourceVersion that the administrator's ConfigMap had when it held this text."""

    @property
    def data(self) -> dict[str, str]:
        """The content of the copy."""
        return {names.SETTINGS_KEY: self.text, VERSION_KEY: str(self.version)}


class Reading(NamedTuple):
    """What the administrator's ConfigMap holds: good settings, or else a problem."""

    good: GoodSettings | None = None
    problem: str = ""
    without_effect: tuple[str, ...] = ()


def read_settings(source: ConfigMap | None, mode: Mode) -> Reading:
    if source is None:
        return Reading(problem=MISSING)
    key, text = names.SETTINGS_KEY, source.data.get(names.SETTINGS_KEY, "")
    others = sorted({*source.data, *source.binary_keys} - {key})
    if key in source.binary_keys:
        return Reading(problem=f"{key} is in binaryData; save it as UTF-8, and put it in data")
    if others and key not in source.data:
        return Reading(problem=f"the ConfigMap has no key {key}, only {', '.join(others)}")
    try:
        settings, ignored = parse_settings(text, mode)
    except ValueError as error:
        return Reading(problem=str(error))
    ignored += [f"the ConfigMap's key {other} (only {key} is read)" for other in others]
    return Reading(GoodSettings(settings, text, int(source.resource_version)), "", tuple(ignored))


def read_copy(copy: ConfigMap | None) -> GoodSettings | None:
    """None for a copy that is missing or damaged."""
    # A release that did not read fairSharing took any text there for good.
    for without in ("", "fairSharing"):
        with contextlib.suppress(KeyError, ValueError):
            if copy:
                text = copy.data[names.SETTINGS_KEY]
                settings = parse_settings(text, without=without)[0]
                return GoodSettings(settings, text, int(copy.data[VERSION_KEY]))
    return None


def newest(copy: GoodSettings | None, remembered: GoodSettings | None) -> GoodSettings | None:
    """The later of two good settings. The copy wins a tie, since every replica sees it."""
    return max(filter(None, (copy, remembered)), key=lambda good: good.version, default=None)


def consequence(problem: str, last_good: GoodSettings | None, mode: Mode) -> str:
    """What follows from a problem, as the start of a sentence; empty if nothing does."""
    if problem == MISSING and (last_good is None or last_good.settings == Settings()):
        return ""
    if last_good:
        return "The last good settings stay"
    effect = "nothing is admitted" if mode is Mode.ADMIT else "every answer is approximate"
    return f"No good settings are known, so {effect}"
