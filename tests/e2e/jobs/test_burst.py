"""The webhook under a kube-apiserver that calls it often at once, with an unknown certificate."""

import asyncio
import ssl
from collections import Counter

import aiohttp
import pytest
import trustme
import yaml

from tests.support.cluster import Api, client_tls
from tests.support.depth import THOROUGH
from tests.support.exposition import Exposition
from tests.support.product import KUEUE_API, Product
from tests.support.team import Team
from visibility.model import kinds, names
from visibility.sandbox import Sandbox

JOBS, AT_ONCE = 2000 if THOROUGH else 900, 300
# What kube-apiserver says when its own 34 s for a write, with all its webhooks, are over.
OUT_OF_TIME = "Timeout: request did not complete within"
# The right answer once a starved kube-apiserver has not shown our cache to be whole for 30 s.
STALE = "the server has not caught up with the cluster yet"


def presenting_a_certificate(directory):
    """The flag that makes kube-apiserver show webhooks a certificate whose CA nobody knows."""
    pem, users, plugins = (directory / name for name in ("client.pem", "users", "plugins"))
    trustme.CA().issue_cert("stranger.invalid").private_key_and_cert_chain_pem.write_to_path(pem)
    user = {"name": "*", "user": {"client-certificate": str(pem), "client-key": str(pem)}}
    users.write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "Config", "users": [user]}))
    version = {"apiVersion": "apiserver.config.k8s.io/v1"}
    webhooks = version | {"kind": "WebhookAdmissionConfiguration", "kubeConfigFile": str(users)}
    entries = [
        {"name": f"{which}AdmissionWebhook", "configuration": webhooks}
        for which in ("Mutating", "Validating")
    ]
    document = version | {"kind": "AdmissionConfiguration", "plugins": entries}
    plugins.write_text(yaml.safe_dump(document))
    return f"--admission-control-config-file={plugins}"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    flags = [presenting_a_certificate(tmp_path_factory.mktemp("admission"))]
    sandbox = Sandbox(scheduler=False, kubelet=False, apiserver_flags=flags)
    with sandbox, Product(sandbox) as product:
        # The longest that Kubernetes allows, so that a busy machine fails no test.
        for kind in (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS):
            shipped = product.api.get(kind.path(name=names.APP))["webhooks"][0]
            patient = {"webhooks": [shipped | {"timeoutSeconds": 30}]}
            product.api.patch(kind.path(name=names.APP), patient)
        yield product


def webhook_answers(product):
    """By status code. kube-apiserver retries a 429, so that its users may not see it."""
    tls = client_tls(product.sandbox.kubeconfig)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    with Api(f"https://127.0.0.1:{product.port}", tls) as server:
        metrics = Exposition(server.request("GET", "/metrics").text)
    answers = Counter()
    for path in (names.MUTATE_JOBS_PATH, names.VALIDATE_JOBS_PATH):
        answers.update(metrics.by("code", "queue_visibility_requests_total", endpoint=path))
    return answers


def test_a_client_certificate_of_an_unknown_ca_does_not_break_the_webhook(own):
    assert Team(own, 0).submit("job")["spec"]["suspend"] is True


async def test_a_burst_of_jobs_is_not_refused_and_reads_go_on(own):
    """Each create takes as long as all that are in flight together cost the machine.

    On a starved one that is more than kube-apiserver allows, and it hangs up on the webhook. Only
    those creates are sent again, a few at a time.
    """
    team, late, refused, reads = Team(own, 0), [], Counter(), Counter()
    path = kinds.JOB.path(team.name)
    before = webhook_answers(own)
    connector = aiohttp.TCPConnector(ssl=client_tls(own.sandbox.kubeconfig), limit=0)

    async def create(jobs, again):
        for job in jobs:
            async with session.post(path, json=job) as answer:
                message = (await answer.json()).get("message", "")
            if message.startswith(OUT_OF_TIME) and not again:
                late.append(job)
            elif not (answer.ok or (again and answer.status == 409)):
                refused[message] += 1

    def create_all(jobs, at_once, again=False):
        jobs = iter(jobs)
        return asyncio.gather(*(create(jobs, again) for _ in range(at_once)))

    async with aiohttp.ClientSession(own.sandbox.url, connector=connector) as session:
        burst = create_all((team.job_document(f"job-{n}") for n in range(JOBS)), AT_ONCE)
        while not burst.done():
            pending = f"{KUEUE_API}/{team.local_path}/pendingworkloads?limit=1"
            async with session.get(pending) as answer:
                reads[answer.ok or await answer.text()] += 1
            await asyncio.wait([burst], timeout=0.1)
        await burst
        await create_all(late, 10, again=True)

    created = Counter(job["spec"]["suspend"] for job in own.api.get(path)["items"])
    assert not refused
    assert created == {True: JOBS}
    answers = webhook_answers(own) - before
    assert answers.pop("200") >= 2 * JOBS
    # We learn of that deadline as a hang-up, or as what is left of it in a call's `timeout`.
    assert set(answers) <= ({"499", "504"} if late else set()), answers
    assert reads.pop(True)
    # A machine that slow misses the aggregator's 5 s for its probe too.
    assert late or all(STALE in refusal for refusal in reads), reads
