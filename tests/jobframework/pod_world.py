"""A World with queued Pods, in which the steps for their groups are taken one write at a time."""

import itertools

from tests.support import objects
from tests.support.objects import merged
from tests.support.world import World
from visibility.jobframework import documents
from visibility.jobframework.pods import documents as pod_documents
from visibility.jobframework.pods.lifecycle import Action, next_step
from visibility.jobframework.pods.queued_pod import QueuedPod, gates_in
from visibility.model import names
from visibility.model.times import format_micros, format_time

GRACE = 30


class PodWorld(World):
    """Plays kube-apiserver, the garbage collector and the kubelets, as far as pods need them."""

    def __init__(self, cpu):
        self.pods, self._uids = {}, itertools.count()
        preemption = {"withinClusterQueue": "LowerPriority"}
        queue = objects.cluster_queue(cpu=cpu, preemption=preemption)
        basics = (objects.namespace("ns"), objects.flavor(), objects.local_queue())
        settings = "integrations: {frameworks: [pod]}\nwaitForPodsReady: {enable: false}"
        super().__init__(*basics, queue, settings=settings)
        self.slow_pods = True

    def restart(self):
        super().restart()
        self._table = self.store.jobs.add_kind(QueuedPod)
        for name in self._random.sample(sorted(self.pods), len(self.pods)):
            self._table.put(QueuedPod.parse(self.pods[name]))

    def add_pod(self, document):
        self.now += 0.01
        gated = pod_documents.gated(document, "lq", format_micros(int(self.now * 1e6)), {})
        given = {"uid": f"pod-{next(self._uids)}", "creationTimestamp": format_time(self.now)}
        self._put(merged(gated, {"metadata": given, "status": {"phase": "Pending"}}))

    def end_pod(self, name, phase):
        self._put(merged(self.pods[name], {"status": {"phase": phase}}))

    def delete_pod(self, name):
        deadline = {"deletionTimestamp": format_time(self.now + GRACE)}
        self._put(merged({"metadata": deadline}, self.pods[name]))

    def delete_workload(self, name):
        deadline = {"deletionTimestamp": format_time(self.now)}
        self.patch("Workload", name, {"metadata": deadline})
        self._collect()

    def gated(self):
        return [name for name, pod in self.pods.items() if gates_in(pod) and not _is_deleted(pod)]

    def running(self):
        return [name for name, pod in self.pods.items() if _is_running(pod)]

    def terminating(self):
        return [name for name in self.running() if _is_deleted(self.pods[name])]

    def keys(self):
        workloads = (key for key, each in self.store.workloads.items() if each.job_uid)
        return sorted({*self.store.jobs.tables["pod"], *workloads})

    def step(self, key, most_pods=None):
        """Returns whether there was one. It may be cut short, as by the end of a leader."""
        group, workload = self.store.jobs.get(("pod", *key)), self.store.workloads.find(key)
        step = next_step(self.snapshot, group, workload, None, self.now)
        pods = step.pods[:most_pods]
        match step.action:
            case Action.CREATE_WORKLOAD:
                body = documents.new_workload(group, self._templates(group), {})
                self.create(body)
            case Action.UPDATE_WORKLOAD:
                self.patch(
                    "Workload", key[1], documents.requested_fields(group, self._templates(group))
                )
            case Action.STORE_STATUS:
                assert self.write(workload, step.workload)
            case Action.DELETE_WORKLOAD:
                self.delete_workload(key[1])
            case Action.UNFINALIZE_WORKLOAD:
                self.patch("Workload", key[1], {"metadata": {"finalizers": []}})
            case Action.UNGATE:
                for pod, name in zip(pods, step.pod_sets, strict=False):
                    self._ungate(group, workload, pod, name)
            case Action.STOP | Action.DELETE_EXCESS:
                for pod in pods:
                    self.delete_pod(pod.name)
            case Action.UNFINALIZE:
                if workload and not (workload.finished or workload.deleting or workload.owner):
                    owners = {"ownerReferences": documents.owner_references(group)}
                    self.patch("Workload", key[1], {"metadata": owners})
                for pod in pods:
                    self._put(merged(self.pods[pod.name], {"metadata": {"finalizers": []}}))
        self._collect()
        return step.action is not Action.NONE

    def come_to_rest(self, check=lambda: None):
        for _ in range(100):
            self.settle()
            check()
            if not [key for key in self.keys() if self.step(key)]:
                return
        raise AssertionError("it never comes to rest")

    def _ungate(self, group, workload, pod, name):
        given = workload.assignment(next(p for p in workload.pod_sets if p.name == name))
        flavors = list(self.store.flavors.values())
        started = pod_documents.ungated(self.pods[pod.name], group, workload, given, flavors)
        ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        self._put(merged(started, {"spec": {"nodeName": "node"}, "status": ready}))

    def _templates(self, group):
        gated = {pod.role: pod.name for pod in reversed(group.members) if pod.is_gated}
        first = group.members[0].name
        return [QueuedPod.templates(self.pods[gated.get(p.name, first)])[0] for p in group.pod_sets]

    def _put(self, pod):
        name = pod["metadata"]["name"]
        if _is_deleted(pod) and not (_is_running(pod) or pod["metadata"].get("finalizers")):
            del self.pods[name]
            self._table.remove(("ns", name))
        else:
            self.pods[name] = pod
            self._table.put(QueuedPod.parse(pod))
        self._collect()

    def _collect(self):
        uids = {pod["metadata"]["uid"] for pod in self.pods.values()}
        for (kind, _, name), stored in list(self.documents.items()):
            owners = {owner["uid"] for owner in stored["metadata"].get("ownerReferences", ())}
            if kind == "Workload" and (_is_deleted(stored) or (owners and not owners & uids)):
                if names.IN_USE_FINALIZER not in stored["metadata"].get("finalizers", ()):
                    self.delete(kind, name)
                elif not _is_deleted(stored):
                    self.patch(
                        kind, name, {"metadata": {"deletionTimestamp": format_time(self.now)}}
                    )


def _is_deleted(document):
    return "deletionTimestamp" in document["metadata"]


def _is_running(pod):
    return pod["status"]["phase"] == "Running"
