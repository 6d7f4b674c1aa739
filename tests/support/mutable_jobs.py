"""A stand-in for a kube-apiserver with the feature gate MutablePodResourcesForSuspendedJobs.

Kubernetes 1.34 will not store a Job's new resources, so this proxy keeps them in an annotation and
shows them in every Job that passes through it. The webhook and the Job controller, which are not
behind it, go on seeing the old ones.
"""

import contextlib

import aiohttp
import orjson
from aiohttp import web

from tests.support.proxy import FaultyProxy

RESOURCES = "stand-in.example/resources"
IMMUTABLE = 'Job.batch "job" is invalid: spec.template: Invalid value: {}: field is immutable'


def shown(document):
    """A Job, a list of them or a watch event, with the resources that were last written."""
    for inner in document.get("items") or filter(None, [document.get("object")]):
        shown(inner)
    written = (document.get("metadata", {}).get("annotations") or {}).get(RESOURCES)
    if written and "spec" in document:
        for container, resources in zip(_containers(document), orjson.loads(written), strict=True):
            container["resources"] = resources
    return document


def is_mutable(job):
    """The rule at its strictest. It is about the stored Job, not the one that is sent."""
    status = job.get("status", {})
    conditions = {(c["type"], c["status"]) for c in status.get("conditions", ())}
    return (
        job["spec"]["suspend"] and not status.get("active") and ("Suspended", "True") in conditions
    )


class MutableJobs(FaultyProxy):
    """`gate` may be turned off and on. `resizes` has each patch that changed resources.
    With `holds_starts`, a write that resumes a Job is kept back until `release`.

    kubectl sends no credentials over plain HTTP, so calls without any get `token`, if that is set.
    """

    def __init__(self, sandbox, kubeconfig):
        super().__init__(sandbox, kubeconfig)
        self.gate = True
        self.holds_starts = False
        self.token = None
        self.resizes = []

    async def _handle(self, request):
        if self.token and "Authorization" not in request.headers:
            bearer = {"Authorization": f"Bearer {self.token}"}
            request = request.clone(headers={**request.headers, **bearer})
        if not request.path.startswith("/apis/batch/v1/"):
            return await super()._handle(request)
        wanted = ("Authorization", "Accept", "Content-Type")
        headers = {key: request.headers[key] for key in wanted if key in request.headers}
        body, resize = await request.read(), None
        if self.holds_starts and b'"suspend":false' in body:
            self.held.append(body)
            await self._released.wait()
        if request.method == "PATCH" and _containers(patch := orjson.loads(body)):
            login = {"Authorization": headers["Authorization"]}
            async with self._session.get(self._sandbox.url + request.path, headers=login) as answer:
                stored = shown(await answer.json())
            # A conflict is found before anything is validated.
            current = patch["metadata"]["resourceVersion"] == stored["metadata"]["resourceVersion"]
            if current and not self._allows(stored, _containers(patch)):
                return web.json_response({"reason": "Invalid", "message": IMMUTABLE}, status=422)
            resize = None if "dryRun" in request.query else orjson.loads(body)
            resources = [
                c["resources"] for c in patch["spec"]["template"]["spec"].pop("containers")
            ]
            annotations = patch["metadata"].setdefault("annotations", {})
            annotations[RESOURCES] = orjson.dumps(resources).decode()
            body = orjson.dumps(patch)
        answer = web.StreamResponse()
        with contextlib.suppress(aiohttp.ClientError, ConnectionError):
            async with self._session.request(
                request.method, self._sandbox.url + request.raw_path, data=body, headers=headers
            ) as upstream:
                if resize and upstream.status == 200:
                    self.resizes.append(resize)
                answer.set_status(upstream.status)
                await answer.prepare(request)
                if "watch" not in request.query:
                    await answer.write(orjson.dumps(shown(await upstream.json())))
                async for line in upstream.content:
                    await answer.write(orjson.dumps(shown(orjson.loads(line))) + b"\n")
        return answer

    def _allows(self, stored, containers):
        def rest(items):
            return [{k: v for k, v in item.items() if k != "resources"} for item in items]

        return self.gate and is_mutable(stored) and rest(containers) == rest(_containers(stored))


def _containers(job):
    return job.get("spec", {}).get("template", {}).get("spec", {}).get("containers")
