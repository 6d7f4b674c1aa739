"""Submits a Job as a dry run, to see both webhooks answer."""

from visibility.install.doctor.aggregation import fix_for_call
from visibility.install.doctor.findings import BrokenError, Installation, UncheckedError
from visibility.install.stored_settings import stored_registry
from visibility.kube.errors import ApiError
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.selectors import matches, parse_selector

_PROBE = {
    "metadata": {"generateName": "visibility-doctor-", "labels": {names.QUEUE_LABEL: "doctor"}},
    "spec": {
        "template": {
            "spec": {"restartPolicy": "Never", "containers": [{"name": "none", "image": "none"}]}
        }
    },
}


async def check_webhook(installation: Installation) -> str:
    selectors = []
    for manifest in installation.shipped(kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS):
        name = manifest.body["webhooks"][0]["name"]
        entries = (await installation.live(manifest)).get("webhooks") or []
        entry = next((each for each in entries if each["name"] == name), None)
        if entry is None:
            raise BrokenError(f"{manifest} has no entry {name}.", installation.reinstall)
        if entry["failurePolicy"] != "Fail":
            raise BrokenError(
                f"{name} ignores failures, so Jobs get round the quota whenever it fails.",
                installation.reinstall,
            )
        selectors.append(entry["namespaceSelector"])
    if not selectors:
        return f"{installation.mode} mode has none"

    if names.BATCH_FRAMEWORK not in (await stored_registry(installation.client)).enabled:
        return "registered; no trial Job was sent, since Jobs are not queued"
    namespace = await _managed_namespace(installation, selectors[0])
    try:
        job = await installation.client.request(
            "POST", kinds.JOB.path(namespace), body=_PROBE, params={"dryRun": "All"}, timeout=30
        )
    except ApiError as error:
        if f'{names.GROUP}": failed' in str(error):
            raise BrokenError(
                f"Jobs with a queue label are refused: {error}",
                fix_for_call(installation, str(error)),
            ) from error
        raise UncheckedError(f"A trial Job in {namespace} was not accepted: {error}") from error
    if not job["spec"].get("suspend"):
        raise BrokenError(
            f"A Job with a queue label in {namespace} would start at once, regardless of quota.",
            f"The webhook's rules or selectors were changed. {installation.reinstall}",
        )
    return f"it suspends a trial Job in {namespace} (a dry run)"


async def _managed_namespace(installation: Installation, selector: Document) -> str:
    managed = [
        str(metadata["name"])
        for namespace in await installation.client.items(kinds.NAMESPACE.path())
        if "deletionTimestamp" not in (metadata := namespace["metadata"])
        and matches(parse_selector(selector), metadata.get("labels") or {})
    ]
    if not managed:
        raise UncheckedError("No namespace matches managedJobsNamespaceSelector.")
    return "default" if "default" in managed else managed[0]
