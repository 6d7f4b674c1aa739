"""The commands and their flags, as tables that parsing, help and completion all read."""

from typing import NamedTuple

PROGRAM = "kubectl queue"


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
_WATCH = Flag("-w --watch", "", "Keep printing as things change.")
_NO_HEADERS = Flag("--no-headers", "", "Leave out the table's first line.")
_TARGETS = "TARGET is NAME, job/NAME or workload/NAME."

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
}
