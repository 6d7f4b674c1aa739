"""Reads what `/metrics` says."""

from prometheus_client.parser import text_string_to_metric_families


class Exposition:
    def __init__(self, text):
        self.families = list(text_string_to_metric_families(text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def by(self, label, name, /, **labels):
        """The samples with this name and these labels, by their value of one more label."""
        return {sample.labels.get(label): sample.value for sample in self._find(name, labels)}

    def value(self, name, **labels):
        """None if there is no such series."""
        found = self._find(name, labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def _find(self, name, labels):
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]
