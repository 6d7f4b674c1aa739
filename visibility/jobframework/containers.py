"""A Job's containers at the size that it was given, and back at the size that it asked for."""

from collections.abc import Iterable

from visibility.model.core.resizing import requested, resized
from visibility.model.core.sizes import Size
from visibility.model.document import Document
from visibility.model.quantity import parse_quantity


def at_size(containers: list[Document], sizes: Iterable[Size]) -> list[Document]:
    containers = list(containers)
    for index, resource, amount in sizes:
        # Kubernetes may spell it differently, and an unchanged list stays out of the patch.
        if requested(containers[index]).get(resource) != amount:
            containers[index] = resized(containers[index], {resource: amount})
    return containers


def at_full_size(
    containers: list[Document], originals: list[Document], sizes: Iterable[Size]
) -> list[Document]:
    """Undoes `at_size`. A resource that its user has edited since then stays as edited."""
    containers = list(containers)
    for index, resource, amount in sizes:
        current, original = containers[index], originals[index]
        if _stated(current, resource) == _stated(resized(original, {resource: amount}), resource):
            resources = dict(current["resources"])
            for side in ("requests", "limits"):
                others = {r: q for r, q in resources.pop(side, {}).items() if r != resource}
                before = original["resources"].get(side) or {}
                if values := others | ({resource: before[resource]} if resource in before else {}):
                    resources[side] = values
            containers[index] = current | {"resources": resources}
    return containers


def _stated(container: Document, resource: str) -> dict[str, int]:
    resources = container.get("resources") or {}
    sides = (side for side in ("requests", "limits") if resource in resources.get(side, ()))
    return {side: parse_quantity(resources[side][resource]) for side in sides}
