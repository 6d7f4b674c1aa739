import asyncio
import datetime
import time

import aiohttp
import pytest
import trustme

from apiservice import ConfigurationError, User
from tests.apiservice.toy import STOCK, ApiFailure, issue, key_pair, pem, until

FORGED = {"X-Remote-User": "admin", "X-Remote-Group": "system:masters"}
AUTHENTICATED = "system:authenticated"


@pytest.fixture
def identify(toy):
    """The user a handler saw, or else the status, or `handshake` if TLS failed."""

    async def identify(client, headers=None):
        try:
            response = await client.get(STOCK, headers=headers)
        except aiohttp.ClientConnectionError:
            return "handshake"
        await response.read()
        return toy.requests[-1].user if response.status == 200 else response.status

    return identify


async def test_proxy_headers(running, pki, identify):
    headers = [
        ("X-Remote-User", "zoë"),
        ("X-Remote-Uid", "u1"),
        ("X-Remote-Group", "a,b"),
        ("X-Remote-Group", ""),
        ("X-Remote-Group", "c"),
        ("X-Remote-Extra-Example.com%2F%41+b", "1"),
        ("X-Remote-Extra-Scopes", "x"),
        ("X-Remote-Extra-Scopes", "y"),
        ("X-Remote-Extra-Bad%2F%zz", "2"),
    ]
    assert await identify(running.client(pki.proxy), headers) == User(
        "zoë",
        ("a,b", "c", AUTHENTICATED),
        "u1",
        (("bad%2f%zz", ("2",)), ("example.com/A+b", ("1",)), ("scopes", ("x", "y"))),
    )


async def test_a_user_in_many_groups(alice, identify):
    user = await identify(alice, [("X-Remote-Group", f"g{i}") for i in range(500)])
    assert len(user.groups) == 501


async def test_a_proxied_anonymous_user_is_not_made_authenticated(running, identify):
    assert (await identify(running.proxy("system:anonymous"))).groups == ()


async def test_headers_without_a_certificate_are_ignored(running, identify):
    user = await identify(running.client(), FORGED)
    assert user == User("system:anonymous", ("system:unauthenticated",))


async def test_headers_from_the_client_ca_are_ignored_even_under_the_proxys_name(
    running, pki, identify, caplog
):
    certificate = issue(pki.client_ca, "front-proxy", organization_name="staff")
    user = await identify(running.client(certificate), FORGED)
    assert (user.name, user.groups) == ("front-proxy", ("staff", AUTHENTICATED))
    assert dict(user.extra)["authentication.kubernetes.io/credential-id"][0].startswith("X509SHA")
    assert "Ignored identity headers from 'front-proxy'" in caplog.text


async def test_a_client_ca_under_the_proxy_ca_makes_no_proxies(start, pki, identify):
    client_ca = pki.proxy_ca.create_child_ca()
    running = await start(pki.config_map(client_ca_file=pem(client_ca)))
    user = await identify(running.client(issue(client_ca, "front-proxy")), FORGED)
    assert user.name == "front-proxy"


@pytest.mark.parametrize("trusted", ["root", "intermediate"])
async def test_a_proxy_under_an_intermediate(start, pki, identify, trusted):
    intermediate = pki.proxy_ca.create_child_ca()
    bundle = pem(pki.proxy_ca if trusted == "root" else intermediate)
    running = await start(pki.config_map(requestheader_client_ca_file=bundle))
    user = await identify(running.client(issue(intermediate, "front-proxy")), FORGED)
    assert user.name == "admin"


async def test_no_allowed_names_allows_any(start, pki, identify):
    running = await start(pki.config_map(requestheader_allowed_names="[]"))
    assert (await identify(running.client(issue(pki.proxy_ca, "any")), FORGED)).name == "admin"


async def test_the_proxy_without_a_user_is_not_anonymous(running, pki, identify):
    assert await identify(running.client(pki.proxy)) == 401


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda pki: issue(pki.proxy_ca, "other"), "'other' is not in requestheader-allowed"),
        (lambda pki: issue(pki.client_ca, None), "no common name"),
        (lambda pki: issue(trustme.CA(), "front-proxy"), "unable to get issuer"),
        (
            lambda pki: issue(pki.proxy_ca, "front-proxy", not_after=datetime.datetime(2020, 1, 1)),
            "has expired",
        ),
    ],
)
async def test_the_log_says_once_why_a_certificate_is_refused(
    running, pki, identify, caplog, make, why
):
    client = running.client(make(pki))
    assert [await identify(client, FORGED) for _ in range(2)] == [401, 401]
    assert caplog.text.count(why) == 1


async def test_a_certificate_expires_on_an_open_connection(running, pki, identify, monkeypatch):
    tomorrow = datetime.datetime.now() + datetime.timedelta(days=1)
    client = running.client(issue(pki.proxy_ca, "front-proxy", not_after=tomorrow))
    assert (await identify(client, FORGED)).name == "admin"
    later = time.time() + 3 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert await identify(client, FORGED) == 401


async def test_rotating_the_proxy_ca(running, alice, pki, identify, caplog):
    new_ca = trustme.CA()
    renewed = running.client(issue(new_ca, "front-proxy"), FORGED)
    assert (await identify(alice)).name == "alice"
    assert await identify(renewed) == 401

    both = pem(pki.proxy_ca) + pem(new_ca)
    running.server.set_authentication(pki.config_map(requestheader_client_ca_file=both))
    assert [(await identify(client)).name for client in (alice, renewed)] == ["alice", "admin"]

    running.server.set_authentication(pki.config_map(requestheader_client_ca_file=pem(new_ca)))
    assert [await identify(alice) for _ in range(2)] == [401, 401]
    assert "no longer trusted" in caplog.text
    assert (await identify(renewed)).name == "admin"


async def test_a_proxy_that_comes_before_the_config_map_is_not_left_anonymous(start, pki, identify):
    running = await start(config_map={})
    alice = running.proxy()
    assert await identify(alice) == 401
    running.server.set_authentication(pki.config_map())
    assert (await identify(alice)).name == "alice"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("requestheader-client-ca-file", "junk"),
        ("requestheader-allowed-names", '"front-proxy"'),
        ("requestheader-group-headers", "[1"),
    ],
)
async def test_a_bad_config_map_leaves_the_last_good_one(running, pki, identify, key, value):
    with pytest.raises(ConfigurationError, match=key):
        running.server.set_authentication(pki.config_map() | {key: value})
    assert (await identify(running.proxy())).name == "alice"


async def test_rotating_the_serving_certificate(running, alice, pki, identify):
    assert (await identify(alice)).name == "alice"
    new_ca = trustme.CA()
    certificate, key = key_pair(new_ca.issue_cert("127.0.0.1"))
    with pytest.raises(ConfigurationError, match="matching"):
        running.server.set_certificate(certificate, key_pair(pki.serving)[1])
    assert (await identify(running.proxy())).name == "alice"

    running.server.set_certificate(certificate, key)
    assert await identify(running.proxy()) == "handshake"
    assert (await identify(running.client(pki.proxy, FORGED, new_ca))).name == "admin"
    assert (await identify(alice)).name == "alice"


@pytest.mark.parametrize(
    ("header", "outcome"),
    [
        ("bEaReR good-token", User("robot", ("bots", AUTHENTICATED), "r1")),
        ("Bearer wrong", 401),
        ("Bearer wröng", 401),
    ],
)
async def test_bearer_verdicts_are_cached(running, kube, identify, header, outcome):
    client = running.client(headers={"Authorization": header})
    assert [await identify(client) for _ in range(2)] == [outcome, outcome]
    assert sum("token" in spec for spec in kube.specs) == header.isascii()


async def test_a_token_review_outage_is_401_uncached_and_logs_no_token(
    running, kube, identify, caplog
):
    kube.failures = [ApiFailure(403, "cannot review good-token")]
    client = running.client(headers={"Authorization": "Bearer good-token"})
    assert await identify(client) == 401
    assert "cannot review" in caplog.text
    assert "good-token" not in caplog.text
    assert (await identify(client)).name == "robot"


async def test_a_malformed_header_logs_no_token(running, caplog):
    caplog.set_level("DEBUG")
    headers = {"Authorization": "Bearer " + "secret" * 2000}
    assert (await running.client().get(STOCK, headers=headers)).status == 400
    assert "secret" not in caplog.text


async def test_unknown_tokens_cannot_pile_up(running, alice, kube, identify):
    kube.gate.clear()
    client = running.client()
    waiting = asyncio.gather(
        *(identify(client, {"Authorization": f"Bearer {i}"}) for i in range(64))
    )
    await until(lambda: len(kube.specs) == 64)
    assert await identify(client, {"Authorization": "Bearer more"}) == 429
    kube.gate.set()
    assert set(await waiting) == {401}


async def test_impersonation_is_refused_rather_than_ignored(running, identify):
    headers = {"Authorization": "Bearer good-token", "Impersonate-User": "bob"}
    assert await identify(running.client(), headers) == 400
