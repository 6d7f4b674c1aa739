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
        name = self.names[-1].lstrip("-").replace("-", "_")
        return "for_" if name == "for" else name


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

_LOCAL = Flag("--local", "", "Work it out here from Kueue's objects, with no server.")
_EVERYWHERE = Flag("-A --all-namespaces", "", "Look in every namespace.")
_SELECTOR = Flag("-l --selector", "LABELS", "Choose by label, such as sweep=lr,seed!=0.")
_WHOSE = (
    Flag("--mine", "", "Only what you have submitted."),
    Flag("--submitter", "USER", "Only what this user has submitted."),
)
_QUEUES = (
    Flag("-q --localqueue", "NAME", "Only this LocalQueue."),
    Flag("-c --clusterqueue", "NAME", "Only this ClusterQueue."),
)
_PERIOD = (
    Flag("--since", "TIME", "Such as 7d, 90m, 2026-01-31 or 2026-01-31T08:00:00Z."),
    Flag("--until", "TIME", "The same for the end. Default: now."),
)
_LISTING = Flag(
    "-o --output", "FORMAT", "json, yaml, wide or name.", ("json", "yaml", "wide", "name")
)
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
        (_EVERYWHERE, _SELECTOR, *_WHOSE, _LISTING, _WATCH, _NO_HEADERS, _LOCAL),
        ("job/train-7", "train-7 -w", "-l sweep=lr -o json"),
        f"{_TARGETS} JSON and YAML count positions from 0.",
    ),
    "list": Command(
        "List what is waiting, in the order of the queue.",
        "",
        (
            *_QUEUES,
            Flag("--running", "", "Also list what has started."),
            *(_EVERYWHERE, _SELECTOR, *_WHOSE, _LISTING, _WATCH, _NO_HEADERS, _LOCAL),
        ),
        ("", "--mine", "-l sweep=lr -w", "-A --clusterqueue research -o wide"),
    ),
    "why": Command(
        "Explain why a Job waits, and what would let it start.",
        "TARGET...",
        (_EVERYWHERE, _SELECTOR, *_WHOSE, _LISTING, _WATCH, _LOCAL),
        ("job/train-7", "train-7 -o wide", "-l sweep=lr"),
        f"{_TARGETS}\nA selector gives a summary. -o wide explains each Job, with its timeline.",
    ),
    "wait": Command(
        "Wait until a Job starts, or finishes.",
        "TARGET...",
        (
            Flag(
                "--for",
                "STATE",
                "admitted (default); running, with its pods ready; or finished.",
                ("admitted", "running", "finished"),
            ),
            Flag("--timeout", "DURATION", "Give up after this long. 0 looks once."),
            Flag("--keep-waiting", "", "Wait also for a Job that cannot start as it is."),
            *(_EVERYWHERE, _SELECTOR, *_WHOSE, _DOCUMENT, _LOCAL),
        ),
        ("job/train-7 && echo started", "-l sweep=lr --timeout 2h"),
        f"{_TARGETS}\n"
        "Exit codes: 0 it has, 3 timed out, 4 can never start, 5 ended first,\n"
        "6 failed (with --for=finished).",
    ),
    "hold": Command(
        "Keep waiting Jobs from starting, until they are released.",
        "TARGET...",
        (_EVERYWHERE, _SELECTOR, *_WHOSE),
        ("job/train-7", "-l sweep=lr"),
        f"{_TARGETS}\nA Job that runs goes on, and is held if it is evicted.",
    ),
    "release": Command(
        "Let held Jobs queue again, as if they were submitted now.",
        "TARGET...",
        (_EVERYWHERE, _SELECTOR, *_WHOSE),
        ("job/train-7", "--mine"),
        _TARGETS,
    ),
    "history": Command(
        "List the Jobs that have ended, the latest first.",
        "[TARGET]",
        (
            *(*_PERIOD, *_QUEUES),
            Flag("--limit", "N", "At most this many; 0 for all. Default: 50 in a table, else all."),
            *(_EVERYWHERE, _SELECTOR, *_WHOSE, _NO_HEADERS),
            Flag(
                "-o --output",
                "FORMAT",
                "json, yaml, csv, wide or name.",
                ("json", "yaml", "csv", "wide", "name"),
            ),
        ),
        ("", "--mine --since 7d", "job/train-7 -o yaml", "-A --since 30d -o csv > month.csv"),
    ),
    "usage": Command(
        "Sum up GPU-hours and waits.",
        "",
        (
            *(*_PERIOD, *_QUEUES),
            Flag(
                "--by",
                "WHAT",
                "queue (default), localqueue, clusterqueue, namespace or submitter.",
                ("queue", "localqueue", "clusterqueue", "namespace", "submitter"),
            ),
            *(_EVERYWHERE, *_WHOSE, _NO_HEADERS),
            Flag(
                "-o --output", "FORMAT", "json, yaml, csv or wide.", ("json", "yaml", "csv", "wide")
            ),
        ),
        (
            "",
            "--since 30d --by submitter",
            "-n vision --since 2026-01-01 --until 2026-02-01 -o csv",
        ),
        "Without --since: the last 7 days.\n"
        "Without -n: the whole cluster if you may see it, otherwise your namespace.",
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
            _LOCAL,
        ),
        ("-f train.yaml", "-f sweep/ -o json"),
        "Takes Jobs, CronJobs and all else that is queued, in YAML or JSON. Nothing is stored.",
    ),
    "whatif": Command(
        "Show what a change to the queues would do, before it is applied.",
        "",
        (_FILES, _OUTPUT, _LOCAL),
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
        (_EVERYWHERE, _SELECTOR, _OUTPUT, _WATCH, _NO_HEADERS, _LOCAL),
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
            _LOCAL,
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
