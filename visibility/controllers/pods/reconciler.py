"""Keeps one group of pods and its Workload in step, one step at a time."""

import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from visibility.controllers.context import LeaderContext
from visibility.controllers.jobs.control import JobControl
from visibility.controllers.jobs.pods import has_pods
from visibility.controllers.jobs.reconciler import JobReconciler
from visibility.controllers.pods.control import PodControl
from visibility.controllers.workloads.writes import remove_finalizer, store
from visibility.controllers.workqueue import NotYetError
from visibility.jobframework import documents, scope
from visibility.jobframework.job import Job
from visibility.jobframework.job_workload import copied_annotations
from visibility.jobframework.pods import parents
from visibility.jobframework.pods.group import PodGroup
from visibility.jobframework.pods.lifecycle import Action, Step, next_step
from visibility.kube.writes import update
from visibility.model import kinds, names, vocabulary
from visibility.model.document import Document
from visibility.model.frameworks.shipped import PARENTS
from visibility.model.kueue.workload import JobRef, Workload
from visibility.model.meta import Key

# Parents are not watched, so a group that is not all running asks after its own this often.
_POLL_SECONDS = 15.0
# Every group is incomplete while it is being created.
_INCOMPLETE_SECONDS = 5.0
_INCOMPLETE = "its group lacks Pods; `kubectl queue why` tells how many"


class _Parent(NamedTuple):
    job: Job
    document: Document
    wanted: dict[str, int]


class PodGroupReconciler:
    def __init__(
        self,
        leader: LeaderContext,
        job_control: JobControl,
        jobs: JobReconciler,
        look_again: Callable[[JobRef, float], None],
    ) -> None:
        self._leader = leader
        self._client = leader.client
        self._store = leader.store
        self._job_control = job_control
        self._jobs = jobs
        self._pods = PodControl(leader)
        self._look_again = look_again

    async def reconcile(self, ref: JobRef) -> bool:
        """Takes a step. True if a Workload is on its way."""
        snapshot, key, found = self._leader.snapshot, ref[1:], self._store.jobs.get(ref)
        group = found if isinstance(found, PodGroup) else None
        stored = self._store.workloads.find(key)
        workload = stored if stored and stored.job_uid and stored.framework == ref[0] else None
        is_behind = self._pods.is_behind(key, group)
        if not (group or workload):
            return False
        if is_behind or ref[0] not in self._store.jobs.fresh:
            raise NotYetError
        if group and not scope.manages(snapshot, group):
            if scope.is_decidable(snapshot, group.namespace):
                # Those that Kueue gated stay as they are, unless we have queued them since.
                await self._pods.release(p for p in group.members if p.stamped or workload)
            return False
        if group and stored and not workload and await self._jobs.claim(group, stored):
            return False

        parent, now = await self._parent(key, group, workload), time.time()
        if group and parent:
            group = parents.sized_by(group, parent.job, parent.wanted)
        if group and workload:
            group = replace(group, uid=workload.job_uid)
        step = next_step(snapshot, group, workload, parent.wanted if parent else None, now)
        self._set_timer(ref, group, workload, parent, now)
        if workload:
            await self._with_workload(step, group, workload, parent)
            return False
        assert group is not None
        return await self._without_workload(step, group, parent, is_name_taken=stored is not None)

    async def _without_workload(
        self, step: Step, group: PodGroup, parent: _Parent | None, is_name_taken: bool
    ) -> bool:
        namespace = self._store.namespaces.named(group.namespace)
        if step.action is Action.UNFINALIZE:
            await self._pods.unfinalize(step.pods)
        elif step.action is Action.STOP:
            # A leader that has just taken over may not have seen the Workload yet.
            if not is_name_taken and await self._client.find(kinds.WORKLOAD.path(*group.key)):
                raise NotYetError
            await self._pods.delete(step.pods, "Stopped", step.why)
        elif group.suspended and (is_name_taken or group.prebuilt):
            raise NotYetError
        elif step.action is Action.CREATE_WORKLOAD and not (namespace and namespace.deleting):
            return await self._jobs.create_workload(group, *await self._requested(group, parent))
        elif group.awaits and time.time() > group.created + _INCOMPLETE_SECONDS:
            self._jobs.complain(group, _INCOMPLETE, also=("ErrWorkloadCompose",))
        elif group.awaits:
            self._look_again(group.ref, _INCOMPLETE_SECONDS)
        return False

    async def _with_workload(
        self, step: Step, group: PodGroup | None, workload: Workload, parent: _Parent | None
    ) -> None:
        match step.action:
            case Action.STORE_STATUS if step.workload:
                if not step.workload.reservation:
                    await self._confirm_stopped(workload)
                await store(self._leader, workload, step.workload)
            case Action.UNFINALIZE_WORKLOAD:
                await self._confirm_stopped(workload)
                await remove_finalizer(self._leader, workload)
            case Action.DELETE_WORKLOAD:
                only_this = {"preconditions": {"uid": workload.uid}}
                await self._client.delete(kinds.WORKLOAD.path(*workload.key), only_this)
            case Action.UPDATE_WORKLOAD if group:
                await self._update_workload(group, workload, parent)
            case Action.UNGATE if group:
                await self._ungate(step, group, workload)
            case Action.STOP:
                await self._pods.delete(step.pods, "Stopped", step.why)
            case Action.DELETE_EXCESS:
                why = f"Workload {workload.name} has no place for it"
                await self._pods.delete(step.pods, "ExcessPodDeleted", why)
            case Action.DETACH:
                await self._pods.detach(step.pods)
            case Action.UNFINALIZE if group:
                if not (workload.finished or workload.deleting or workload.owner):
                    # Or the garbage collector would delete it with the last of its first pods.
                    owners = {"metadata": {"ownerReferences": documents.owner_references(group)}}
                    await update(self._client, kinds.WORKLOAD, workload, owners)
                await self._pods.unfinalize(step.pods)
            case Action.NONE if group and not (group.outcome or workload.finished):
                await self._jobs.sync_metadata(group, workload)

    async def _ungate(self, step: Step, group: PodGroup, workload: Workload) -> None:
        try:
            flavors = self._job_control.flavors_of(workload)
            async with self._job_control.noting_refusal(group, workload):
                places = zip(step.pods, step.pod_sets, strict=True)
                await self._pods.ungate(group, workload, places, flavors)
        except documents.ConflictingValuesError as error:
            await self._job_control.fail_to_start(group, workload, str(error))

    async def _update_workload(
        self, group: PodGroup, workload: Workload, parent: _Parent | None
    ) -> None:
        before, after = (sum(p.count for p in each.pod_sets) for each in (workload, group))
        if parent and (after > before or group.queue_name != workload.queue_name):
            # A parent can grow without a new pod, and must not keep the place of a smaller one.
            group = replace(group, submitted_at=time.time_ns() // 1000)
        templates, _ = await self._requested(group, parent)
        fields = documents.requested_fields(group, templates)
        await update(self._client, kinds.WORKLOAD, workload, fields)

    async def _requested(
        self, group: PodGroup, parent: _Parent | None
    ) -> tuple[list[Document], dict[str, str]]:
        """The template of each pod set, and the annotations of a new Workload."""
        gated = {pod.role: pod for pod in reversed(group.members) if pod.is_gated}
        templates, annotations = [], dict[str, str]()
        for index, each in enumerate(group.pod_sets):
            if pod := group.members[0] if group.is_single else gated.get(each.name):
                document = await self._pods.read(pod)
                templates.append(pod.templates(document)[0])
                annotations |= copied_annotations(document["metadata"].get("annotations") or {})
            else:
                assert parent is not None
                templates.append(parent.job.templates(parent.document)[index])
        if not group.is_single:
            annotations[names.GROUP_WORKLOAD_ANNOTATION] = "true"
        return templates, annotations

    async def _confirm_stopped(self, workload: Workload) -> None:
        """Returns only if no pod runs on its quota that the watch has not shown yet."""
        where = (workload.namespace, workload.job_uid, workload.framework)
        if workload.reservation and await has_pods(self._client, *where, terminating=False):
            raise NotYetError

    async def _parent(
        self, key: Key, group: PodGroup | None, workload: Workload | None
    ) -> _Parent | None:
        owner = group.workload_owner if group else workload.owner if workload else None
        registry, groups = self._store.registry, self._store.jobs.pod_groups
        if not (owner and groups and owner.framework in PARENTS):
            return None
        if group is None and owner.framework not in registry.enabled:
            return None
        adapter = registry.adapters[owner.framework]
        document = await self._client.find(adapter.kind.path(key[0], owner.name))
        job = adapter.parse(document) if document else None
        if not (document and job) or job.uid != owner.uid or job.deleting or job.problem:
            return None
        wanted = parents.wanted_pods(job, document, key[1], group, groups.detached_from(key))
        return _Parent(job, document, wanted)

    def _set_timer(
        self,
        ref: JobRef,
        group: PodGroup | None,
        workload: Workload | None,
        parent: _Parent | None,
        now: float,
    ) -> None:
        members = group.members if group else ()
        if deadlines := [pod.gone_at for pod in members if pod.gone_at and pod.is_running(now)]:
            self._look_again(ref, min(deadlines) - now)
        if workload and (workload.finished or workload.deleting):
            return
        running = sum(pod.is_running(now) for pod in members)
        is_short = parent is not None and running < sum(parent.wanted.values())
        if is_short or (workload and workload.when(vocabulary.WAITING_FOR_REPLACEMENT_PODS)):
            self._look_again(ref, _POLL_SECONDS)
