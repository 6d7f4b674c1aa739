"""Rules of managed platforms, none of which runs here, imitated on what we render."""

import pytest

from tests.install.tools import HELM_VERSIONS, IMAGE, helm_template, kustomize, only, overlay
from visibility.install.manifests import deploy_directory, render
from visibility.install.target import Image
from visibility.model.names import KUEUE_VISIBILITY_GROUP, Mode

FLOW_CONTROL = ("PriorityLevelConfiguration", "FlowSchema")
OURS = "policy.queue-visibility.dev/v1/ConcurrencyLimit"


def installed(mode=Mode.ADMIT, image=None, **options):
    return [each.body for each in render(mode, image or Image(IMAGE), **options)]


def flow_control(objects):
    return [each for each in objects if each["kind"] in FLOW_CONTROL]


@pytest.mark.parametrize("mode", list(Mode))
def test_gke_gets_the_priority_level_before_any_flow_schema(mode, tmp_path):
    charts = [helm_template({"mode": mode.value}, version=each) for each in HELM_VERSIONS]
    for objects in (installed(mode), kustomize(overlay(tmp_path, mode.value)), *charts):
        level, *schemas = flow_control(objects)
        assert [level["kind"], *{each["kind"] for each in schemas}] == list(FLOW_CONTROL)
        assert level["metadata"]["annotations"] == {"argocd.argoproj.io/sync-wave": "-1"}
        assert (KUEUE_VISIBILITY_GROUP in str(schemas)) == (mode is Mode.ADMIT)


def test_flow_control_can_be_left_out():
    assert flow_control(installed(flow_control=False)) == []
    assert flow_control(helm_template({"flowControl": {"enabled": False}})) == []


def test_openshift_may_choose_the_user_and_gets_no_token_file():
    chart = helm_template({"monitoring": {"enabled": True}})
    assert not any(word in str(chart) for word in ("runAsUser", "runAsGroup", "bearerTokenFile"))
    (endpoint,) = only(chart, "ServiceMonitor")["spec"]["endpoints"]
    secret = only(chart, "Secret", endpoint["authorization"]["credentials"]["name"])
    account = secret["metadata"]["annotations"]["kubernetes.io/service-account.name"]
    binding = only(
        chart, "ClusterRoleBinding", only(chart, "ServiceAccount", account)["metadata"]["name"]
    )
    assert binding["subjects"][0]["name"] == account
    assert binding["roleRef"]["name"] == "queue-visibility-metrics-reader"
    assert "\nUSER 65532:" in (deploy_directory() / "Dockerfile").read_text()


def test_the_port_and_the_hosts_network_are_the_same_with_helm():
    deployment = only(installed(image=Image(IMAGE, 10260, host_network=True)), "Deployment")
    chart = helm_template({"port": 10260, "hostNetwork": True})
    assert only(chart, "Deployment") == deployment
    pod = deployment["spec"]["template"]["spec"]
    assert pod["hostNetwork"] is True
    assert "--port=10260" in pod["containers"][0]["args"]
    assert "8082" not in str(chart)
    assert "hostNetwork" not in only(chart, "Job")["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("served", "is_kueue"),
    [
        (["kueue.x-k8s.io/v1beta1/Workload"], True),
        (["kueue.x-k8s.io/v1beta2/Workload"], True),
        (["kueue.x-k8s.io/v1beta2/Workload", OURS], False),
        (
            ["kueue.x-k8s.io/v1beta2/Workload", OURS, "kueue.x-k8s.io/v1beta2/MultiKueueCluster"],
            True,
        ),
    ],
)
def test_argo_cd_does_not_render_admit_mode_over_kueue(served, is_kueue):
    flags = [f"--api-versions={each}" for each in served]
    assert only(helm_template({"mode": "observe"}, *flags), "Deployment")
    if is_kueue:
        with pytest.raises(ValueError, match="the same quota twice"):
            helm_template({}, *flags)
    else:
        assert only(helm_template({}, *flags), "Deployment")
