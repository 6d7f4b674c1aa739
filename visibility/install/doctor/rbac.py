"""Asks whether the server's account has each right that the manifests give it."""

import asyncio
import itertools
from collections.abc import Iterator

from apiservice import AUTHENTICATION_CONFIG_MAP
from visibility.install import kinds
from visibility.install.doctor.findings import BrokenError, Installation
from visibility.install.manifests import Manifest
from visibility.kube.client import Client
from visibility.model.document import Document
from visibility.model.names import APP, GROUP, NAMESPACE

_SERVER = {
    "user": f"system:serviceaccount:{NAMESPACE}:{APP}",
    "groups": [
        "system:serviceaccounts",
        f"system:serviceaccounts:{NAMESPACE}",
        "system:authenticated",
    ],
}
_AT_ONCE = 16

# What the server needs of the roles that come with Kubernetes.
_BUILT_IN: dict[str, list[Document]] = {
    "system:auth-delegator": [
        {"apiGroups": [group], "resources": [resource], "verbs": ["create"]}
        for group, resource in (
            ("authentication.k8s.io", "tokenreviews"),
            ("authorization.k8s.io", "subjectaccessreviews"),
        )
    ],
    "extension-apiserver-authentication-reader": [
        {
            "apiGroups": [""],
            "resources": ["configmaps"],
            "resourceNames": [AUTHENTICATION_CONFIG_MAP],
            "verbs": ["get", "list", "watch"],
        }
    ],
}


async def refused_to_server(client: Client, rights: list[Document]) -> list[Document]:
    """Those of these resourceAttributes that the server's account lacks."""

    async def allowed(right: Document) -> bool:
        async with semaphore:
            return await _allowed(client, {**_SERVER, "resourceAttributes": right})

    semaphore = asyncio.Semaphore(_AT_ONCE)
    answers = await asyncio.gather(*map(allowed, rights))
    return [right for right, yes in zip(rights, answers, strict=True) if not yes]


async def _allowed(client: Client, spec: Document) -> bool:
    review = await client.create(kinds.ACCESS_REVIEW.path(), {"spec": spec})
    return bool(review["status"]["allowed"])


async def check_rbac(installation: Installation) -> str:
    for account in installation.shipped(kinds.SERVICE_ACCOUNT):
        await installation.live(account)
    # The aggregator names no group when it asks for discovery, so it has only this one.
    discovery = {
        "user": "system:kube-aggregator",
        "groups": ["system:authenticated"],
        "nonResourceAttributes": {"verb": "get", "path": f"/apis/{GROUP}/v1"},
    }
    if not await _allowed(installation.client, discovery):
        raise BrokenError(
            "kube-apiserver may not read our discovery documents.",
            "Bind ClusterRole system:discovery to the group system:authenticated again.",
        )
    count = 0
    for binding in installation.shipped(kinds.CLUSTER_ROLE_BINDING, kinds.ROLE_BINDING):
        rights = list(_rights(installation, binding))
        if refused := await refused_to_server(installation.client, rights):
            raise BrokenError(
                f"The server may not {_describe(refused[0])}. It lacks {len(refused)} of the "
                f"{len(rights)} rights that {binding} gives.",
                installation.reinstall,
            )
        count += len(rights)
    return f"the server has its {count} rights"


def _rights(installation: Installation, binding: Manifest) -> Iterator[Document]:
    role = binding.body["roleRef"]
    rules = _BUILT_IN.get(role["name"]) or next(
        each.body["rules"]
        for each in installation.manifests
        if (each.kind.name, each.name) == (role["kind"], role["name"])
    )
    for rule in rules:
        for group, path, name, verb in itertools.product(
            rule["apiGroups"], rule["resources"], rule.get("resourceNames", [""]), rule["verbs"]
        ):
            resource, _, subresource = path.partition("/")
            yield {
                "verb": verb,
                "group": group,
                "resource": resource,
                "subresource": subresource,
                "name": name,
                "namespace": binding.namespace,
            }


def _describe(right: Document) -> str:
    what = "/".join(filter(None, (right["resource"], right["subresource"])))
    where = f"in {right['namespace']}" if right["namespace"] else ""
    return " ".join(filter(None, (right["verb"], what, right["name"], where)))
