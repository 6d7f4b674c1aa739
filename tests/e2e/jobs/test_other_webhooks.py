"""Another mutating webhook, called after ours, gives a Job its queue label."""

import base64
import http.server
import ssl
import threading

import orjson
import pytest
import trustme

from tests.support.cluster import eventually
from visibility.model import kinds, names


class Labeller(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = orjson.loads(self.rfile.read(int(self.headers["Content-Length"])))
        labels = review["request"]["object"]["metadata"].get("labels") or {}
        add = {"op": "add", "path": "/metadata/labels", "value": labels | {names.QUEUE_LABEL: "lq"}}
        response = {"uid": review.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch"}
        response["patch"] = base64.b64encode(orjson.dumps([add])).decode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(orjson.dumps(review | {"response": response}))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def labelled_later(team):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Labeller)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever).start()
    rule = {"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"]}
    webhook = {
        "name": "label.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "rules": [rule | {"operations": ["CREATE"]}],
        "namespaceSelector": {"matchLabels": {names.NAMESPACE_NAME_LABEL: team.name}},
        "clientConfig": {
            "url": f"https://127.0.0.1:{server.server_port}/",
            "caBundle": base64.b64encode(authority.cert_pem.bytes()).decode(),
        },
    }
    body = {"metadata": {"name": "zzz-labeller"}, "webhooks": [webhook]}
    team.api.create(kinds.MUTATING_WEBHOOKS.path(), body)
    yield
    team.api.delete(kinds.MUTATING_WEBHOOKS.path(name="zzz-labeller"))
    server.shutdown()
    server.server_close()


def test_a_job_that_a_later_webhook_labels_waits_its_turn(team, labelled_later):
    probe, path = team.job_document("probe", queue=None), kinds.JOB.path(team.name)
    eventually(lambda: team.api.create(path, probe, dryRun="All")["spec"]["suspend"], timeout=10)
    team.submit("first", queue=None)
    team.submit("second", queue=None)
    forged = {names.SUBMITTED_AT_ANNOTATION: team.stamp("first")}
    team.submit("third", queue=None, suspend=True, annotations=forged)

    eventually(lambda: (team.running(), team.pending()), (["first"], ["second", "third"]))
    assert team.pods("second") == []


def test_what_an_enforcer_adds_to_our_selectors_stays(product, settings):
    """As on AKS. What we no longer want must still go, or namespaces would escape the queue."""
    api = product.api
    theirs = {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}
    paths = [
        kinds.VALIDATING_WEBHOOKS.path(name=names.APP),
        kinds.MUTATING_WEBHOOKS.path(name=names.APP),
        kinds.MUTATING_WEBHOOKS.path(name=names.LAST_WEBHOOK_CONFIGURATION),
    ]

    def edit(path, change):
        live = api.get(path)
        for webhook in live["webhooks"]:
            change(webhook["namespaceSelector"]["matchExpressions"])
        return api.replace(path, live)

    def keys():
        selectors = (w["namespaceSelector"] for path in paths for w in api.get(path)["webhooks"])
        found = [{each["key"] for each in selector["matchExpressions"]} for selector in selectors]
        return set.intersection(*found) - {names.NAMESPACE_NAME_LABEL}

    for path in paths:
        eventually(lambda path=path: edit(path, lambda found: found.append(theirs)))
    settings("managedJobsNamespaceSelector: {matchLabels: {queued: 'yes'}}")
    eventually(keys, {theirs["key"], "queued"})
    settings("managedJobsNamespaceSelector: {matchLabels: {batch: 'yes'}}")
    eventually(keys, {theirs["key"], "batch"})
    for path in paths:
        eventually(lambda path=path: edit(path, lambda found: found.remove(theirs)))
