"""A copy of the mutating webhook that kube-apiserver calls after all others.

Another webhook may give a Job its queue label. kube-apiserver calls configurations in the order of
their names, and never goes back to one whose selector did not match at its turn.
"""

import logging

from visibility.controllers.webhook.additions import with_additions
from visibility.controllers.webhook.registration import CRON_JOBS
from visibility.kube.client import Client
from visibility.kube.errors import ApiError
from visibility.kube.informers.watch import only
from visibility.model import kinds, names
from visibility.model.document import Document

log = logging.getLogger(__name__)

_LABELS_ARE_NEW = {
    "name": "labels-are-new",
    "expression": (
        "request.operation == 'CREATE' || object.metadata.?labels != oldObject.metadata.?labels"
    ),
}


async def register_last_call(client: Client, shipped: Document, webhooks: list[Document]) -> None:
    """Applies the copy. The shipped configuration owns it, so it goes however we are removed."""
    kind = kinds.MUTATING_WEBHOOKS
    type_ = {"apiVersion": kind.api_version, "kind": kind.name}
    metadata = {
        "name": names.LAST_WEBHOOK_CONFIGURATION,
        "ownerReferences": [type_ | {"name": names.APP, "uid": shipped["metadata"]["uid"]}],
    }
    # Its caBundle follows a moment later. The validating webhook refuses a Job that it misses.
    conditions = [*webhooks[0].get("matchConditions", ()), _LABELS_ARE_NEW]
    changes = {"failurePolicy": "Ignore", "matchConditions": conditions}
    copies = [
        each | changes | {"name": f"last.{each['name']}"}
        for each in webhooks
        if not each["name"].startswith(CRON_JOBS)
    ]
    path = kind.path(name=names.LAST_WEBHOOK_CONFIGURATION)
    try:
        live = await client.items(kind.path(), only(names.LAST_WEBHOOK_CONFIGURATION))
        copies, annotations = with_additions(live[0] if live else {}, copies)
        body = {"metadata": metadata | {"annotations": annotations}, "webhooks": copies}
        await client.apply(path, type_ | body)
    except ApiError as error:
        if error.code not in (400, 403, 413, 422):
            raise
        log.warning("a Job that another webhook labels will be refused: %s", error)
