"""Who holds a slot under each concurrency limit, and who waits for one."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from sortedcontainers import SortedList

from visibility.cache.index import Index, add_count
from visibility.cache.queues.ranking import Rank
from visibility.cache.store import Store
from visibility.model.kueue.limits import ConcurrencySlot, Limit, LimitRule
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.selectors import matches

# Users create their own, and each costs every Job of their namespace a match.
MOST_PER_NAMESPACE = 16

K = TypeVar("K")


class Limits:
    def __init__(self, store: Store, rank: Callable[[Workload], Rank]) -> None:
        self._store = store
        self._rank = rank
        self.find = store.limit
        self.revision = 0
        """Rises with each change of a Workload that holds a slot."""
        self._rules: dict[str, tuple[LimitRule, ...]] = {}
        self.old_rules: dict[Key, tuple[LimitRule, ...]] = {}
        """Kept for a Workload until it is reindexed, since its slots are recomputed to find it."""
        self.held: dict[Key, tuple[ConcurrencySlot, ...]] = {}
        """Slots by Workload, including reservations that are still being written."""
        self.taken = Counter[ConcurrencySlot]()
        self.holders = Index[Key, Key]()
        """Workloads by limit."""
        self.waiting: dict[Key, SortedList[Rank]] = {}
        """Stored Workloads by limit, whether it is the limit or quota that they wait for."""
        self.waiting_for: dict[ConcurrencySlot, SortedList[Rank]] = {}
        self.local_queues: dict[Key, Counter[Key]] = {}
        """By limit, the LocalQueues that its waiting Workloads name."""

    def in_force(self, namespace: str) -> list[Limit]:
        """A namespace's own limits, or given none, the cluster's; the oldest first."""
        limits = [limit for key in self._store.limits_in[namespace] if (limit := self.find(key))]
        usable = sorted((x for x in limits if not x.problem), key=lambda x: (x.created, x.name))
        return usable[:MOST_PER_NAMESPACE] if namespace else usable

    def rules_for(self, namespace: str, labels: Mapping[str, str] | None) -> tuple[LimitRule, ...]:
        """The rules for a namespace with these labels; None if it has not been seen."""
        return tuple(
            limit.rule
            for limit in (*self.in_force(""), *self.in_force(namespace))
            if not limit.namespaces or (labels is not None and matches(limit.namespaces, labels))
        )

    def renew_rules(self, only: str, unfinished: Index[Key, Key]) -> bool:
        """Updates one namespace's rules, or given none, all. Returns whether any changed."""
        names = self._rules.keys() & {only} if only else self._rules
        renewed = {n: new for n in names if (new := self._current_rules(n)) != self._rules[n]}
        for local_queue in [key for key in unfinished if key[0] in renewed]:
            # They are taken from the end, so the oldest is put last.
            keys = reversed(list(unfinished[local_queue]))
            new_keys = itertools.filterfalse(self.old_rules.__contains__, keys)
            self.old_rules |= dict.fromkeys(new_keys, self._rules[local_queue[0]])
        self._rules |= renewed
        return bool(renewed)

    def forget_rules(self, is_gone: Callable[[str], bool]) -> None:
        self._rules = {name: rules for name, rules in self._rules.items() if not is_gone(name)}

    def matching(self, namespace: str, labels: Mapping[str, str]) -> tuple[ConcurrencySlot, ...]:
        if (rules := self._rules.get(namespace)) is None:
            # Not kept: anyone can ask the webhook about a namespace that does not exist.
            rules = self._current_rules(namespace)
        return _slots(rules, labels)

    def slots(self, workload: Workload) -> tuple[ConcurrencySlot, ...]:
        """A Workload's slots, one for each limit. Relabelling does not free those it holds."""
        if not workload.job_uid:
            return ()
        rules = self.old_rules.get(workload.key) if self.old_rules else None
        if rules is None and (rules := self._rules.get(workload.namespace)) is None:
            rules = self._rules[workload.namespace] = self._current_rules(workload.namespace)
        slots = _slots(rules, workload.labels)
        if (reservation := workload.reservation) and reservation.slots:
            kept = {slot.limit: slot for slot in reservation.slots if self.find(slot.limit)}
            return (*kept.values(), *(slot for slot in slots if slot.limit not in kept))
        return slots

    def full(self, slots: Iterable[ConcurrencySlot]) -> list[tuple[Limit, ConcurrencySlot]]:
        """Those of the slots that are all taken, each with its limit."""
        limits = ((self.find(slot.limit), slot) for slot in slots)
        return [(x, slot) for x, slot in limits if x and self.taken[slot] >= x.max_running]

    def update_holder(self, key: Key, workload: Workload | None) -> set[ConcurrencySlot]:
        """Records which slots a Workload holds now, and returns those that it has left."""
        before = self.held.pop(key, ())
        after = self.slots(workload) if workload and workload.reservation else ()
        if after:
            self.held[key] = after
        if before or after:
            self.revision += 1
        if before == after:
            return set()
        self.taken.update(after)
        for slot in before:
            add_count(self.taken, slot, -1)
        was, now = {slot.limit for slot in before}, {slot.limit for slot in after}
        for limit in was ^ now:
            self.holders.move(key, limit if limit in was else None, limit if limit in now else None)
        return set(before) - set(after)

    def update_waiter(self, old: Workload | None, new: Workload | None) -> None:
        for slot in self.slots(old) if old and old.is_queued else ():
            assert old is not None
            _leave(self.waiting, slot.limit, self._rank(old))
            _leave(self.waiting_for, slot, self._rank(old))
            add_count(self.local_queues[slot.limit], old.local_queue, -1)
            if not self.local_queues[slot.limit]:
                del self.local_queues[slot.limit]
        for slot in self.slots(new) if new and new.is_queued else ():
            assert new is not None
            _join(self.waiting, slot.limit, self._rank(new))
            _join(self.waiting_for, slot, self._rank(new))
            self.local_queues.setdefault(slot.limit, Counter())[new.local_queue] += 1

    def copy_holders(self, original: "Limits") -> None:
        self.held, self.taken = dict(original.held), Counter(original.taken)
        self.holders = original.holders.copy()

    def _current_rules(self, name: str) -> tuple[LimitRule, ...]:
        namespace = self._store.namespaces.named(name)
        return self.rules_for(name, namespace.labels if namespace else None)


def _slots(rules: tuple[LimitRule, ...], labels: Mapping[str, str]) -> tuple[ConcurrencySlot, ...]:
    return tuple(filter(None, (rule.slot(labels) for rule in rules))) if rules else ()


def _join(lists: "dict[K, SortedList[Rank]]", key: K, rank: Rank) -> None:
    if key not in lists:
        lists[key] = SortedList()
    lists[key].add(rank)


def _leave(lists: "dict[K, SortedList[Rank]]", key: K, rank: Rank) -> None:
    lists[key].remove(rank)
    if not lists[key]:
        del lists[key]
