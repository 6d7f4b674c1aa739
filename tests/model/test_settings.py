import pytest

from visibility.model.names import Mode
from visibility.model.settings import Settings, parse_settings

V1BETA1 = "apiVersion: config.kueue.x-k8s.io/v1beta1\nkind: Configuration\n"
V1BETA2 = V1BETA1.replace("beta1", "beta2")
OFF = "waitForPodsReady: {enable: false}\n"


def strategy(fields):
    return f"waitForPodsReady: {{requeuingStrategy: {{{fields}}}}}"


def transformations(rules, prefixes=""):
    return f"resources: {{transformations: [{rules}], excludeResourcePrefixes: [{prefixes}]}}"


@pytest.mark.parametrize("text", ["", "# nothing\n", "{}", "waitForPodsReady:\n", "\ufeff{}\r\n"])
def test_nothing_means_the_defaults(text):
    assert parse_settings(text) == (Settings(), [])


def test_kueues_own_file_is_understood_and_the_rest_of_it_is_named():
    settings, ignored = parse_settings("""
        apiVersion: config.kueue.x-k8s.io/v1beta2
        kind: Configuration
        integrations: {frameworks: [batch/job], labelKeysToCopy: [team]}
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
    assert ignored == ["integrations.labelKeysToCopy"]


def test_queue_visibility_has_kueues_defaults():
    wanted = parse_settings("queueVisibility: {}")[0].queue_visibility
    assert (wanted.cluster_queues.max_count, wanted.update_interval_seconds) == (10, 5)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("waitForPodReady: {}", "waitForPodReady"),
        ("waitForPodsReady: {timeout: 30}", "waitForPodsReady.timeout"),
        ("waitForPodsReady: {timeout: -1s}", "waitForPodsReady.timeout"),
        ("waitForPodsReady: {timeout: 1d}", "waitForPodsReady.timeout"),
        ("waitForPodsReady: {timeout: 9999999h}", "waitForPodsReady.timeout"),
        ("waitForPodsReady: {timout: 1h}", "`waitForPodsReady.timout`; did you mean `timeout`"),
        ("waitForPodsReady: {enable: false, timout: 1h}", "waitForPodsReady.timout"),
        ("waitForPodsReady: {timout: null}", "waitForPodsReady.timout"),
        ("waitForPodsReady: {requeuingStrategy: {backoffLimitCount: 1.5}}", "backoffLimitCount"),
        ("waitForPodsReady: false", "waitForPodsReady"),
        ("waitForPodsReady: {requeuingStrategy: {timestamp: Now}}", "timestamp"),
        ("admissionFairSharing: {usageHalfLife: 1h}", "did you mean `usageHalfLifeTime`"),
        ("resources: {transformations: [{input: a, ouputs: {}}]}", r"transformations\[0\].ouputs"),
        ("resources: {transformations: [{input: a, outputs: {b: --1}}]}", "outputs"),
        ("resources: {quotaCheckStrategy: ignoreUndeclared}", "resources.quotaCheckStrategy"),
        (
            "resources: {quotaCheckStrategy: IgnoreUndeclared, excludeResourcePrefixes: [a]}",
            "rules out excludeResourcePrefixes",
        ),
        ("objectRetentionPolicies: {afterFinished: 1h}", "objectRetentionPolicies.afterFinished"),
        ("objectRetentionPolicies: {workloads: {afterFinished: -1h}}", "workloads.afterFinished"),
        (
            "resources: {}\nplacement: {}\nresources: {}",
            "line 3 repeats the key `resources` of line 1",
        ),
        (
            "resources: {transformations: [{input: a, outputs: {b: 1, 'b': 2}}]}",
            "repeats the key `b`",
        ),
        ("metrics: {bindAddress: a, bindAddress: b}", "repeats the key `bindAddress`"),
        ("placement: {}\n---\nresources: {}", "one YAML document"),
        pytest.param("[" * 100_000, "YAML", id="deep"),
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
        ("placement:\n\tenabled: true", r"line 2, column 1: '\\tenabled: true'"),
    ],
)
def test_a_bad_setting_is_named(text, named):
    with pytest.raises(ValueError, match=named):
        parse_settings(text)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("waitForPodsReady: {timeout: null, blockAdmission: null, requeuingStrategy: null}", ""),
        (strategy("timestamp: null, backoffBaseSeconds: null, backoffLimitCount: null"), ""),
        ("resources: {transformations: null, excludeResourcePrefixes: null}", ""),
        ("objectRetentionPolicies: {workloads: {afterFinished: null}}", ""),
        ("waitForPodsReady: {timeout: +.5h}", "waitForPodsReady: {timeout: 30m}"),
        ("waitForPodsReady: {timeout: 500000\u00b5s}", "waitForPodsReady: {timeout: 0.5s}"),
        ("waitForPodsReady: {timeout: 1.s1000000000ns}", "waitForPodsReady: {timeout: 2s}"),
        ("waitForPodsReady: {blockAdmission: y}", "waitForPodsReady: {blockAdmission: true}"),
        (strategy("backoffMaxSeconds: 1e+06"), strategy("backoffMaxSeconds: 1000000")),
        (strategy("backoffLimitCount: 5.0"), strategy("backoffLimitCount: 5")),
        ("admissionFairSharing: {}", "admissionFairSharing: {usageHalfLifeTime: 0s}"),
        (
            "admissionFairSharing: {resourceWeights: {memory: 1e-9, cpu: null}}",
            "admissionFairSharing: {resourceWeights: {memory: 0.000000001, cpu: 0}}",
        ),
        (
            "managedJobsNamespaceSelector: {matchLabels: {a: 2024-01-01, 1: null}, "
            "matchExpressions: null}",
            "managedJobsNamespaceSelector: {matchLabels: {a: '2024-01-01', '1': ''}}",
        ),
        ("placement:\t{enabled: true}\t# on\n---\n", "placement: {enabled: true}"),
        ("placement: {<<: {enabled: false}, enabled: true}", "placement: {enabled: true}"),
        ("featureGates: {DisableWaitForPodsReady: true, QuotaCheckStrategy: true}", OFF),
        (V1BETA1, OFF),
        (
            V1BETA1 + "waitForPodsReady: {enable: true}",
            "waitForPodsReady: {timeout: 5m, blockAdmission: true}",
        ),
        (V1BETA1 + "waitForPodsReady: {enable: true, timeout: 30m, blockAdmission: false}", ""),
    ],
)
def test_what_kueue_accepts_means_what_it_means_there(text, meaning):
    assert parse_settings(text) == (parse_settings(meaning)[0], [])


@pytest.mark.parametrize(
    ("text", "meaning", "named"),
    [
        ("resources: {deviceClassMappings: [{name: a}]}", "", "resources.deviceClassMappings"),
        (
            "featureGates: {TopologyAwareScheduling: true}",
            "",
            "featureGates.TopologyAwareScheduling",
        ),
        ("waitForPodsReady: {timeout: 0s}", "", "waitForPodsReady.timeout (0 stands for"),
        (
            "admissionFairSharing: {usageSamplingInterval: 0s}",
            "admissionFairSharing: {usageSamplingInterval: 5m}",
            "admissionFairSharing.usageSamplingInterval (0 stands for",
        ),
        (
            "admissionFairSharing: {usageSamplingInterval: 10ms}",
            "admissionFairSharing: {usageSamplingInterval: 1s}",
            "admissionFairSharing.usageSamplingInterval (usage is sampled at most once",
        ),
        ("waitForPodsReady: {enable: false, timeout: 1h}", OFF, "waitForPodsReady.timeout ("),
        (V1BETA1 + "waitForPodsReady: {timeout: -1h}", OFF, "waitForPodsReady.timeout ("),
        (
            V1BETA1 + "queueVisibility: {updateIntervalSeconds: 0}",
            OFF + "queueVisibility: {}",
            "queueVisibility.updateIntervalSeconds (out of range",
        ),
        (
            "featureGates: {QuotaCheckStrategy: false}\nresources: {quotaCheckStrategy: Any}",
            "",
            "resources.quotaCheckStrategy (the feature gate",
        ),
        (
            "featureGates: {ObjectRetentionPolicies: false}\n"
            "objectRetentionPolicies: {workloads: {afterFinished: 1h}}",
            "",
            "objectRetentionPolicies (the feature gate",
        ),
        ("resources:\n  excludeResourcePrefixes:\n  -", "", "an empty item of resources.exclude"),
        ("metrics: {bindAddress: a, enableClusterQueueResources: maybe}", "", "metrics"),
        (
            "metrics: {bindAddress: a, enableClusterQueueResources: false}",
            "metrics: {enableClusterQueueResources: false}",
            "metrics.bindAddress",
        ),
        ("placment:", "", "placment (unknown"),
        ("apiVersion: config.kueue.x-k8s.io/v1betal", "", "apiVersion (unknown"),
    ],
)
def test_what_is_set_aside_is_named_and_voids_nothing_else(text, meaning, named):
    beside = "\nmanageJobsWithoutQueueName: true"
    settings, (ignored,) = parse_settings(text + beside)
    assert settings == parse_settings(meaning + beside)[0]
    assert settings.manage_jobs_without_queue_name
    assert ignored.startswith(named)


def test_kueue_reads_only_the_first_document():
    text = V1BETA2 + "---\nplacement: {enabled: true}"
    assert parse_settings(text) == (Settings(), ["every YAML document after the first"])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (transformations("{input: a/b, outputs: {c: 1}}", "a/"), "[0] (its input a/b is excluded)"),
        (transformations("{input: a, outputs: {c: 1}}, " * 2), "[1].input (a is repeated"),
        (transformations("{input: a, strategy: ''}"), "[0] (it retains its input and has no"),
        (transformations("{outputs: {c: 1}}"), "[0] (it has no input)"),
        (transformations("null"), "[0] (it has no input)"),
        (transformations("{input: a, strategy: Replace, multiplyBy: b}"), "[0].multiplyBy ("),
        (transformations("", "a/, a/b"), "excludeResourcePrefixes[a/b] (another prefix covers"),
        (
            transformations("{input: a, strategy: Replace, outputs: {b: 1}}")
            + "\nadmissionFairSharing: {resourceWeights: {a: 2, b: 2}}",
            "resourceWeights[a] (it is never charged)",
        ),
        (strategy("backoffLimitCount: 0, backoffMaxSeconds: 9"), "backoffMaxSeconds (backoffLimit"),
        (strategy("backoffBaseSeconds: 4000"), "backoffBaseSeconds (it is more than"),
        (
            "queueVisibility: {clusterQueues: {maxCount: 0}, updateIntervalSeconds: 1}",
            "updateIntervalSeconds (maxCount is 0)",
        ),
    ],
)
def test_a_setting_that_another_voids_is_named(text, named):
    (ignored,) = parse_settings(text)[1]
    assert named in ignored


def test_observe_mode_names_what_only_admission_uses():
    text = """
        waitForPodsReady: {timeout: 1h, requeuingStrategy: {timestamp: Creation}}
        objectRetentionPolicies: {workloads: {afterFinished: 1h}}
        queueVisibility: {}
        resources: {quotaCheckStrategy: IgnoreUndeclared}
    """
    assert parse_settings(text)[1] == []
    assert parse_settings(text, Mode.OBSERVE)[1] == [
        f"{path} (observe mode does not use it)"
        for path in ("objectRetentionPolicies", "queueVisibility", "waitForPodsReady.timeout")
    ]
    assert parse_settings(V1BETA1 + "waitForPodsReady: {enable: true}", Mode.OBSERVE)[1] == []
