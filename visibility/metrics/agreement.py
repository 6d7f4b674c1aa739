"""Observe mode: how often Kueue decides what we expected."""

import itertools

from visibility.insight.beside_kueue.agreement import RECENT, Agreement, Decision
from visibility.metrics.exposition import Family, Scrape

DECISIONS = Family(
    "queue_visibility_kueue_decisions_total",
    "Kueue's decisions. A refusal counts only where it was not expected.",
    ("decision", "expected"),
    "counter",
)
RATIO = Family(
    "queue_visibility_kueue_agreement_ratio",
    f"The expected part of the last {RECENT} decisions in a cohort tree or a lone ClusterQueue.",
    ("cohort", "cluster_queue"),
)


def report(scrape: Scrape, agreement: Agreement) -> None:
    for decision, expected in itertools.product(Decision, (True, False)):
        if not (expected and decision is Decision.REFUSAL):
            total = agreement.totals[decision, expected]
            scrape.set(DECISIONS, total, str(decision), str(expected).lower())
    for (is_queue, name), recent in agreement.recent.items():
        scrape.set(RATIO, sum(recent) / len(recent), *(("", name) if is_queue else (name, "")))
