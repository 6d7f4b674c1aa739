"""Files as people save them."""

import io
import json

import pytest
import yaml

from tests.cli.plugin.standin import JOBS, OURS, denied, status
from visibility.model.vocabulary import NOT_A_JOB

PREVIEWS = f"{OURS}/namespaces/vision/queuepreviews"
QUEUE = {"kueue.x-k8s.io/queue-name": "main"}
TEXT = """\
# größe
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {kueue.x-k8s.io/queue-name: main}
spec:
  template:
    spec:
      containers:
        - name: main
          args: [2026-01-01, 1:30, =]
          resources:
            requests: {cpu: 0.5}
"""
CONTAINER = {"name": "main", "args": ["2026-01-01", "1:30", "="]}
SPEC = {
    "template": {"spec": {"containers": [CONTAINER | {"resources": {"requests": {"cpu": 0.5}}}]}}
}
JOB = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train", "labels": QUEUE}}
JOB["spec"] = SPEC
SETTINGS = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\n"


@pytest.fixture
def cluster(cluster):
    cluster.routes[JOBS] = lambda request: request.body
    cluster.routes[PREVIEWS] = lambda request: (
        {"status": {"wouldStart": True, "clusterQueueName": "research"}}
        if request.body["spec"]["job"].get("apiVersion") != "batch.volcano.sh/v1alpha1"
        else status(422, f"spec.job.apiVersion: {NOT_A_JOB}")
    )
    return cluster


@pytest.fixture
def preview(cluster, queue, tmp_path):
    def run(content, flags=""):
        file = tmp_path / "job.yaml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return queue(f"preview {flags} -f", file)

    return run


def sent(cluster):
    return [request.body["spec"]["job"] for request in cluster.asked(PREVIEWS)]


FORMS = {
    "plain": TEXT,
    "crlf and bom": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "utf-16": TEXT.encode("utf-16"),
    "json in utf-16": json.dumps(JOB).encode("utf-16"),
    "empty documents": f"---\n---\n{TEXT}---\n# end\n",
    "joined with other kinds": f"\ufeff{SETTINGS}---\n\ufeff{TEXT}",
    "json with tabs": json.dumps(JOB, indent="\t"),
    "json stream": json.dumps(yaml.safe_load(SETTINGS)) + json.dumps(JOB),
    "json array": json.dumps([JOB]),
    "list": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [JOB]}),
    "job list": json.dumps(
        {
            "apiVersion": "batch/v1",
            "kind": "JobList",
            "items": [{"metadata": JOB["metadata"], "spec": SPEC}],
        }
    ),
    "merge key": TEXT.replace("  name: train\n", "  <<: {name: other}\n  name: train\n"),
    "exported": json.dumps(
        JOB
        | {
            "metadata": JOB["metadata"] | {"uid": "u", "resourceVersion": "7"},
            "spec": SPEC | {"selector": {"matchLabels": {"controller-uid": "u"}}},
            "status": {"active": 1},
        }
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_the_same_job(cluster, preview, form):
    assert preview(FORMS[form])[:2] == (0, "train would start now in ClusterQueue research.\n")
    assert sent(cluster) == [JOB | {"metadata": JOB["metadata"] | {"namespace": "vision"}}]


@pytest.mark.parametrize(
    "content",
    [f"{TEXT}  parallelism: 2.0", json.dumps(JOB | {"spec": SPEC | {"parallelism": 2.0}})],
)
def test_a_whole_number_with_a_point_is_sent_as_an_integer(cluster, preview, content):
    preview(content)
    assert [repr(job["spec"]["parallelism"]) for job in sent(cluster)] == ["2"]


def test_standard_input_and_directories(cluster, queue, monkeypatch, tmp_path):
    (tmp_path / "jobs").mkdir()
    for name in ("b.yml", "a.yaml", "notes.txt"):
        (tmp_path / "jobs" / name).write_text(TEXT.replace("train", name[0]))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    result = queue("preview -o json -f - -f", tmp_path / "jobs")
    assert [i["metadata"]["name"] for i in json.loads(result.out)["items"]] == ["train", "a", "b"]


@pytest.mark.parametrize("label_is_on_the_job", [True, False])
def test_a_cron_job_stands_for_its_next_run(cluster, preview, label_is_on_the_job):
    labels = {"labels": QUEUE}
    template = {"metadata": labels if label_is_on_the_job else None, "spec": SPEC}
    cron_job = JOB | {"kind": "CronJob", "spec": {"jobTemplate": template}}
    result = preview(json.dumps(cron_job))
    assert result.out.startswith("cronjob/train would start")
    [job] = sent(cluster)
    assert (job["kind"], job["spec"], job["metadata"]["generateName"]) == ("Job", SPEC, "train-")
    assert ("labels" in job["metadata"]) == label_is_on_the_job
    assert ("belongs in spec.jobTemplate.metadata.labels" in result.err) != label_is_on_the_job


BOMB = "".join(f"x{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
UNUSABLE = {
    "no batch/v1 Job or CronJob": "",
    "only ConfigMap": SETTINGS,
    "only batch.volcano.sh/v1alpha1 Job": TEXT.replace("batch/v1", "batch.volcano.sh/v1alpha1"),
    "it has no kind": "hello",
    "document 2 is not a Kubernetes object": f"{TEXT}---\n3",
    "line 5: it is indented with a tab": TEXT.replace("  name: train", "\tname: train"),
    "line 5 has a no-break space": TEXT.replace("  name: train", "  \xa0name: train"),
    "line 5 has a left double quotation mark": TEXT.replace("train", "\u201ctrain\u201d"),
    "line 16: apiVersion is given twice": TEXT + TEXT,
    "it is a template": TEXT.replace("train", "{{ .Name }}-x"),
    "not valid JSON at line 1": json.dumps(JOB)[:-9],
    "not a text file": b"PK\x03\x04\x00\x00\x00\x09\xff",
    "line 5 has the byte 0xf6; save it as UTF-8": TEXT.replace("größe", "size")
    .replace("train", "größe")
    .encode("cp1252"),
    "line 1 has the byte 0x00": json.dumps(JOB).encode("utf-16-le"),
    "metadata must be a mapping": "kind: Job\nmetadata: [a]",
    "has no pod template": "kind: Job",
    "at most 3 MiB": f"{TEXT}x0: &a0 {'x' * 1000}\n{BOMB}",
    "nest": "a: " + "[" * 100_000,
    "line 1 is a Markdown fence": f"```yaml\n{TEXT}```",
    "line 1 is a comment that JSON": f"// mine\n{json.dumps(JOB, indent=2)}",
    'kind "job" must be spelled Job': TEXT.replace("Job", "job"),
    "Circular": f"{TEXT}x: &x [*x]",
    "inf is not a finite number": TEXT.replace("0.5", ".inf"),
    "could not determine a constructor": TEXT.replace("train", "!Ref train"),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_what_cannot_be_used_is_told_with_the_file_and_the_cause(cluster, preview, cause):
    result = preview(UNUSABLE[cause])
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert "job.yaml: " in result.err
    assert cause in result.err
    # Only the server knows whether a custom kind is queued.
    assert [each.path for each in cluster.requests] == [PREVIEWS] * ("volcano" in cause)


def test_the_namespace_of_the_file_must_agree_with_the_flag(preview):
    result = preview(TEXT.replace("  name: train", "  name: train\n  namespace: a"), "-n b")
    assert (result.code, "in namespace a, but --namespace is b" in result.err) == (1, True)


def test_the_check_of_the_job_is_a_dry_run(cluster, preview):
    preview(TEXT)
    assert [r.query for r in cluster.asked(JOBS)] == [
        {"dryRun": "All", "fieldValidation": "Strict"}
    ]


@pytest.mark.parametrize(
    ("answer", "flags", "code", "told"),
    [
        (status(400, "unknown field"), "", 1, "would refuse it: unknown field"),
        (status(403, "a policy says no"), "", 1, "would refuse it: a policy says no"),
        (status(400, "unknown field"), "--validate=warn", 0, "would refuse it: unknown field"),
        (status(400, "unknown field"), "--validate=false", 0, ""),
        (status(409, "already exists"), "", 0, ""),
        (denied("create", "jobs", "batch"), "", 0, "its fields were not checked"),
    ],
)
def test_a_job_that_the_cluster_would_refuse(cluster, preview, answer, flags, code, told):
    cluster.routes[JOBS] = answer
    result = preview(TEXT, flags)
    assert (result.code, bool(result.out), bool(result.err)) == (code, not code, bool(told))
    assert told in result.err
