"""`visibility convert`."""

import json
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from visibility.cli.admin import app
from visibility.errors import VisibilityError
from visibility.model.settings import parse_settings

CASE = Path(__file__).parents[1] / "cases/v1beta1-queues.yaml"
QUEUE = """\
# For the größere lab.
apiVersion: kueue.x-k8s.io/v1beta1  # old
kind: ClusterQueue
metadata: {name: "lab"}
spec:
  cohort: lab  # shared with physics
  # Both must pass.
  admissionChecks:
    - budget
  flavorFungibility:
    whenCanBorrow: Borrow
    whenCanPreempt: Preempt
  resourceGroups:
    - coveredResources: [cpu]
"""
CONVERTED = """\
# For the größere lab.
apiVersion: kueue.x-k8s.io/v1beta2  # old
kind: ClusterQueue
metadata: {name: "lab"}
spec:
  cohortName: lab # shared with physics
  # Both must pass.
  admissionChecksStrategy:
    admissionChecks:
      - name: budget
  flavorFungibility:
    whenCanBorrow: MayStopSearch
    whenCanPreempt: MayStopSearch
  resourceGroups:
    - coveredResources: [cpu]
"""
CONFIGURATION = "apiVersion: config.kueue.x-k8s.io/v1beta1\nkind: Configuration\n"


def convert(content):
    given = content.encode() if isinstance(content, str) else content
    return CliRunner().invoke(app, ["convert", "-f", "-"], input=given, catch_exceptions=False)


def test_comments_order_and_quotes_stay_and_a_second_run_changes_nothing():
    assert (convert(QUEUE).stdout, convert(QUEUE).stderr) == (CONVERTED, "")
    assert convert(CONVERTED).stdout == CONVERTED


def test_other_documents_pass_through_to_the_byte():
    other = "kind:   Secret   # kueue.x-k8s.io/v1beta1\nstringData: {a: yes,\n   b: 0755}\n"
    assert (
        convert(f"{other}--- # next\n{QUEUE}---\n{other}").stdout
        == f"{other}--- # next\n{CONVERTED}---\n{other}"
    )


@pytest.mark.parametrize(
    "form",
    [
        "\ufeff" + QUEUE.replace("\n", "\r\n"),
        QUEUE.encode("utf-16"),
        QUEUE.rstrip(),
        json.dumps(yaml.safe_load(QUEUE), indent="\t"),
    ],
    ids=["crlf and bom", "utf-16", "no last newline", "json"],
)
def test_every_form_gives_the_same_object(form):
    assert yaml.safe_load(convert(form).stdout) == yaml.safe_load(CONVERTED)


def test_the_items_of_a_list_are_converted_and_files_are_joined():
    listed = yaml.safe_dump({"kind": "List", "items": [yaml.safe_load(QUEUE)]})
    assert yaml.safe_load(convert(listed).stdout)["items"] == [yaml.safe_load(CONVERTED)]
    twice = CliRunner().invoke(app, ["convert", "-f", str(CASE), "-f", str(CASE)]).stdout
    assert (len(list(yaml.safe_load_all(twice))), "/v1beta1" in twice) == (8, False)


def old(kind, spec):
    head = f"apiVersion: kueue.x-k8s.io/v1beta1\nkind: {kind}\nmetadata: {{name: it}}\n"
    return f"{head}spec:\n  {spec}\n"


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (
            old("AdmissionCheck", "retryDelayMinutes: 5  # why"),
            "retryDelayMinutes has no equivalent",
        ),
        (old("Workload", "priorityClassName: high  # why"), "for want of a priorityClassSource"),
        (old("ProvisioningRequestConfig", "a: 1  # why"), "admit mode does not"),
        (old("Unheard", "a: 1  # why"), "no conversion of a kueue.x-k8s.io/v1beta1 Unheard"),
        (
            CONFIGURATION + "integrations:\n  podOptions: {podSelector: {}}  # why",
            "podOptions has no",
        ),
        (
            CONFIGURATION + "queueVisibility:\n  # why\n  updateIntervalSeconds: 5",
            "queueVisibility is left",
        ),
    ],
)
def test_what_has_no_equivalent_is_reported_and_its_comment_is_kept(text, told):
    result = convert(text)
    assert told in result.stderr
    assert (result.exit_code, "# why" in result.stdout) == (0, True)


def test_a_workloads_priority_class_becomes_a_reference():
    source = "priorityClassSource: kueue.x-k8s.io/workloadpriorityclass"
    spec = yaml.safe_load(convert(old("Workload", f"priorityClassName: high\n  {source}")).stdout)[
        "spec"
    ]
    reference = {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "high"}
    assert spec == {"priorityClassRef": reference}


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "waitForPodsReady: {enable: yes}",
        "waitForPodsReady: {enable: true, timeout: 1m, blockAdmission: false}",
        "waitForPodsReady: {enable: false, timeout: 1m}\nfeatureGates: {PartialAdmission: true}",
        "fairSharing: {enable: true}",
        "fairSharing: {preemptionStrategies: [LessThanInitialShare]}",
    ],
)
@pytest.mark.parametrize(
    "holder", [(), ("data", "config.yaml"), ("managerConfig", "controllerManagerConfigYaml")]
)
def test_a_configuration_means_the_same_afterwards(settings, holder):
    text = given = CONFIGURATION + settings
    if holder:
        given = yaml.safe_dump({holder[0]: {holder[1]: text}})
    converted = convert(given).stdout
    if holder:
        converted = yaml.safe_load(converted)[holder[0]][holder[1]]
    assert "v1beta2" in converted and "enable:" not in converted
    assert parse_settings(converted)[0] == parse_settings(text)[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            old("ClusterQueue", "cohort: a\n  cohortName: b"),
            "ClusterQueue it: it has both cohort and",
        ),
        (old("ClusterQueue", "admissionChecks: a"), "admissionChecks must be a list"),
        (old("ClusterQueue", "- a"), "spec must be a mapping"),
        (old("ClusterQueue", "<<: {cohort: a}"), "comes from a YAML merge"),
        (QUEUE + QUEUE, "is a --- missing"),
        (QUEUE.replace('"lab"', "{{ .Values.name }}"), "not valid YAML"),
        (QUEUE.encode("latin-1"), "save it as UTF-8"),
        ("hello", "plain text"),
    ],
)
def test_what_cannot_be_converted_is_an_error_that_names_the_cause(text, cause):
    with pytest.raises(VisibilityError, match=cause):
        convert(text)
