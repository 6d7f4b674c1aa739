# The format is that of the setting integrations.custom; see docs/tasks/queue-other-kinds.md.

- apiVersion: jobset.x-k8s.io/v1alpha2
  kind: JobSet
  suspend: spec.suspend
  podSets:
    - each: spec.replicatedJobs
      nameFrom: name
      template: template.spec.template
      count: >-
        product(replicas, template.spec |
        min([product(parallelism), not_null(completions, parallelism, `1`)]))
      completed: >-
        product(not_null(named(job.status.replicatedJobsStatus, name).succeeded, `0`), template.spec |
        min([product(parallelism), not_null(completions, parallelism, `1`)]))
  podIndexLabel: batch.kubernetes.io/job-completion-index
  ready: >-
    sum(status.replicatedJobsStatus[].[ready, succeeded][] | [?@] || `[0]`) >=
    sum(map(&product(replicas), spec.replicatedJobs))
  stopped: "!(status.replicatedJobsStatus[?active > `0`])"
  succeeded: status.conditions[?type == 'Completed' && status == 'True']
  failed: status.conditions[?type == 'Failed' && status == 'True']
  message: status.conditions[?status == 'True'].message | [-1]

- apiVersion: ray.io/v1
  kind: RayCluster
  suspend: spec.suspend
  podSets:
    - name: head
      template: spec.headGroupSpec.template
    - &ray-workers
      each: spec.workerGroupSpecs
      nameFrom: groupName
      template: template
      # KubeRay raises replicas to minReplicas.
      count: >-
        product(max([product(replicas), not_null(minReplicas, `0`)]), max([product(numOfHosts), `1`]))
  ready: status.state == 'ready'
  stopped: status.state != 'ready'
  refuse:
    - when: spec.enableInTreeAutoscaling
      message: &no-autoscaling enableInTreeAutoscaling would add pods that were not admitted

- apiVersion: ray.io/v1
  kind: RayJob
  suspend: spec.suspend
  podSets:
    - name: head
      template: spec.rayClusterSpec.headGroupSpec.template
      extraContainers: >-
        spec.submissionMode == 'SidecarMode' && `[{"name": "ray-job-submitter", "resources":
        {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}}]`
    - <<: *ray-workers
      each: spec.rayClusterSpec.workerGroupSpecs
    - name: submitter
      when: (spec.submissionMode || 'K8sJobMode') == 'K8sJobMode'
      template: spec.submitterPodTemplate
      defaultTemplate: >-
        {spec: {restartPolicy: 'Never', containers: [{name: 'ray-job-submitter',
        image: spec.rayClusterSpec.headGroupSpec.template.spec.containers[0].image, resources:
        `{"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}`}]}}
  ready: status.rayClusterStatus.state == 'ready'
  stopped: (status.jobDeploymentStatus || 'Suspended') == 'Suspended'
  succeeded: status.jobDeploymentStatus == 'Complete' && status.jobStatus == 'SUCCEEDED'
  failed: contains(['Complete', 'Failed'], status.jobDeploymentStatus)
  message: status.message
  unless: spec.clusterSelector && !(spec.rayClusterSpec)
  refuse:
    - when: spec.rayClusterSpec.enableInTreeAutoscaling
      message: *no-autoscaling
    - when: "!(spec.shutdownAfterJobFinishes)"
      message: spec.shutdownAfterJobFinishes must be true, or its cluster would outlive its quota

- &kubeflow
  apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  suspend: spec.runPolicy.suspend
  podSets:
    - {each: spec.pytorchReplicaSpecs, template: template, count: replicas}
  podIndexLabel: training.kubeflow.org/replica-index
  priorityClassName: spec.runPolicy.schedulingPolicy.priorityClass
  ready: status.conditions[?type == 'Running' && status == 'True']
  stopped: "!(status.replicaStatuses.* | [?active > `0`])"
  succeeded: status.conditions[?type == 'Succeeded' && status == 'True']
  failed: status.conditions[?type == 'Failed' && status == 'True']
  message: status.conditions[?status == 'True'].message | [-1]

- <<: *kubeflow
  kind: TFJob
  podSets:
    - each: spec.tfReplicaSpecs
      order: [Chief, Master, PS, Worker]
      template: template
      count: replicas

- <<: *kubeflow
  kind: JAXJob
  podSets:
    - {each: spec.jaxReplicaSpecs, template: template, count: replicas}

- <<: *kubeflow
  kind: PaddleJob
  podSets:
    - {each: spec.paddleReplicaSpecs, template: template, count: replicas}

- <<: *kubeflow
  kind: XGBoostJob
  podSets:
    - {each: spec.xgbReplicaSpecs, template: template, count: replicas}

- <<: *kubeflow
  apiVersion: kubeflow.org/v2beta1
  kind: MPIJob
  podSets:
    - {each: spec.mpiReplicaSpecs, template: template, count: replicas}

# Its pod sets are those of the objects that it wraps; see jobframework/adapters/app_wrapper.py.
- apiVersion: workload.codeflare.dev/v1beta2
  kind: AppWrapper
  suspend: spec.suspend
  ready: status.conditions[?type == 'PodsReady' && status == 'True']
  stopped: "!(status.conditions[?type == 'QuotaReserved' && status == 'True'])"
  succeeded: status.phase == 'Succeeded'
  failed: >-
    status.phase == 'Failed' &&
    !(status.conditions[?type == 'ResourcesDeployed' && status == 'True'])

# The rest have no suspend field. Their pod sets are those of one Workload.

- apiVersion: apps/v1
  kind: Deployment
  podSets:
    - template: spec.template

- apiVersion: apps/v1
  kind: StatefulSet
  podSets:
    - {template: spec.template, count: spec.replicas}
  podIndexLabel: apps.kubernetes.io/pod-index

- apiVersion: leaderworkerset.x-k8s.io/v1
  kind: LeaderWorkerSet
  podSets:
    - name: leader
      when: spec.leaderWorkerTemplate.leaderTemplate
      template: spec.leaderWorkerTemplate.leaderTemplate
    - name: worker
      when: spec.leaderWorkerTemplate.leaderTemplate
      template: spec.leaderWorkerTemplate.workerTemplate
      count: sum([product(spec.leaderWorkerTemplate.size), `-1`])
    - when: "!(spec.leaderWorkerTemplate.leaderTemplate)"
      template: spec.leaderWorkerTemplate.workerTemplate
      count: spec.leaderWorkerTemplate.size
  podIndexLabel: leaderworkerset.sigs.k8s.io/worker-index
