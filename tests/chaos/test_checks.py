"""Each check passes a good record, and fails on one that is wrong in a single place."""

import pytest

from tests.chaos import checks
from tests.chaos.etcd import JOB, WORKLOAD, Write
from tests.chaos.traffic import Answer
from tests.support import objects


def with_conditions(document, types):
    return document | {"status": {"conditions": [{"type": t, "status": "True"} for t in types]}}


def workload(at, name, *conditions):
    document = objects.workload(name, namespace="q")
    stored = {"ownerReferences": [{"name": name}], "uid": name, "creationTimestamp": str(at)}
    document["metadata"] |= stored
    return Write(at, WORKLOAD, f"q/{name}", with_conditions(document, conditions))


def job(at, name, *conditions):
    return Write(at, JOB, f"q/{name}", with_conditions(objects.job(name), conditions))


def life(at, name):
    return [
        workload(at, name, "QuotaReserved"),
        job(at + 1, name),
        job(at + 2, name, "Complete"),
        workload(at + 3, name, "QuotaReserved", "Finished"),
    ]


A, B = life(0, "a"), life(10, "b")


@pytest.mark.parametrize(
    ("writes", "violations"),
    [
        (A + B, []),
        (A, ["Job q/b has not run"]),
        (A + B[:2], ["Job q/b has not run"]),
        (A + B[1:], ["Job q/b ran without quota"]),
    ],
)
def test_every_job_has_run(writes, violations):
    assert checks.every_job_has_run(["q/a", "q/b"], writes).violations == violations


@pytest.mark.parametrize(
    ("writes", "violations"),
    [
        (A + B, []),
        ([A[0], Write(1, WORKLOAD, "q/a", None), B[0]], []),
        ([*A[:3], B[0], A[3]], ["q 2 of 1"]),
        ([*A[:2], A[3], *B[:2]], ["q 2 of 1"]),
    ],
    ids=["in turn", "deleted", "two Workloads for an instant", "two Jobs"],
)
def test_quota(writes, violations):
    assert checks.quota_held({("q",): 1}, writes).violations == violations


@pytest.mark.parametrize(
    "difference",
    [{}, {"order": ["c", "b"]}, {"phases": {"a": "Admitted", "b": "Waiting"}}, {"holders": {}}],
)
def test_replicas(difference):
    listed = [w.document for w in (workload(2, "c"), workload(1, "b"), A[0])]
    phases = {"a": "Admitted", "b": "Waiting", "c": "Waiting"}
    right = {"order": ["b", "c"], "phases": phases, "holders": {"q": 1}}
    verdict = checks.replicas_equal_the_list(listed, {"one": right, "other": right | difference})
    assert [text.split()[:3] for text in verdict.violations] == [
        ["other", "has", part] for part in difference
    ]


QUEUE = [workload(0, "old"), workload(0, "leaves"), workload(100, "comes")]
QUEUE += [Write(200, WORKLOAD, "q/leaves", None)]


def answer(at, names, status=200, **changes):
    items = tuple((name, position) for position, name in enumerate(names.split()))
    return Answer("one", "q", at, at, status, len(items), items)._replace(**changes)


@pytest.mark.parametrize(
    ("given", "is_whole"),
    [
        (answer(5, "old leaves"), True),
        (answer(5, "", status=503), True),
        (answer(5, ""), False),
        (answer(5, "old leaves", total=3), False),
        (answer(5, "old old"), False),
        (answer(5, "old leaves", items=(("old", 0), ("leaves", 2))), False),
    ],
)
def test_partial_answers(given, is_whole):
    assert (checks.answers_were_whole([given], QUEUE, began_at=1).violations == []) is is_whole


@pytest.mark.parametrize(
    ("at", "names", "is_fresh"),
    [
        (129, "old leaves", True),
        (131, "old leaves", False),
        (229, "old leaves comes", True),
        (231, "old leaves comes", False),
        (231, "old comes", True),
        (50, "old leaves made-up", False),
    ],
)
def test_stale_answers(at, names, is_fresh):
    assert (checks.answers_were_fresh([answer(at, names)], QUEUE).violations == []) is is_fresh


@pytest.mark.parametrize(
    ("log", "exit_code", "status", "count"),
    [("", None, 503, 0), ("Traceback", None, 200, 1), ("", 1, 200, 1), ("", None, 500, 1)],
)
def test_crashes(log, exit_code, status, count):
    verdict = checks.nothing_crashed([("one", log)], [("one", exit_code)], [answer(0, "", status)])
    assert len(verdict.violations) == count
