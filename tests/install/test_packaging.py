"""The chart and the overlays render what `visibility install` applies."""

from importlib.metadata import version

import pytest
import yaml

from tests.install.tools import HELM_VERSIONS, IMAGE, helm_template, kustomize, only, overlay
from visibility.install.manifests import deploy_directory, render
from visibility.install.target import Image
from visibility.model.names import APP, Mode
from visibility.model.settings import parse_settings

KEEP_FOR_HELM = {"helm.sh/resource-policy": "keep"}
KEEP_FOR_ARGO = {"argocd.argoproj.io/sync-options": "Prune=false,Delete=false"}
KEEP_FOR_FLUX = {"kustomize.toolkit.fluxcd.io/prune": "disabled"}


def by_name(objects, crd_annotations=None):
    found = {}
    for each in objects:
        if each["kind"] == "CustomResourceDefinition":
            assert each["metadata"].pop("annotations", None) == crd_annotations
        found[each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]] = each
    assert len(found) == len(objects)
    return found


def pod(workload):
    return workload["spec"]["template"]["spec"]


@pytest.mark.parametrize("cert_manager", [False, True])
@pytest.mark.parametrize("mode", list(Mode))
def test_all_three_render_the_same_objects(mode, cert_manager, tmp_path):
    ours = by_name([each.body for each in render(mode, Image(IMAGE), cert_manager=cert_manager)])
    assert (("Certificate", APP, APP) in ours) == cert_manager

    folders = [mode.value, *["cert-manager"] * cert_manager]
    assert by_name(kustomize(overlay(tmp_path, *folders)), KEEP_FOR_ARGO | KEEP_FOR_FLUX) == ours

    # Helm needs the namespace before it can install anything.
    del ours["Namespace", None, APP]
    values = {"mode": mode.value, "certManager": {"enabled": cert_manager}}
    for helm in HELM_VERSIONS:
        chart = helm_template(values, "--no-hooks", version=helm)
        assert by_name(chart, KEEP_FOR_ARGO | KEEP_FOR_HELM) == ours


def test_the_chart_offers_the_monitoring_overlay():
    plain = by_name(helm_template({}), KEEP_FOR_ARGO | KEEP_FOR_HELM)
    added = by_name(kustomize(deploy_directory() / "monitoring"))
    chart = helm_template({"monitoring": {"enabled": True}})
    assert by_name(chart, KEEP_FOR_ARGO | KEEP_FOR_HELM) == plain | added

    account = {"namespace": "monitoring", "name": "prometheus"}
    options = {"enabled": True, "labels": {"release": "stack"}, "serviceAccount": account}
    chart = helm_template({"monitoring": options})
    for kind in ("ServiceMonitor", "PrometheusRule"):
        assert only(chart, kind)["metadata"]["labels"]["release"] == "stack"
    binding = only(chart, "ClusterRoleBinding", "queue-visibility-metrics-reader")
    assert binding["subjects"] == [{"kind": "ServiceAccount", **account}]
    (rule,) = only(chart, "ClusterRole", binding["roleRef"]["name"])["rules"]
    assert rule == {"nonResourceURLs": ["/metrics"], "verbs": ["get"]}


@pytest.mark.parametrize("mode", list(Mode))
def test_the_server_is_hardened(mode):
    objects = [each.body for each in render(mode, Image(IMAGE))]
    deployment, budget = only(objects, "Deployment"), only(objects, "PodDisruptionBudget")
    (server,) = pod(deployment)["containers"]
    assert (deployment["spec"]["replicas"], budget["spec"]["maxUnavailable"]) == (2, 1)
    assert budget["spec"]["selector"] == deployment["spec"]["selector"]
    assert {"startupProbe", "livenessProbe", "readinessProbe"} <= server.keys()
    assert server["resources"]["requests"].keys() == {"cpu", "memory"}
    assert server["securityContext"]["readOnlyRootFilesystem"] is True
    dockerfile = (deploy_directory() / "Dockerfile").read_text()
    assert "\nENV HOME=/ " in dockerfile


def test_the_chart_has_the_version_of_the_package():
    chart = yaml.safe_load((deploy_directory() / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version(APP)


def test_values_reach_the_server_and_the_hook():
    placed = {
        "imagePullSecrets": [{"name": "registry"}],
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "priorityClassName": "important",
    }
    spread = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{}]}}
    annotations = {"note": "a: b\n---\n{{ fail }}"}
    objects = helm_template(
        {
            **placed,
            "affinity": spread,
            "nodeSelector": {"pool": "007"},
            "resources": {"limits": {"memory": "2Gi"}, "requests": {"cpu": 1}},
            "replicas": 3,
            "podAnnotations": annotations,
            "uninstall": {"waitingJobs": "release"},
        }
    )
    deployment, hook = only(objects, "Deployment"), only(objects, "Job")
    for workload in (deployment, hook):
        assert placed.items() <= pod(workload).items()
        assert pod(workload)["nodeSelector"] == {"kubernetes.io/os": "linux", "pool": "007"}
        assert pod(workload)["containers"][0]["resources"] == {
            "limits": {"memory": "2Gi"},
            "requests": {"cpu": 1, "memory": "256Mi"},
        }
        assert workload["spec"]["template"]["metadata"]["annotations"] == annotations
    assert deployment["spec"]["replicas"] == 3
    assert (pod(deployment)["affinity"], pod(hook)["affinity"]) == (spread, {})
    assert pod(hook)["containers"][0]["args"][-1] == "--release-jobs"
    selector = only(objects, "Service")["spec"]["selector"]
    assert not selector.items() <= hook["spec"]["template"]["metadata"]["labels"].items()


def test_settings_keep_their_types():
    strategy = {"backoffMaxSeconds": 10_000_000}
    settings = {"waitForPodsReady": {"blockAdmission": True, "requeuingStrategy": strategy}}
    text = only(helm_template({"settings": settings}), "ConfigMap")["data"]["config.yaml"]
    assert parse_settings(text) == parse_settings(yaml.safe_dump(settings))


def test_an_issuer_of_your_own_replaces_ours():
    issuer = {"kind": "ClusterIssuer", "name": "company"}
    objects = helm_template({"certManager": {"enabled": True, "issuerRef": issuer}})
    assert only(objects, "Certificate")["spec"]["issuerRef"] == issuer
    assert "Issuer" not in {each["kind"] for each in objects}


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--set image=", "no image is published"),
        ("--set mode=watch", "'admit', 'observe'"),
        ("--set replica=3", "replica"),
        ("--set replicas=0", "replicas"),
        ("--set certManager.issuerRef.kind=Issuer", "name"),
        ("--set uninstall.waitingJobs=drop", "waitingJobs"),
        ("--namespace other", "--namespace queue-visibility"),
    ],
)
def test_bad_values_are_named(flags, complaint):
    with pytest.raises(ValueError, match=complaint):
        helm_template({}, *flags.split())
