import pytest

from visibility.install.handover import ADMIT_ROLE
from visibility.install.kinds import CLUSTER_ROLE, DEPLOYMENT, REGISTRATIONS, SERVICE
from visibility.install.manifests import (
    MODE_ANNOTATION,
    deploy_directory,
    endpoints,
    is_ours,
    load,
    load_all,
    render,
)
from visibility.install.target import External, Image
from visibility.model import names
from visibility.model.kinds import API_SERVICE, CRD, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS
from visibility.model.names import Mode


def of_kind(manifests, kind):
    return [manifest.body for manifest in manifests if manifest.kind == kind]


def grants(mode, role):
    return {
        (verb, group, resource)
        for body in of_kind(load(mode), CLUSTER_ROLE)
        if body["metadata"]["name"].startswith(role)
        for rule in body["rules"]
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }


def writes(granted):
    return {grant for grant in granted if grant[0] not in ("get", "list", "watch")}


def test_every_object_is_recognised_as_ours():
    assert [str(each) for each in load_all() if not is_ours(each.body)] == []


def test_nothing_skips_tls_verification():
    texts = [file.read_text() for file in deploy_directory().rglob("*.yaml")]
    assert texts
    assert not any("insecureSkipTLSVerify" in text for text in texts)


@pytest.mark.parametrize("mode", list(Mode))
def test_an_image_runs_in_the_mode_and_is_registered_last(mode):
    manifests = render(mode, Image("visibility:2"))
    (deployment,), (service,) = of_kind(manifests, DEPLOYMENT), of_kind(manifests, SERVICE)
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert container["image"] == "visibility:2"
    assert [word for word in container["args"] if "--mode" in word] == [f"--mode={mode}"]
    assert service["metadata"]["annotations"][MODE_ANNOTATION] == mode
    kinds = [manifest.kind for manifest in manifests]
    assert not set(kinds[: kinds.index(DEPLOYMENT)]) & set(REGISTRATIONS)


def test_an_external_server_is_dialled_on_its_own_port():
    manifests = render(Mode.ADMIT, External("gateway.example", 9443))
    assert of_kind(manifests, DEPLOYMENT) == []
    assert of_kind(manifests, SERVICE)[0]["spec"]["externalName"] == "gateway.example"
    registrations = [each for each in manifests if each.kind in REGISTRATIONS]
    ports = [
        e["service"]["port"] for each in registrations for e in endpoints(each.kind, each.body)
    ]
    assert ports == [9443] * 5


def test_the_webhooks_match_the_code():
    for kind, path in (
        (MUTATING_WEBHOOKS, names.MUTATE_JOBS_PATH),
        (VALIDATING_WEBHOOKS, names.VALIDATE_JOBS_PATH),
    ):
        (webhook,) = of_kind(load(Mode.ADMIT), kind)[0]["webhooks"]
        assert webhook["clientConfig"]["service"]["path"] == path
        assert webhook["objectSelector"]["matchExpressions"][0]["key"] == names.QUEUE_LABEL
        excluded = webhook["namespaceSelector"]["matchExpressions"][0]["values"]
        assert set(excluded) == names.UNMANAGED_NAMESPACES


def test_observe_mode_takes_nothing_of_kueues():
    manifests = load(Mode.OBSERVE)
    assert not {each.kind for each in manifests} & {CRD, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS}
    assert [body["spec"]["group"] for body in of_kind(manifests, API_SERVICE)] == [names.GROUP]
    assert writes(grants(Mode.OBSERVE, "queue-visibility-server")) == {
        ("patch", "apiregistration.k8s.io", "apiservices")
    }


def test_one_role_marks_admit_mode():
    assert grants(Mode.ADMIT, ADMIT_ROLE)
    assert not grants(Mode.OBSERVE, ADMIT_ROLE)


@pytest.mark.parametrize("role", ["queue-visibility-user", "queue-visibility-admin"])
def test_observe_roles_are_the_admit_roles_without_their_writes(role):
    # Limits exist in admit mode only.
    admit = {grant for grant in grants(Mode.ADMIT, role) if "concurrencylimits" not in grant[2]}
    questions = {("create", names.GROUP, "queuepreviews")}
    if role == "queue-visibility-admin":
        questions.add(("create", names.GROUP, "queuewhatifs"))
    assert grants(Mode.OBSERVE, role) == (admit - writes(admit)) | questions
    assert questions <= admit
