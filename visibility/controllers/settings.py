"""Applies the settings ConfigMap on every replica, and reports a bad edit."""

import logging

from visibility.cluster import kinds
from visibility.controllers.term import Term
from visibility.model import names
from visibility.model.catalog import ConfigMap
from visibility.model.settings import parse_settings
from visibility.snapshot.snapshot import Snapshot
from visibility.snapshot.table import Table

log = logging.getLogger(__name__)

_INVALID = "InvalidSettings"


class SettingsLoader:
    def __init__(self, snapshot: Snapshot, source: Table[ConfigMap]) -> None:
        self._snapshot = snapshot
        self._source = source
        self._ever_good = False
        self.complaint: tuple[str, str] | None = None
        """An Event's reason and message, while the stored settings are not all in force."""
        source.subscribe(self._load)

    @property
    def valid(self) -> bool:
        return self.complaint is None or self.complaint[0] != _INVALID

    def report_during(self, term: Term) -> None:
        def report(old: ConfigMap | None, new: ConfigMap | None) -> None:
            if new and self.complaint:
                term.events.record(kinds.CONFIG_MAP, new, *self.complaint, warning=True)

        term.follow(self._source, report)
        report(None, self._source.find((names.NAMESPACE, names.SETTINGS_CONFIG_MAP)))

    def _load(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        data = new.data if new else {}
        self.complaint = None
        try:
            if data and names.SETTINGS_KEY not in data:
                raise ValueError(f"the ConfigMap has no key {names.SETTINGS_KEY}")
            settings, ignored = parse_settings(data.get(names.SETTINGS_KEY, ""))
        except ValueError as error:
            self.complaint = (_INVALID, f"The last good settings stay: {error}")
            self._snapshot.settings_known = self._ever_good
        else:
            was_known, self._snapshot.settings_known = self._snapshot.settings_known, True
            self._ever_good = True
            if ignored:
                self.complaint = ("Unsupported", f"Settings without effect: {', '.join(ignored)}")
            if settings != self._snapshot.settings or not was_known:
                log.info("new settings are in force")
                self._snapshot.configure(settings)
        if self.complaint:
            log.warning("%s", self.complaint[1])
