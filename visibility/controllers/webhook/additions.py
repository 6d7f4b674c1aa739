"""Keeps what others add to our webhooks' namespace selectors.

AKS exempts its own namespaces that way, and does it again whenever that is undone. An annotation
lists the requirements that we wrote last, so that one which we no longer want is not kept too.
"""

import hashlib

import orjson

from visibility.model import names
from visibility.model.document import Document

OWN_REQUIREMENTS = f"{names.GROUP}/own-requirements"
# Installing again puts this back, whatever the settings say.
_SHIPPED = {
    "key": names.NAMESPACE_NAME_LABEL,
    "operator": "NotIn",
    "values": sorted(names.UNMANAGED_NAMESPACES),
}


def with_additions(live: Document, wanted: list[Document]) -> tuple[list[Document], dict[str, str]]:
    """The webhooks and the annotations to store in place of those of the live configuration."""
    own = {_digest(each) for webhook in wanted for each in _requirements(webhook)}
    annotations = {OWN_REQUIREMENTS: " ".join(sorted(own | {_digest(_SHIPPED)}))}
    written = (live.get("metadata", {}).get("annotations") or {}).get(OWN_REQUIREMENTS)
    if written is None:
        # Any of them may be ours. Whoever else wants one adds it again.
        return wanted, annotations
    stored = {webhook["name"]: webhook for webhook in live.get("webhooks") or ()}
    earlier = set(written.split())
    return [_merged(each, stored.get(each["name"], {}), earlier) for each in wanted], annotations


def _merged(wanted: Document, stored: Document, earlier: set[str]) -> Document:
    ours = _requirements(wanted)
    added = [r for r in _requirements(stored) if r not in ours and _digest(r) not in earlier]
    if not added:
        return wanted
    # Their order is kept too, or the two writers would take turns.
    together = [r for r in _requirements(stored) if r in ours or r in added]
    together += [r for r in ours if r not in together]
    return wanted | {"namespaceSelector": {"matchExpressions": together}}


def _requirements(webhook: Document) -> list[Document]:
    return list((webhook.get("namespaceSelector") or {}).get("matchExpressions") or ())


def _digest(requirement: Document) -> str:
    return hashlib.sha256(orjson.dumps(requirement, option=orjson.OPT_SORT_KEYS)).hexdigest()[:12]
