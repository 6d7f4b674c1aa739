"""Amounts of several resources as one integer, so that adding them up is a single addition."""

from collections.abc import Iterable, Mapping

_FIELD_BITS = 128
_FIELD = (1 << _FIELD_BITS) - 1
# Leaves room in a field for the sum of 2**32 amounts.
_LARGEST = (1 << _FIELD_BITS - 32) - 1


class ResourceVectors:
    def __init__(self) -> None:
        self._shifts: dict[str, int] = {}

    def learn(self, resources: Iterable[str]) -> bool:
        """Returns whether any is new, and so is missing from the weights taken so far."""
        known = len(self._shifts)
        for resource in resources:
            self._shifts.setdefault(resource, len(self._shifts) * _FIELD_BITS)
        return len(self._shifts) > known

    def pack(self, amounts: Mapping[str, int]) -> int:
        """Leaves out resources that it has not learned: any user can invent more."""
        shifts = self._shifts
        return sum(min(n, _LARGEST) << shifts[r] for r, n in amounts.items() if r in shifts)

    def unpack(self, weight: int, resources: Iterable[str]) -> dict[str, int]:
        return {r: n for r in resources if (n := weight >> self._shifts[r] & _FIELD)}
