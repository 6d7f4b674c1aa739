"""The API groups, labels, annotations and object names that are part of the public surface."""

from enum import StrEnum


class Mode(StrEnum):
    ADMIT = "admit"
    OBSERVE = "observe"


# The field manager, the namespace, and the name of the Service, ServiceAccount and Deployment.
APP = "queue-visibility"
NAMESPACE = APP
SETTINGS_CONFIG_MAP = "config"
LAST_GOOD_SETTINGS_CONFIG_MAP = "last-good-config"
SETTINGS_KEY = "config.yaml"
LEASE = "leader"
RECORDS_SECRET = "records-database"
UNMANAGED_NAMESPACES = frozenset({"kube-system", NAMESPACE})

GROUP = "queue-visibility.dev"
POLICY_GROUP = "policy.queue-visibility.dev"
KUEUE_GROUP = "kueue.x-k8s.io"
KUEUE_VISIBILITY_GROUP = "visibility.kueue.x-k8s.io"

LAST_WEBHOOK_CONFIGURATION = f"zzzzzzzz-{APP}"
MUTATE_JOBS_PATH = "/webhooks/mutate-jobs"
VALIDATE_JOBS_PATH = "/webhooks/validate-jobs"

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
PRIORITY_CLASS_LABEL = "kueue.x-k8s.io/priority-class"
MAX_EXECUTION_TIME_LABEL = "kueue.x-k8s.io/max-exec-time-seconds"
JOB_UID_LABEL = "kueue.x-k8s.io/job-uid"
POD_SET_LABEL = "kueue.x-k8s.io/podset"
LOCAL_QUEUE_LABEL = "kueue.x-k8s.io/local-queue-name"
CLUSTER_QUEUE_LABEL = "kueue.x-k8s.io/cluster-queue-name"
POD_JOB_UID_LABEL = "queue-visibility.dev/job-uid"
CONTROLLER_UID_LABEL = "batch.kubernetes.io/controller-uid"
# What every pod of a Job is labelled with, though the template that was submitted does not say so.
JOB_NAME_LABELS = ("batch.kubernetes.io/job-name", "job-name")
JOB_UID_LABELS = (CONTROLLER_UID_LABEL, "controller-uid")
COMPLETION_INDEX_LABEL = "batch.kubernetes.io/job-completion-index"
# Prefixes that a Workload does not take from its Job. Tools that prune by label would take it for
# an object of their own.
UNCOPIED_LABELS = ("applyset.kubernetes.io/", JOB_UID_LABEL)

NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"
DEFAULT_QUEUE_LABEL = "queue-visibility.dev/default-queue"
REQUIRE_QUEUE_LABEL = "queue-visibility.dev/require-queue"
DEFAULT_QUEUE = "default"

WORKLOAD_ANNOTATION = "kueue.x-k8s.io/workload"
GATES_ANNOTATION = "kueue.x-k8s.io/admission-gated-by"
MIN_PARALLELISM_ANNOTATION = "kueue.x-k8s.io/job-min-parallelism"
EQUAL_COMPLETIONS_ANNOTATION = "kueue.x-k8s.io/job-completions-equal-parallelism"
SUBMITTED_AT_ANNOTATION = "queue-visibility.dev/submitted-at"
SUBMITTER_ANNOTATION = "queue-visibility.dev/submitter"
HOLD_ANNOTATION = "queue-visibility.dev/hold"
RELEASED_AT_ANNOTATION = "queue-visibility.dev/released-at"
"""On a Workload: when its hold ended, which is when it took its present place."""
COVERED_BY_ANNOTATION = "queue-visibility.dev/covered-by"
SENT_TO_ANNOTATION = "queue-visibility.dev/sent-to"
MIN_REQUESTS_ANNOTATION = "queue-visibility.dev/min-requests"
SHRINKABLE_ANNOTATION = "queue-visibility.dev/shrinkable"
REQUIRE_PLACEMENT_ANNOTATION = "queue-visibility.dev/require-placement"
BACKFILL_ANNOTATION = "queue-visibility.dev/backfill"
DEADLINE_ANNOTATION = "queue-visibility.dev/active-deadline-seconds"
"""On a Workload: its Job's activeDeadlineSeconds."""
FENCE_ANNOTATION = "queue-visibility.dev/fence"

# Kueue's label on a job, and the annotation by which the webhook says that it counts.
PREBUILT_LABEL = "kueue.x-k8s.io/prebuilt-workload-name"
PREBUILT_ANNOTATION = "queue-visibility.dev/prebuilt-workload"
FRAMEWORK_ANNOTATION = "queue-visibility.dev/framework"
"""On each Workload that we keep for a kind other than batch/v1 Job."""

IN_USE_FINALIZER = "kueue.x-k8s.io/resource-in-use"

BATCH_FRAMEWORK, POD_FRAMEWORK = "batch/job", "pod"

ADMISSION_GATE = "kueue.x-k8s.io/admission"
MANAGED_LABEL = POD_FINALIZER = "kueue.x-k8s.io/managed"
POD_GROUP_LABEL = "kueue.x-k8s.io/pod-group-name"
POD_GROUP_INDEX_LABEL = "kueue.x-k8s.io/pod-group-pod-index"
POD_GROUP_INDEX_ANNOTATION = "kueue.x-k8s.io/pod-group-pod-index-label"
POD_GROUP_SIZE_ANNOTATION = "kueue.x-k8s.io/pod-group-total-count"
FAST_ADMISSION_ANNOTATION = "kueue.x-k8s.io/pod-group-fast-admission"
SERVING_ANNOTATION = "kueue.x-k8s.io/pod-group-serving"
RETRIABLE_ANNOTATION = "kueue.x-k8s.io/retriable-in-group"
ROLE_ANNOTATION = "kueue.x-k8s.io/role-hash"
SUSPENDING_PARENT_ANNOTATION = "kueue.x-k8s.io/pod-suspending-parent"
GROUP_WORKLOAD_ANNOTATION = "kueue.x-k8s.io/is-group-workload"
PARENT_ANNOTATION = "queue-visibility.dev/parent"
"""On a pod: the StatefulSet or LeaderWorkerSet that its group follows."""
