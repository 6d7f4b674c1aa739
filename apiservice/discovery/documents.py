"""Discovery documents, legacy and aggregated."""

from collections.abc import Sequence

from apiservice.api import GroupVersion, Resource
from apiservice.request import Document


def legacy_discovery(apis: Sequence[GroupVersion]) -> dict[str, Document]:
    """Documents by path."""
    groups = {name: _group(name, versions) for name, versions in _by_group(apis).items()}
    documents: dict[str, Document] = {
        "/apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": list(groups.values())}
    }
    for name, group in groups.items():
        documents[f"/apis/{name}"] = {"kind": "APIGroup", "apiVersion": "v1", **group}
    for api in apis:
        documents[f"/apis/{api.api_version}"] = {
            "kind": "APIResourceList",
            "apiVersion": "v1",
            "groupVersion": api.api_version,
            "resources": [entry for resource in api.resources for entry in _entries(resource)],
        }
    return documents


def aggregated_discovery(apis: Sequence[GroupVersion], discovery_version: str) -> Document:
    return {
        "kind": "APIGroupDiscoveryList",
        "apiVersion": f"apidiscovery.k8s.io/{discovery_version}",
        "metadata": {},
        "items": [
            {"metadata": {"name": name}, "versions": [_aggregated_version(api) for api in versions]}
            for name, versions in _by_group(apis).items()
        ],
    }


def _by_group(apis: Sequence[GroupVersion]) -> dict[str, list[GroupVersion]]:
    groups: dict[str, list[GroupVersion]] = {}
    for api in apis:
        groups.setdefault(api.group, []).append(api)
    return groups


def _group(name: str, apis: list[GroupVersion]) -> Document:
    versions = [{"groupVersion": api.api_version, "version": api.version} for api in apis]
    return {"name": name, "versions": versions, "preferredVersion": versions[0]}


def _entries(resource: Resource) -> list[Document]:
    def entry(name: str, singular: str, kind: str, verbs: Sequence[str]) -> Document:
        return {
            "name": name,
            "singularName": singular,
            "namespaced": resource.namespaced,
            "kind": kind,
            "verbs": verbs,
        }

    own = entry(resource.name, resource.singular_name, resource.kind, resource.verbs)
    return [
        own | _short_names(resource),
        *(entry(f"{resource.name}/{s.name}", "", s.kind, ["get"]) for s in resource.subresources),
    ]


def _aggregated_version(api: GroupVersion) -> Document:
    resources = [
        {
            "resource": resource.name,
            "responseKind": api.kind(resource.kind),
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "singularResource": resource.singular_name,
            "verbs": resource.verbs,
            **_short_names(resource),
            "subresources": [
                {"subresource": sub.name, "responseKind": api.kind(sub.kind), "verbs": ["get"]}
                for sub in resource.subresources
            ],
        }
        for resource in api.resources
    ]
    return {"version": api.version, "resources": resources, "freshness": "Current"}


def _short_names(resource: Resource) -> Document:
    return {"shortNames": list(resource.short_names)} if resource.short_names else {}
