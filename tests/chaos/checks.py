"""What must hold, judged from etcd's writes and the readers' answers."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.chaos.etcd import JOB, WORKLOAD
from tests.support.team import holds_quota, is_running, is_true
from visibility.model.times import parse_time

MAX_STALENESS = 30
# A replica may hear of a write this long before the record of etcd does.
_RECORDING_LAG = 5


class Verdict(NamedTuple):
    claim: str
    figures: str
    violations: list


def every_job_has_run(submitted, writes):
    """To its end, and never without an admitted Workload."""
    complete, starts, running, admitted, violations = set(), Counter(), set(), {}, []
    for _, kind, key, document in writes:
        if kind == WORKLOAD:
            if document and (owners := document["metadata"].get("ownerReferences")):
                admitted[f"{key.split('/')[0]}/{owners[0]['name']}"] = holds_quota(document)
        elif document and is_running(document):
            starts[key] += key not in running
            running.add(key)
            if not admitted.get(key):
                violations.append(f"Job {key} ran without quota")
        else:
            running.discard(key)
            complete |= {key} if document and is_true(document, "Complete") else set()
    violations += [f"Job {key} has not run" for key in submitted if key not in complete]
    figures = f"{len(submitted)} Jobs, {starts.total() - len(starts)} restarts after preemption"
    return Verdict("every Job has run", figures, violations)


def quota_held(ceilings, writes):
    """After every single write: for the Workloads that hold quota, and the Jobs that run."""
    using, peaks = {JOB: {}, WORKLOAD: {}}, Counter()
    for _, kind, key, document in writes:
        using[kind].pop(key, None)
        if document and (is_running if kind == JOB else holds_quota)(document):
            spec = document["spec"] if kind == JOB else document["spec"]["podSets"][0]
            [container] = spec["template"]["spec"]["containers"]
            using[kind][key] = int(container["resources"]["requests"]["cpu"])
            for teams in ceilings:
                used = sum(cpu for name, cpu in using[kind].items() if name.split("/")[0] in teams)
                peaks[teams] = max(peaks[teams], used)
    usage = {teams: f"{'+'.join(teams)} {peaks[teams]} of {n}" for teams, n in ceilings.items()}
    return Verdict(
        "quota was never exceeded",
        f"{len(writes):,} writes; most CPUs in use: {', '.join(usage.values())}",
        [usage[teams] for teams, ceiling in ceilings.items() if peaks[teams] > ceiling],
    )


def records_add_up(submitted, writes, records, usage):
    """Each Job has one record, and usage is the CPU-seconds of the reservations in etcd."""
    count = Counter(
        f"{r['metadata']['namespace']}/{r['owner']['name']}"
        for r in records
        if "owner" in r and r["outcome"] == "Succeeded"
    )
    violations = [f"Job {key} has {count[key]} records" for key in submitted if count[key] != 1]
    seconds, reserved = Counter(), {}
    for _, kind, key, workload in writes:
        if kind != WORKLOAD or not (workload and workload["metadata"].get("ownerReferences")):
            continue
        conditions = (workload.get("status") or {}).get("conditions") or ()
        times = {c["type"]: parse_time(c["lastTransitionTime"]) for c in conditions}
        if holds_quota(workload):
            reserved[key] = times["QuotaReserved"]
        elif key in reserved:
            [container] = workload["spec"]["podSets"][0]["template"]["spec"]["containers"]
            held = times.get("Finished", times["QuotaReserved"]) - reserved.pop(key)
            seconds[key.split("/")[0]] += int(container["resources"]["requests"]["cpu"]) * held
    served = {u["namespace"]: round(u.get("resourceHours", {}).get("cpu", 0) * 3600) for u in usage}
    violations += [
        f"{team} has used {expected} CPU-seconds, not {served.get(team)}"
        for team, expected in seconds.items()
        if served.get(team) != expected
    ]
    figures = f"{count.total()} records, {seconds.total():,} CPU-seconds"
    return Verdict("each Job has one record, and usage adds up", figures, violations)


def replicas_equal_the_list(workloads, views):
    """`views` has, by replica, what `expected_view` makes of a fresh list of Workloads."""
    expected = expected_view(workloads)
    violations = [
        f"{replica} has {part} {view[part]}, not {expected[part]}"
        for replica, view in views.items()
        for part in expected
        if view[part] != expected[part]
    ]
    figures = f"{len(views)} replicas, {len(expected['phases'])} unfinished Workloads"
    return Verdict("each replica equals a fresh list", figures, violations)


def expected_view(workloads):
    """For Workloads without a Job, which are all that is left in the end."""

    def rank(workload):
        metadata = workload["metadata"]
        return -workload["spec"].get("priority", 0), metadata["creationTimestamp"], metadata["uid"]

    unfinished = [w for w in sorted(workloads, key=rank) if not is_true(w, "Finished")]
    return {
        "order": [w["metadata"]["name"] for w in unfinished if not holds_quota(w)],
        "phases": {
            w["metadata"]["name"]: "Admitted" if holds_quota(w) else "Waiting" for w in unfinished
        },
        "holders": Counter(w["metadata"]["namespace"] for w in unfinished if holds_quota(w)),
    }


def answers_were_whole(answers, writes, began_at):
    """Each numbers its items from 0, and has all that waited from the beginning to the end."""
    standing = {
        queue: {name for name, (*_, (a, b)) in names.items() if a < began_at and b == math.inf}
        for queue, names in _waits(writes, _surely_waits).items()
    }
    good, violations = [answer for answer in answers if answer.status == 200], []
    for answer in good:
        names = {name for name, _ in answer.items}
        numbered = [position for _, position in answer.items] == list(range(answer.total))
        if not numbered or len(names) != answer.total:
            violations.append(f"{answer.source} gave {answer.items} for {answer.total} Workloads")
        elif missing := standing.get(answer.queue, set()) - names:
            violations.append(f"{answer.source} left out {len(missing)} that waited throughout")
    others = Counter(answer.status for answer in answers if answer.status != 200)
    rest = "".join(f", {count:,} {code or 'unanswered'}" for code, count in sorted(others.items()))
    return Verdict("no 200 was partial", f"{len(good):,} were 200{rest}", violations)


def answers_were_fresh(answers, writes):
    """An answer is as old as the oldest write that it does not show."""
    surely, maybe = _waits(writes, _surely_waits), _waits(writes, _may_wait)
    worst, violations = 0, []
    for answer in (answer for answer in answers if answer.status == 200):
        names, latest = {name for name, _ in answer.items}, answer.answered_at + _RECORDING_LAG
        unseen_arrivals = [
            start
            for name, spans in surely[answer.queue].items()
            if name not in names
            for start, end in spans
            if end > latest
        ]
        unseen_departures = [
            max(
                (end for start, end in maybe[answer.queue][name] if start < latest),
                default=-math.inf,
            )
            for name in names
        ]
        age = answer.asked_at - min(unseen_arrivals + unseen_departures, default=math.inf)
        worst = max(worst, age)
        if age > MAX_STALENESS:
            violations.append(f"{answer.source} showed {answer.queue} as it was {age:.0f} s before")
    return Verdict(f"no 200 was over {MAX_STALENESS} s stale", f"at most {worst:.1f} s", violations)


def nothing_crashed(logs, exit_codes, answers):
    violations = [
        f"{name} logged a traceback: {log[log.index('Traceback') :][:4000]}"
        for name, log in logs
        if "Traceback" in log
    ]
    violations += [f"{name} exited with {code}" for name, code in exit_codes if code is not None]
    # Through the aggregator, 500 is also the answer when no SubjectAccessReview can be had.
    direct = [answer for answer in answers if answer.source != "aggregator"]
    violations += [
        f"{a.source} answered {a.status}" for a in direct if a.status not in (0, 200, 503)
    ]
    return Verdict(
        "no replica crashed, or gave an error but 503", f"{len(logs)} processes", violations
    )


def _may_wait(workload):
    return not (is_true(workload, "QuotaReserved") or is_true(workload, "Finished"))


def _surely_waits(workload):
    return _may_wait(workload) and "deletionTimestamp" not in workload["metadata"]


def _waits(writes, waits):
    """By queue and name, the spans of time in which a Workload waited."""
    spans = defaultdict(lambda: defaultdict(list))
    for seen_at, kind, key, document in writes:
        if kind != WORKLOAD:
            continue
        queue, name = key.split("/")
        earlier = spans[queue].get(name)
        was_waiting = bool(earlier) and earlier[-1][1] == math.inf
        if document and waits(document):
            if not was_waiting:
                spans[queue][name].append((seen_at, math.inf))
        elif was_waiting:
            earlier[-1] = (earlier[-1][0], seen_at)
    return spans
