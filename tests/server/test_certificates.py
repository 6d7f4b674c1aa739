import asyncio
import copy
import itertools
import random
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import Criticality, ExtensionPolicy, PolicyBuilder, Store

from tests.install.certificates import authority, provided_secret
from visibility.install.kinds import REGISTRATIONS
from visibility.install.manifests import endpoints, render
from visibility.install.state import SERVICE_PATH
from visibility.install.target import External
from visibility.kube.errors import ApiError
from visibility.model.kinds import API_SERVICE, SECRET
from visibility.model.names import NAMESPACE, Mode
from visibility.server.certificates import SETTLE, CertificateRotator
from visibility.server.pki import LIFETIME, OVERLAP, RENEW_BEFORE, Identity, parse_bundle

SERVICE_NAME = "queue-visibility.queue-visibility.svc"
SECRET_PATH = SECRET.path(NAMESPACE, "certificate")
PROVIDED_PATH = SECRET.path(NAMESPACE, "provided-certificate")
MOMENT = timedelta(seconds=1)
# Like kube-apiserver, it does not hold a private CA's certificates to the web's profile.
POLICY = PolicyBuilder().extension_policies(
    ca_policy=ExtensionPolicy.webpki_defaults_ca(),
    ee_policy=ExtensionPolicy.permit_all().require_present(
        x509.SubjectAlternativeName, Criticality.AGNOSTIC, None
    ),
)


class Cluster:
    """A store with resourceVersions that interleaves its callers at random.

    After every write and every hand-over, it checks that each replica's certificate verifies
    against each published bundle.
    """

    def __init__(self, seed=0):
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.served = {}
        self.objects = {}
        self._intermediates = []
        self._random = random.Random(seed)
        self._versions = itertools.count()
        manifests = render(Mode.ADMIT, External("gateway.example", 8082))
        self.registrations = {m.path: m.kind for m in manifests if m.kind in REGISTRATIONS}
        for manifest in manifests:
            if manifest.path in (*self.registrations, SERVICE_PATH):
                self._write(manifest.path, manifest.body)

    def replica(self, name):
        def on_certificate(certificate, key):
            self.served[name], *intermediates = x509.load_pem_x509_certificates(certificate)
            self._intermediates += intermediates
            self._check_trust()

        return CertificateRotator(self, Mode.ADMIT, on_certificate, clock=lambda: self.now)

    def bundles(self):
        return [
            parse_bundle(b64decode(endpoint.get("caBundle", "")))
            for path, kind in self.registrations.items()
            for endpoint in endpoints(kind, self.objects[path])
        ]

    async def find(self, path):
        await self._delay()
        found = copy.deepcopy(self.objects.get(path))
        await self._delay()
        return found

    get = find

    async def create(self, path, body):
        await self._delay()
        if (path := f"{path}/{body['metadata']['name']}") in self.objects:
            raise ApiError(409, "AlreadyExists", "exists")
        self._write(path, body)

    async def patch(self, path, body):
        await self._delay()
        stored = self.objects[path]
        if body["metadata"]["resourceVersion"] != stored["metadata"]["resourceVersion"]:
            raise ApiError(409, "Conflict", "changed")
        self._write(path, {**stored, **body, "metadata": stored["metadata"] | body["metadata"]})

    replace = patch

    def _write(self, path, body):
        self.objects[path] = copy.deepcopy(body)
        self.objects[path]["metadata"]["resourceVersion"] = str(next(self._versions))
        self._check_trust()

    def _check_trust(self):
        for certificate in self.served.values():
            for bundle in self.bundles():
                policy = POLICY.store(Store(bundle)).time(self.now)
                verifier = policy.build_server_verifier(x509.DNSName(SERVICE_NAME))
                verifier.verify(certificate, self._intermediates)

    async def _delay(self):
        for _ in range(self._random.choice((0, 0, 1, 3, 30))):
            await asyncio.sleep(0)


async def reconcile(replicas):
    await asyncio.gather(*(replica.reconcile() for replica in replicas))


def age(cluster):
    cluster.now += LIFETIME - RENEW_BEFORE + MOMENT


def delete_secret(cluster):
    del cluster.objects[SECRET_PATH]


def damage_secret(cluster):
    cluster.objects[SECRET_PATH]["data"]["tls.key"] = "AAAA"


def move_server(cluster):
    cluster.objects[SERVICE_PATH]["spec"]["externalName"] = "192.0.2.7"


def provide(cluster):
    root = authority()
    cluster.objects[PROVIDED_PATH] = provided_secret(root.create_child_ca(), root)


def withdraw(cluster):
    del cluster.objects[PROVIDED_PATH]


def damage_provided(cluster):
    cluster.objects[PROVIDED_PATH]["data"]["tls.key"] = "AAAA"


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("provided", "cause"),
    [
        *((False, cause) for cause in (age, delete_secret, damage_secret, move_server, provide)),
        *((True, cause) for cause in (provide, withdraw, damage_provided)),
    ],
)
async def test_racing_replicas_rotate_without_a_gap_in_trust(provided, cause, seed):
    cluster = Cluster(seed)
    if provided:
        provide(cluster)
    replicas = [cluster.replica(name) for name in "abc"]
    await reconcile(replicas)
    (first,) = set(cluster.served.values())

    cause(cluster)
    await reconcile(replicas)
    assert set(cluster.served.values()) == {first}
    assert [len(bundle) for bundle in cluster.bundles()] == [2] * 5

    cluster.now += SETTLE
    await reconcile([*replicas, cluster.replica("late")])
    (second,) = set(cluster.served.values())
    assert second != first

    cluster.now += OVERLAP
    await reconcile(replicas)
    assert [len(bundle) for bundle in cluster.bundles()] == [1] * 5


async def test_a_slow_replica_does_not_publish_an_old_bundle_over_a_new_one():
    cluster = Cluster()
    await cluster.replica("first").reconcile()
    path = next(path for path, kind in cluster.registrations.items() if kind == API_SERVICE)
    cluster.served.clear()
    del cluster.objects[path]["spec"]["caBundle"]
    patch = cluster.patch

    async def overtaken(path, body):
        cluster.patch = patch
        age(cluster)
        await cluster.replica("fast").reconcile()
        await patch(path, body)

    cluster.patch = overtaken
    await cluster.replica("slow").reconcile()
    assert cluster.served["slow"] == cluster.served["fast"]


async def test_a_provided_certificate_is_served_and_its_key_is_not_copied():
    cluster = Cluster()
    provide(cluster)
    given = copy.deepcopy(cluster.objects[PROVIDED_PATH])
    await cluster.replica("a").reconcile()
    assert cluster.served["a"] == parse_bundle(b64decode(given["data"]["tls.crt"]))[0]
    assert cluster.objects[PROVIDED_PATH] == given
    assert cluster.objects[SECRET_PATH]["data"] == given["data"] | {"tls.key": ""}


async def test_frequent_renewals_do_not_keep_an_earlier_authority_trusted():
    cluster, root = Cluster(), authority()
    replica = cluster.replica("a")
    await replica.reconcile()
    for _ in range(4):
        cluster.objects[PROVIDED_PATH] = provided_secret(root, root)
        await replica.reconcile()
        cluster.now += OVERLAP / 2
        await replica.reconcile()
    assert cluster.bundles() == [parse_bundle(root.cert_pem.bytes())] * 5


@pytest.mark.parametrize("provided", [False, True])
async def test_a_restart_writes_nothing(provided):
    cluster = Cluster()
    if provided:
        provide(cluster)
    await cluster.replica("a").reconcile()
    before = copy.deepcopy(cluster.objects)
    await cluster.replica("b").reconcile()
    assert cluster.objects == before


async def test_an_api_service_that_kueue_took_over_is_left_alone():
    cluster = Cluster()
    path = API_SERVICE.path(name="v1beta2.visibility.kueue.x-k8s.io")
    cluster.objects[path]["metadata"]["labels"] = {"app.kubernetes.io/name": "kueue"}
    del cluster.registrations[path]
    await cluster.replica("a").reconcile()
    assert "caBundle" not in cluster.objects[path]["spec"]


def test_names_and_addresses_are_covered():
    identity = Identity.issue([SERVICE_NAME, "192.0.2.7"], datetime.now(UTC))
    names = identity.certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    assert names.value.get_values_for_type(x509.DNSName) == [SERVICE_NAME]
    assert list(map(str, names.value.get_values_for_type(x509.IPAddress))) == ["192.0.2.7"]


def test_parts_that_do_not_belong_together_are_refused():
    one, other = (Identity.issue([SERVICE_NAME], datetime.now(UTC)) for _ in range(2))
    assert Identity.parse(one.certificate_pem, one.key_pem, one.bundle_pem) == one
    assert Identity.parse(one.certificate_pem, other.key_pem, one.bundle_pem) is None
    assert Identity.parse(one.certificate_pem, one.key_pem, other.bundle_pem) is None
    assert Identity.parse(one.certificate_pem, one.key_pem, b"") is None
