"""Checks that the Service leads to a ready replica, or finds what keeps the pods down."""

from visibility.install.doctor.findings import KUBECTL, READ_LOG, BrokenError, Installation
from visibility.install.kinds import DEPLOYMENT, ENDPOINT_SLICE
from visibility.install.manifests import OWNER_LABEL
from visibility.install.waiting import condition
from visibility.model.document import Document
from visibility.model.kinds import POD
from visibility.model.names import APP, NAMESPACE

_IMAGE_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


async def check_service(installation: Installation) -> str:
    if host := installation.external_host:
        return f"an ExternalName for {host}"
    client, spec = installation.client, installation.service["spec"]
    if spec.get("clusterIP") == "None":
        raise BrokenError(
            "It is headless, and kube-apiserver needs a cluster IP.",
            f"Delete it with '{KUBECTL} delete service {APP}'. {installation.reinstall}",
        )
    slices = await client.items(
        ENDPOINT_SLICE.path(NAMESPACE), {"labelSelector": f"kubernetes.io/service-name={APP}"}
    )
    # With two address families, a replica is in two slices.
    ready = {
        (endpoint.get("targetRef") or {}).get("name") or endpoint["addresses"][0]
        for each in slices
        if each.get("ports")
        for endpoint in each.get("endpoints") or []
        if (endpoint.get("conditions") or {}).get("ready") is not False
    }
    if ready:
        return f"{len(ready)} ready replica{'' if len(ready) == 1 else 's'}"

    (manifest,) = installation.shipped(DEPLOYMENT)
    deployment = await installation.live(manifest)
    if deployment["spec"]["replicas"] == 0:
        raise BrokenError(
            f"{manifest} is scaled to 0.", f"Run: {KUBECTL} scale deployment {APP} --replicas=2"
        )
    pods = await client.items(POD.path(NAMESPACE), {"labelSelector": f"{OWNER_LABEL}={APP}"})
    if any(condition(pod, "Ready").get("status") == "True" for pod in pods):
        raise BrokenError(
            "A pod is ready, but the Service's selector or target port does not match it.",
            installation.reinstall,
        )
    if not pods:
        if refusal := condition(deployment, "ReplicaFailure").get("message"):
            raise BrokenError(
                f"{manifest} has no pods: {refusal}", "Change the quota or policy that says so."
            )
        raise BrokenError(f"{manifest} has no pods.", f"See why: {KUBECTL} get events")
    newest = max(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])
    raise _why_unready(newest)


def _why_unready(pod: Document) -> BrokenError:
    name = pod["metadata"]["name"]
    if (scheduling := condition(pod, "PodScheduled")).get("status") == "False":
        return BrokenError(
            f"Pod {name} finds no node: {scheduling.get('message')}",
            "Make room, or give the Deployment the tolerations and node selector that it needs.",
        )
    statuses = (pod.get("status") or {}).get("containerStatuses") or []
    server: Document = next((each for each in statuses if each["name"] == "server"), {})
    state = server.get("state") or {}
    if (state.get("waiting") or {}).get("reason") in _IMAGE_FAILURES:
        return BrokenError(
            f"Pod {name} cannot pull the image {server['image']}.",
            "No image is published. Build one, push it where the nodes can pull it, and install "
            "with its name. A private registry also needs a pull secret.",
        )
    ended = state.get("terminated") or (server.get("lastState") or {}).get("terminated")
    if ended and ended.get("reason") == "OOMKilled":
        return BrokenError(
            f"Pod {name} ran out of memory.",
            "Raise its memory limit, which a LimitRange may have set, or remove it.",
        )
    if "running" in state:
        return BrokenError(
            f"Pod {name} runs but is not ready: it has not listed the whole cluster yet.",
            f"Give it a minute. {READ_LOG}",
        )
    if ended:
        last_words = "".join((ended.get("message") or "").strip().splitlines()[-1:])
        return BrokenError(
            f"Pod {name} exited with status {ended['exitCode']}: {last_words}",
            f"Mend what it says. For more: {KUBECTL} logs {name} --previous",
        )
    return BrokenError(f"Pod {name} has not started.", f"See why: {KUBECTL} describe pod {name}")
