"""What an extension server can break for the whole cluster."""

import re

from tests.support.cluster import eventually, unique


def check_cluster_health(api, kubectl):
    """Returns the definitions of the merged OpenAPI v2 document."""
    listed = eventually(lambda: kubectl("api-resources"))
    assert listed.stderr == ""
    for output in ("plaintext", "plaintext-openapiv2"):
        assert "parallelism" in kubectl("explain", "job.spec", "--output", output).stdout

    merged = api.request("GET", "/openapi/v2")
    definitions = merged.json()["definitions"]
    check_references(merged.text, "#/definitions/", definitions)
    for path, entry in api.get("/openapi/v3")["paths"].items():
        if "queue" in path or "kueue" in path:
            document = api.request("GET", entry["serverRelativeURL"])
            schemas = document.json().get("components", {}).get("schemas", {})
            check_references(document.text, "#/components/schemas/", schemas)

    namespace = unique("doomed")
    kubectl("create", "namespace", namespace)
    kubectl("delete", "namespace", namespace, "--timeout=90s")
    return definitions


def check_references(text, prefix, models):
    assert set(re.findall(rf'"\$ref": ?"{prefix}([^"]+)"', text)) <= models.keys()
    assert [name for name in models if not re.fullmatch(r"[\w-]+(\.[\w-]+)+", name)] == []
