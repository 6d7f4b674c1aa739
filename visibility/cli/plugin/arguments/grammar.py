"""The commands and their flags, as tables that parsing, help and completion all read."""

from typing import NamedTuple

PROGRAM = "kubectl queue"
SHELLS = ("bash", "fish", "zsh")


class Flag(NamedTuple):
    spellings: str
    value: str
    """What help calls its value; empty for a switch."""
    help: str
    choices: tuple[str, ...] = ()
    repeats: bool = False

    @property
    def names(self) -> list[str]:
        return self.spellings.split()

    @property
    def attribute(self) -> str:
        return self.names[-1].lstrip("-").replace("-", "_")


class Command(NamedTuple):
    summary: str
    operands: str
    flags: tuple[Flag, ...]
    examples: tuple[str, ...]
    notes: str = ""


CONNECTION = (
    Flag("-n --namespace", "NAME", "The namespace. Default: the context's."),
    Flag("--kubeconfig", "FILE", "Default: $KUBECONFIG, then ~/.kube/config."),
    Flag("--context", "NAME", "The kubeconfig context to use."),
    Flag("--cluster", "NAME", "The kubeconfig cluster to use."),
    Flag("--user", "NAME", "The kubeconfig user to use."),
    Flag("-s --server", "URL", "The address of kube-apiserver."),
    Flag("--token", "TOKEN", "A bearer token."),
    Flag("--as", "USER", "Impersonate this user."),
    Flag("--as-group", "GROUP", "Impersonate this group. May be repeated.", repeats=True),
    Flag("--as-uid", "UID", "Impersonate this UID."),
    Flag("--certificate-authority", "FILE", "The CA that signed the server's certificate."),
    Flag("--client-certificate", "FILE", "A client certificate."),
    Flag("--client-key", "FILE", "Its key."),
    Flag("--tls-server-name", "NAME", "The name to expect in the server's certificate."),
    Flag("--insecure-skip-tls-verify", "", "Do not check the server's certificate."),
    Flag("--disable-compression", "", "Ask for uncompressed answers."),
    Flag("--request-timeout", "DURATION", "Give up on one request after this long, such as 5s."),
)

_EVERYWHERE = Flag("-A --all-namespaces", "", "Look in every namespace.")
_SELECTOR = Flag("-l --selector", "LABELS", "Choose by label, such as sweep=lr,seed!=0.")
_OUTPUT = Flag("-o --output", "FORMAT", "json, yaml or wide.", ("json", "yaml", "wide"))
_DOCUMENT = Flag("-o --output", "FORMAT", "json or yaml: print the last state.", ("json", "yaml"))
_WATCH = Flag("-w --watch", "", "Keep printing as things change.")
_NO_HEADERS = Flag("--no-headers", "", "Leave out the table's first line.")
_FILES = Flag("-f --filename", "FILE", "A file, a directory, or - for stdin.", repeats=True)
_TARGETS = "TARGET is NAME or KIND/NAME: a Job, Workload, Pod, CronJob, JobSet, and so on."

COMMANDS = {
    "position": Command(
        "Show where a Job stands in its queue.",
        "TARGET...",
        (_EVERYWHERE, _SELECTOR, _OUTPUT, _WATCH, _NO_HEADERS),
        ("job/train-7", "train-7 -w", "-l sweep=lr -o json"),
        f"{_TARGETS} JSON and YAML count positions from 0.",
    ),
    "list": Command(
        "List what is waiting, in the order of the queue.",
        "",
        (
            Flag("-q --localqueue", "NAME", "Only this LocalQueue."),
            Flag("-c --clusterqueue", "NAME", "Only this ClusterQueue."),
            Flag("--running", "", "Also list what has started."),
            *(_EVERYWHERE, _SELECTOR, _OUTPUT, _WATCH, _NO_HEADERS),
        ),
        ("", "-l sweep=lr -w", "-A --clusterqueue research -o wide"),
    ),
    "why": Command(
        "Explain why a Job waits, and what would let it start.",
        "TARGET...",
        (_EVERYWHERE, _SELECTOR, _OUTPUT, _WATCH),
        ("job/train-7", "train-7 -o wide"),
        _TARGETS,
    ),
    "wait": Command(
        "Wait until a Job starts.",
        "TARGET...",
        (
            Flag("--timeout", "DURATION", "Give up after this long. 0 looks once."),
            Flag("--keep-waiting", "", "Wait also for a Job that cannot start as it is."),
            *(_EVERYWHERE, _SELECTOR, _DOCUMENT),
        ),
        ("job/train-7 && kubectl logs -f job/train-7", "-l sweep=lr --timeout 2h"),
        f"{_TARGETS}\n"
        "Exit codes: 0 started, 3 timed out, 4 can never start, 5 ended without starting.",
    ),
    "preview": Command(
        "Show what would happen if a Job were submitted now.",
        "",
        (
            _FILES,
            Flag(
                "--validate",
                "MODE",
                "For a Job that the cluster would refuse: strict (default), warn or ignore.",
                ("strict", "warn", "ignore", "true", "false"),
            ),
            _OUTPUT,
        ),
        ("-f train.yaml", "-f sweep/ -o json"),
        "Takes Jobs, CronJobs and all else that is queued, in YAML or JSON. Nothing is stored.",
    ),
    "whatif": Command(
        "Show what a change to the queues would do, before it is applied.",
        "",
        (_FILES, _OUTPUT),
        ("-f queues.yaml", "-f queues/ -o json"),
        "Takes ClusterQueues, Cohorts, LocalQueues and ResourceFlavors. Nothing is stored.",
    ),
    "resize": Command(
        "Change the size of a Job that is waiting.",
        "TARGET",
        (
            Flag("--requests", "LIST", "For each pod, such as cpu=2,memory=4Gi.", repeats=True),
            Flag("--container", "NAME", "Whose requests to change, if there are several."),
            Flag("--parallelism", "N", "How many pods run at once."),
            Flag("--pod-set", "NAME", "Which pod set of a Workload, if there are several."),
            Flag("--to-fit", "", "Shrink it just enough to start now."),
            Flag("--dry-run", "", "Let the cluster check the change, and store nothing."),
        ),
        ("job/train-7 --parallelism 4", "train-7 --requests nvidia.com/gpu=4", "train-7 --to-fit"),
        f"{_TARGETS} Shrinking keeps its place; growing takes a new one.\n"
        "A Job's requests can change from Kubernetes 1.36, or 1.35 with a feature gate.",
    ),
    "top": Command(
        "Show how full the queues are.",
        "[QUEUE]",
        (_EVERYWHERE, _SELECTOR, _OUTPUT, _WATCH, _NO_HEADERS),
        ("", "-n vision -w", "clusterqueue/research", "cohort/lab"),
        "QUEUE is NAME, localqueue/NAME or clusterqueue/NAME, or a kind alone for all of it.\n"
        "cohort/NAME shows who borrows and who lends in a cohort.\n"
        "Without one: ClusterQueues if you may see them, otherwise your LocalQueues.",
    ),
    "dashboard": Command(
        "Show the queues live in a browser.",
        "[TARGET]",
        (
            Flag("--port", "N", "The port on 127.0.0.1. Default: any free one."),
            Flag("--no-open", "", "Only print the address."),
        ),
        ("", "job/train-7", "-n vision --port 8090 --no-open"),
        f"{_TARGETS} The page shows what your kubeconfig may see.",
    ),
    "completion": Command(
        "Print a completion script for the kubectl-queue executable.",
        "|".join(SHELLS),
        (),
        ("bash >> ~/.bashrc",),
        f"'{PROGRAM}' needs none: kubectl's own completion covers it.",
    ),
}
