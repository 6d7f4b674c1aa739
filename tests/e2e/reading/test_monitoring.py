"""deploy/monitoring in a real Prometheus, which scrapes as the ServiceMonitor says."""

import base64
import http.client
import json
import time
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from tests.support.cluster import eventually, unique
from visibility.model import kinds, names
from visibility.model.times import format_micros
from visibility.sandbox import free_port
from visibility.sandbox.binaries import find_tool

MONITORING = Path(__file__).parents[3] / "deploy/monitoring"


class Prometheus:
    def __init__(self, product, token, directory):
        monitor = yaml.safe_load((MONITORING / "servicemonitor.yaml").read_text())["spec"]
        (endpoint,) = monitor["endpoints"]
        service = product.api.get(f"/api/v1/namespaces/{names.NAMESPACE}/services/{names.APP}")
        assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        tls = endpoint["tlsConfig"]
        secret = product.api.get(kinds.SECRET.path(names.NAMESPACE, tls["ca"]["secret"]["name"]))
        (directory / "ca").write_bytes(base64.b64decode(secret["data"][tls["ca"]["secret"]["key"]]))
        rules = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["spec"]
        (directory / "rules").write_text(yaml.safe_dump(rules))
        scrape = {
            "scheme": endpoint["scheme"],
            "tls_config": {"ca_file": "ca", "server_name": tls["serverName"]},
            "static_configs": [{"targets": [f"127.0.0.1:{product.port}"]}],
        }
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules"],
            "scrape_configs": [
                scrape | {"job_name": "allowed", "bearer_token": token("allowed")},
                scrape | {"job_name": "stranger", "bearer_token": token("stranger")},
            ],
        }
        (directory / "config").write_text(yaml.safe_dump(config))
        self._port = free_port()
        command = [
            find_tool("prometheus", "prometheus >=2.34"),
            f"--config.file={directory / 'config'}",
            f"--storage.tsdb.path={directory / 'data'}",
            f"--web.listen-address=127.0.0.1:{self._port}",
        ]
        self.process = product.sandbox.start_process(unique("prometheus"), command)

    def ask(self, what, **parameters):
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=30)
        try:
            connection.request("GET", f"/api/v1/{what}?{urlencode(parameters)}")
            response = connection.getresponse()
            body = response.read()
        finally:
            connection.close()
        assert response.status == 200, body
        return json.loads(body)["data"]

    def values(self, query):
        return [float(found["value"][1]) for found in self.ask("query", query=query)["result"]]

    def alerts(self):
        """Each with its ClusterQueue, whether or not its time to fire has come."""
        labels = [alert["labels"] for alert in self.ask("alerts")["alerts"]]
        return {(each["alertname"], each.get("cluster_queue")) for each in labels}


@pytest.fixture
def prometheus(product, namespace, tmp_path):
    def token(account):
        product.kubectl("-n", namespace, "create", "serviceaccount", account)
        return product.sandbox.token_for(namespace, account)

    binding = [
        "--clusterrole=queue-visibility-metrics-reader",
        f"--serviceaccount={namespace}:allowed",
    ]
    product.kubectl("create", "clusterrolebinding", namespace, *binding)
    running = Prometheus(product, token, tmp_path)
    yield running
    running.process.stop()


def test_scraping_alerts_and_every_panel(product, make_team, prometheus):
    stuck, moving = make_team(), make_team(preemption={"withinClusterQueue": "LowerPriority"})
    long_ago = {names.SUBMITTED_AT_ANNOTATION: format_micros(int((time.time() - 3 * 3600) * 1e6))}
    stuck.add_workload("huge", 2, annotations=long_ago)
    moving.add_workload("victim", annotations=long_ago)
    eventually(moving.admitted, ["victim"])
    moving.add_workload("urgent", priority=1)
    eventually(moving.admitted, ["urgent"])

    def health():
        targets = prometheus.ask("targets")["activeTargets"]
        return {
            target["labels"]["job"]: target["lastError"] or target["health"] for target in targets
        }

    refused = "server returned HTTP status 403 Forbidden"
    eventually(health, {"allowed": "up", "stranger": refused})
    eventually(prometheus.alerts, {("QueueHeadStuck", stuck.name)})
    admitted = f'kueue_admitted_workloads_total{{cluster_queue="{moving.name}"}}'
    assert prometheus.values(admitted) == [2]
    assert prometheus.values("queue_visibility_snapshot_staleness_seconds < 30")

    for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            query = target["expr"].replace("$cluster_queue", moving.name)
            # This queue has no GPUs, and the test has no hours.
            query = query.replace(".*gpu.*", "cpu").replace("$__range:1m", "1m:1s")
            eventually(lambda q=query: prometheus.values(q.replace("$__rate_interval", "1m")))
    assert "eyJ" not in product.server.output()
