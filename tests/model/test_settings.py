import pytest

from visibility.model.settings import Settings, parse_settings


@pytest.mark.parametrize("text", ["", "# nothing\n", "{}", "waitForPodsReady:\n", "\ufeff{}\r\n"])
def test_nothing_means_the_defaults(text):
    assert parse_settings(text) == (Settings(), [])


def test_kueues_own_file_is_understood_and_the_rest_of_it_is_named():
    settings, ignored = parse_settings("""
        apiVersion: config.kueue.x-k8s.io/v1beta2
        kind: Configuration
        integrations: {frameworks: [batch/job]}
        fairSharing: {}
        waitForPodsReady: {timeout: 1h30m, recoveryTimeout: 0, blockAdmission: true}
        admissionFairSharing: {usageHalfLifeTime: 168h, resourceWeights: {cpu: 2}}
    """)
    patience, sharing = settings.wait_for_pods_ready, settings.admission_fair_sharing
    assert (patience.timeout, patience.recovery_timeout, patience.block_admission) == (
        5400,
        0,
        True,
    )
    assert (sharing.usage_half_life_time, sharing.usage_sampling_interval) == (604800, 300)
    assert ignored == ["fairSharing", "integrations"]


def test_queue_visibility_has_kueues_defaults():
    wanted = parse_settings("queueVisibility: {}")[0].queue_visibility
    assert (wanted.cluster_queues.max_count, wanted.update_interval_seconds) == (10, 5)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("waitForPodReady: {}", "waitForPodReady"),
        ("waitForPodsReady: {timeout: 30}", "waitForPodsReady.timeout"),
        ("waitForPodsReady: {timeout: 0s}", "timeout"),
        ("waitForPodsReady: {requeuingStrategy: {timestamp: Now}}", "timestamp"),
        ("admissionFairSharing: {}", "usageHalfLifeTime"),
        (
            "admissionFairSharing: {usageHalfLifeTime: 1h, resourceWeights: {cpu: .nan}}",
            "resourceWeights",
        ),
        ("resources: {transformations: [{input: a, outputs: {b: many}}]}", "outputs"),
        ("manageJobsWithoutQueueName: sometimes", "manageJobsWithoutQueueName"),
        ("managedJobsNamespaceSelector: {matchLabel: {a: b}}", "managedJobsNamespaceSelector"),
        ("managedJobsNamespaceSelector: {matchLabels: {a: b c}}", "managedJobsNamespaceSelector"),
        ("queueVisibility: {clusterQueues: {maxCount: 4001}}", "4000.*clusterQueues.maxCount"),
        ("queueVisibility: {clusterQueues: {maxCount: -1}}", "clusterQueues.maxCount"),
        ("queueVisibility: {updateIntervalSeconds: 0}", "updateIntervalSeconds"),
        ("queueVisibility: {updateIntervalSeconds: 5s}", "updateIntervalSeconds"),
        ("queueVisibility: {maxCount: 5}", "maxCount"),
        ("[1, 2]", "mapping"),
        ("a: [", "YAML"),
    ],
)
def test_a_bad_setting_is_named(text, named):
    with pytest.raises(ValueError, match=named):
        parse_settings(text)
