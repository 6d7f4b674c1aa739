"""What one watching client has been sent, in about 80 bytes an object."""

from collections.abc import Collection, Iterator

from visibility.insight.positions.journal import MODULUS
from visibility.model.meta import Key


class SentObjects(Collection[Key]):
    def __init__(self) -> None:
        self._known: dict[str, dict[str, int]] = {}
        self._size = 0
        self.content = 0
        """The sum of the fingerprints."""

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Key]:
        return ((namespace, name) for namespace, names in self._known.items() for name in names)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, tuple) and key[1] in self._known.get(key[0], ())

    def has_content(self, key: Key, fingerprint: int) -> bool:
        return key in self and self._known[key[0]][key[1]] % MODULUS == fingerprint

    def has_state(self, key: Key, phase: str, reason: str) -> bool:
        return self._known[key[0]][key[1]] // MODULUS == hash((phase, reason))

    def put(self, key: Key, fingerprint: int, phase: str = "", reason: str = "") -> None:
        self.discard(key)
        self._known.setdefault(key[0], {})[key[1]] = hash((phase, reason)) * MODULUS + fingerprint
        self._size += 1
        self.content = (self.content + fingerprint) % MODULUS

    def discard(self, key: Key) -> None:
        if key in self:
            self._size -= 1
            self.content = (self.content - self._known[key[0]].pop(key[1])) % MODULUS
            if not self._known[key[0]]:
                del self._known[key[0]]
