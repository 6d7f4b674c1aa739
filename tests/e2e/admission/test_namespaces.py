"""Queueing enforced only where the admin wants it."""

from tests.support import objects
from tests.support.cluster import consistently, eventually
from tests.support.product import OUR_API
from visibility.install.manifests import deploy_directory
from visibility.model import kinds, names

OPT_IN = "managedJobsNamespaceSelector: {matchLabels: {queued: 'yes'}}"


def label(team, **labels):
    team.api.patch(kinds.NAMESPACE.path(name=team.name), {"metadata": {"labels": labels}})


def is_held(team, **fields):
    """Whether the webhook would suspend a new Job."""
    document = team.job_document("probe", **fields)
    return team.api.create(kinds.JOB.path(team.name), document, dryRun="All")["spec"]["suspend"]


def test_the_example_sends_jobs_to_a_queue_in_one_namespace_and_refuses_them_in_another(product):
    example, api = deploy_directory() / "examples" / "namespace-queueing.yaml", product.api
    product.kubectl("apply", "-f", example)

    def create(namespace, queue):
        document = objects.job("job", queue=queue, namespace=namespace)
        return api.request("POST", kinds.JOB.path(namespace), document, params={"dryRun": "All"})

    def queue_of(answer):
        job = answer.json()
        return job["metadata"]["labels"].get(names.QUEUE_LABEL), job["spec"]["suspend"]

    eventually(lambda: queue_of(create("sent-to-queue", None)), ("main", True))
    assert queue_of(create("sent-to-queue", "other")) == ("other", True)
    refused = eventually(
        lambda: (answer := create("must-name-queue", None)).status == 403 and answer
    )
    assert f"Add the label {names.QUEUE_LABEL}: NAME" in refused.text
    assert queue_of(create("must-name-queue", "main")) == ("main", True)
    product.kubectl("delete", "-f", example, "--wait=false")


def test_taking_the_default_queue_away_releases_only_the_jobs_that_it_held(team):
    label(team, **{names.DEFAULT_QUEUE_LABEL: "lq"})
    eventually(lambda: is_held(team, queue=None))
    team.submit("runs", queue=None)
    team.submit("sent", queue=None)
    team.submit("chose")
    eventually(team.pending, ["sent", "chose"])

    label(team, **{names.DEFAULT_QUEUE_LABEL: None})
    eventually(lambda: (team.running(), team.pending()), (["runs", "sent"], ["chose"]))
    assert team.admitted() == ["runs"]


def test_a_local_queue_named_default_takes_even_the_job_that_is_created_right_after_it(
    product, team
):
    team.submit("before", queue=None)
    team.submit("holder")
    eventually(team.admitted, ["holder"])
    product.create(objects.local_queue("default", team.cluster_queue, team.name))
    eventually(
        lambda: team.api.status(
            f"{OUR_API}/namespaces/{team.name}/localqueues/default/pendingworkloads"
        ),
        200,
    )
    team.submit("after", queue=None)
    eventually(lambda: team.condition("after", "QuotaReserved"), ("False", "WaitingForQuota"))
    assert team.job("after")["metadata"]["labels"][names.QUEUE_LABEL] == "default"
    assert team.running() == ["before", "holder"]


def test_jobs_without_a_queue_name_are_held_where_selected_and_released_on_opting_out(
    make_team, settings
):
    team, excluded = make_team(), make_team(0)
    label(team, queued="yes")
    team.submit("before", queue=None)
    settings(f"manageJobsWithoutQueueName: true\n{OPT_IN}")
    eventually(lambda: is_held(team, queue=None))

    # A labelled Job in an excluded namespace is neither suspended nor stuck.
    excluded.submit("labelled")
    consistently(lambda: (excluded.running(), excluded.workloads()), (["labelled"], {}))

    for name in ("nameless", "named-later"):
        team.submit(name, queue=None)
    eventually(lambda: team.condition("nameless", "QuotaReserved"), ("False", "Misconfigured"))
    selector = "owner.name=nameless"
    (position,) = team.api.items(
        f"{OUR_API}/namespaces/{team.name}/queuepositions", fieldSelector=selector
    )
    assert position["message"] == f"No LocalQueue is named; set the label {names.QUEUE_LABEL}."
    team.api.patch(
        team.job_path("named-later"), {"metadata": {"labels": {names.QUEUE_LABEL: "lq"}}}
    )
    eventually(team.running, ["before", "named-later"])
    team.submit("waits")
    eventually(team.pending, ["waits"])

    label(team, queued=None)
    eventually(team.running, ["before", "named-later", "nameless", "waits"])
    eventually(team.workloads, {})
