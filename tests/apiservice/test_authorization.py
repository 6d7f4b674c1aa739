import asyncio

import pytest

from apiservice import Authorizer, PathAccess, ResourceAccess, ReviewPolicy, StatusError, User
from tests.apiservice.toy import ROOT, STOCK, WIDGETS, ApiFailure, until

BOB = User("bob", ("staff",))
JOBS = ResourceAccess("update", "batch", "jobs", namespace="a")
IN_A = {"resource": "widgets", "namespace": "a"}


@pytest.mark.parametrize(
    ("method", "path", "attributes"),
    [
        (
            "GET",
            STOCK,
            {"verb": "get", "resource": "shelves", "name": "top", "subresource": "stock"},
        ),
        ("HEAD", f"{WIDGETS}/x?watch=1", {"verb": "get", "name": "x", **IN_A}),
        ("GET", f"{ROOT}/widgets?watch=False", {"verb": "list", "resource": "widgets"}),
        ("GET", f"{WIDGETS}?watch=", {"verb": "watch", **IN_A}),
        ("GET", f"{ROOT}/watch/namespaces/a/widgets/x", {"verb": "watch", "name": "x", **IN_A}),
        ("POST", WIDGETS, {"verb": "create", **IN_A}),
        ("PUT", f"{WIDGETS}/x", {"verb": "update", "name": "x", **IN_A}),
        ("DELETE", WIDGETS, {"verb": "deletecollection", **IN_A}),
        ("GET", f"{WIDGETS}?fieldSelector=metadata.name=x,oops", {"verb": "list", **IN_A}),
        (
            "GET",
            f"{WIDGETS}?fieldSelector=metadata.name!=x&labelSelector=a",
            {
                "verb": "list",
                **IN_A,
                "fieldSelector": {
                    "requirements": [{"key": "metadata.name", "operator": "NotIn", "values": ["x"]}]
                },
                "labelSelector": {"rawSelector": "a"},
            },
        ),
    ],
)
async def test_resource_attributes(alice, kube, toy, method, path, attributes):
    kube.decision = {"allowed": False}
    assert (await alice.request(method, path)).status == 403
    assert kube.specs == [
        {
            "user": "alice",
            "uid": "",
            "groups": ["system:authenticated"],
            "extra": {},
            "resourceAttributes": {"group": "example.com", "version": "v1", **attributes},
        }
    ]
    assert not toy.requests


@pytest.mark.parametrize("path", ["/apis", ROOT, "/openapi/v2", "/metrics", "/nothing"])
async def test_other_paths_are_reviewed(alice, kube, path):
    kube.decision = {"allowed": False}
    assert (await alice.head(path)).status == 403
    assert kube.specs[0]["nonResourceAttributes"] == {"verb": "head", "path": path}


async def test_what_needs_no_review(running, alice, kube):
    stranger = running.client(headers={"Authorization": "Bearer wrong"})
    for path in ("/healthz", "/livez", "/readyz"):
        assert await (await stranger.get(path)).text() == "ok"
    assert await (await stranger.post("/hook", json={"a": 1})).json() == {"a": 1}
    assert (await alice.get(STOCK, headers={"X-Remote-Group": "system:masters"})).status == 200
    assert not kube.specs


async def test_forbidden_names_the_missing_permission(alice, kube):
    kube.decision = {"allowed": False, "reason": "no role"}
    assert (await (await alice.get(STOCK)).json())["message"] == (
        'shelves.example.com "top" is forbidden: User "alice" cannot get resource "shelves/stock" '
        'in API group "example.com" at the cluster scope: no role'
    )


@pytest.mark.parametrize(("lifetime", "reviews"), [(600, 1), (0, 2)])
@pytest.mark.parametrize("allowed", [True, False])
async def test_decisions_are_kept_for_their_lifetime(kube, allowed, lifetime, reviews):
    kube.decision = {"allowed": allowed}
    authorizer = Authorizer(kube.post, ReviewPolicy(cache_lifetime=lifetime))
    assert [await authorizer.allows(BOB, JOBS) for _ in range(2)] == [allowed, allowed]
    assert len(kube.specs) == reviews


async def test_a_decision_is_for_exactly_one_question(kube):
    authorizer = Authorizer(kube.post, ReviewPolicy())
    assert await authorizer.allows(BOB, JOBS)
    kube.decision = {"allowed": False}
    for user, access in [
        (BOB._replace(groups=()), JOBS),
        (BOB._replace(extra=(("scope", ("x",)),)), JOBS),
        (BOB, JOBS._replace(namespace="b")),
        (BOB, PathAccess("get", "/metrics")),
    ]:
        assert not await authorizer.allows(user, access)


async def test_a_shared_review_outlives_the_caller_that_began_it(kube):
    kube.gate.clear()
    authorizer = Authorizer(kube.post, ReviewPolicy())
    first, *others = [asyncio.create_task(authorizer.allows(BOB, JOBS)) for _ in range(5)]
    await until(lambda: kube.specs)
    first.cancel()
    kube.gate.set()
    assert await asyncio.gather(*others) == [True] * 4
    assert len(kube.specs) == 1


@pytest.mark.parametrize(
    ("failures", "code", "calls"),
    [
        ([ConnectionResetError(), ApiFailure(429), ApiFailure(500), ApiFailure(504)], 200, 5),
        ([ApiFailure(500)] * 5, 500, 5),
        ([ApiFailure(403)], 500, 1),
    ],
)
async def test_transient_failures_are_retried_and_none_is_cached(
    alice, kube, failures, code, calls
):
    kube.failures = list(failures)
    assert ((await alice.get(STOCK)).status, len(kube.specs)) == (code, calls)
    assert (await alice.get(STOCK)).status == 200


async def test_a_review_that_hangs_is_given_up(kube, caplog):
    kube.gate.clear()
    with pytest.raises(StatusError) as raised:
        await Authorizer(kube.post, ReviewPolicy(timeout=0.01)).allows(BOB, JOBS)
    assert raised.value.code == 500
    assert "no answer in 0.01 s" in caplog.text
