"""The webhook under a kube-apiserver that calls it often at once, with an unknown certificate."""

import asyncio
import re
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
    team, created, reads = Team(own, 0), Counter(), Counter()
    jobs = (team.job_document(f"job-{number}") for number in range(JOBS))
    before = webhook_answers(own)
    connector = aiohttp.TCPConnector(ssl=client_tls(own.sandbox.kubeconfig), limit=0)

    async def create():
        for job in jobs:
            async with session.post(kinds.JOB.path(team.name), json=job) as answer:
                stored = await answer.json()
            created[stored.get("message") or stored["spec"]["suspend"]] += 1

    async with aiohttp.ClientSession(own.sandbox.url, connector=connector) as session:
        burst = asyncio.gather(*(create() for _ in range(AT_ONCE)))
        while not burst.done():
            path = f"{KUEUE_API}/{team.local_path}/pendingworkloads?limit=1"
            async with session.get(path) as answer:
                reads[answer.ok or await answer.text()] += 1
            await asyncio.wait([burst], timeout=0.1)
        await burst

    answers = webhook_answers(own) - before
    # 499 is a caller that gave up. That depends on the machine's speed, and is no refusal of ours.
    late = [each for each in created if re.search("(?i)deadline|timeout:", str(each))]
    assert set(answers) - {"499"} == {"200"}, answers
    assert set(created) - set(late) == {True}, created
    assert answers["200"] >= 2 * created[True]
    assert set(reads) == {True}, reads
