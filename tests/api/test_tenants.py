"""No namespaced route, message, token or error names anything in another namespace."""

import base64
import contextlib
import random

import orjson
import pytest

from apiservice import StatusError
from tests.insight import clusters
from tests.insight.served import Served, request
from tests.support import objects
from tests.support.records import recording, stored

OTHER = "elsewhere"
CALLED = {
    "queuepositions",
    "queuepreviews",
    "localqueuesummaries",
    "localqueues",
    "concurrencylimits",
    "workloadrecords",
    "usagesummaries",
}


async def everything_seen_from(served, namespace, job):
    """All answers as one text, with continue tokens decoded."""
    async with recording(served.source) as keeper:
        keeper.recorder.begin_again()
        await stored(keeper)
        return await _everything_seen_from(served, namespace, job)


async def _everything_seen_from(served, namespace, job):
    seen, queues = [], [f"queue-{name}" for name in (*clusters.QUEUES, "absent")]

    async def note(call, **query):
        try:
            answer = await call(**query)
        except StatusError as error:
            answer = error.to_status()
        seen.append(orjson.dumps(answer))
        if token := answer.get("metadata", {}).get("continue"):
            seen.append(base64.urlsafe_b64decode(token + "=="))
            await note(call, continue_=token)

    for by in ("clusterQueue", "localQueue", "namespace", "submitter"):
        await note(lambda by=by: served.list("usagesummaries", namespace, by=by))
    for resource in ("queuepositions", "localqueuesummaries", "workloadrecords"):
        await note(lambda r=resource, **query: served.list(r, namespace, limit=2, **query))
        escape = f"metadata.namespace!={namespace}"
        await note(lambda r=resource, e=escape: served.list(r, namespace, fieldSelector=e))
    for queue in queues:
        await note(lambda q=queue: served.get("localqueuesummaries", namespace, q))
        for sub in served.resources["localqueues"].subresources:
            await note(
                lambda s=sub, q=queue, **query: served.members(
                    s.name, namespace, q, limit=1, detail=True, **query
                )
            )
    for sub in served.resources["concurrencylimits"].subresources:
        for name in ("shared-name", "absent"):

            async def members(sub=sub, name=name, **query):
                return orjson.loads(await sub.get(request(namespace, name, limit=1, **query)))

            await note(members, detail=True)
    await note(lambda: served.get("queuepositions", namespace, "absent"))
    for queue in (*queues, "privat-queue"):
        labels = {"kueue.x-k8s.io/queue-name": queue}
        own = objects.merged(job, {"metadata": {"name": "x", "namespace": None, "labels": labels}})
        await note(lambda own=own: served.preview(own, namespace))
    events = served.resources["queuepositions"].watch(request(namespace))
    async with contextlib.aclosing(events):
        while (event := await anext(events)).type != "BOOKMARK":
            seen.append(event.object)
    return b"\n".join(seen).decode(errors="replace")


@pytest.mark.parametrize("seed", range(6))
async def test_nothing_of_another_namespace_is_named(seed, monkeypatch):
    rng = random.Random(seed)
    world = clusters.random_world(rng)
    served = Served(world)
    monkeypatch.setattr("time.time", lambda: world.now)
    assert {name for name, r in served.resources.items() if r.namespaced} == CALLED
    world.create(objects.local_queue("private-queue", "a", OTHER))
    if seed % 2:
        world.create(
            objects.limit("everyone", 4, None, {}), objects.limit("private-limit", 3, OTHER, {})
        )
        world.create(*(objects.limit("shared-name", 3, name, {}) for name in ("ns", OTHER)))
    exotic = objects.pod_template(requests={"cpu": 1, f"{OTHER}.example.com/device": 1})
    for queue in clusters.QUEUES[: seed % 3]:
        fields = {"namespace": OTHER, "queue": f"queue-{queue}", "priority": "high"}
        world.submit(objects.job(f"{OTHER}-{queue}", template=exotic, **fields))
    for number in range(30):
        world.submit(job := clusters.random_job(rng, number))
        clusters.stir(rng, world)
        if number % 10 == 9:
            text = await everything_seen_from(served, "ns", job)
            theirs = [w for w in world.store.workloads.values() if w.namespace == OTHER]
            secrets = [OTHER, "private-", *(uid for w in theirs for uid in (w.uid, w.job_uid))]
            assert [secret for secret in secrets if secret in text] == []

    # The same reads do show those names to the namespace that owns them.
    own_view = await everything_seen_from(served, OTHER, job)
    assert "did you mean private-queue" in own_view
    assert f"{OTHER}-job-" in own_view
