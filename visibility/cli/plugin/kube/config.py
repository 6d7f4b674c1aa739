"""Finds the cluster, user and namespace to use, by kubectl's rules."""

import binascii
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from visibility.errors import VisibilityError

Entry = dict[str, Any]

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_CLUSTER_FLAGS = (
    "server",
    "certificate-authority",
    "insecure-skip-tls-verify",
    "tls-server-name",
    "disable-compression",
)
_USER_FLAGS = ("token", "client-certificate", "client-key", "as", "as-uid")
_SHAPES: dict[str, Any] = {
    "proxy-url": str,
    "as-groups": list,
    "as-user-extra": dict,
    "auth-provider": {"config": dict},
    "exec": {"command": str, "args": list, "env": [dict]},
    "extensions": [dict],
}


class Config(NamedTuple):
    """Entries have the keys of a kubeconfig, with absolute paths."""

    cluster: Entry
    user: Entry
    namespace: str
    context: str = ""


class Kubeconfig:
    """Several files as one. The first to define a name, or the current context, wins."""

    def __init__(self, explicit: str | None) -> None:
        self.current_context = ""
        self.entries: dict[str, dict[str, Entry]] = {"cluster": {}, "user": {}, "context": {}}
        # Path.home() raises for a user with no home, as in many pods.
        listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")  # noqa: PTH111
        self.files = [explicit] if explicit else [f for f in listed.split(os.pathsep) if f]
        for file in self.files:
            try:
                self._merge(Path(file).absolute())
            except OSError as error:
                if explicit or not isinstance(error, FileNotFoundError):
                    raise VisibilityError(f"kubeconfig {file}: {error.strerror}") from None
            except yaml.YAMLError as error:
                # The parser's own message may quote the line, and the line may hold a token.
                mark = getattr(error, "problem_mark", None)
                where = f" at line {mark.line + 1}" if mark else ""
                raise VisibilityError(f"kubeconfig {file} is not valid YAML{where}") from None
            except (AttributeError, KeyError, TypeError, ValueError):
                raise VisibilityError(f"{file} is not a kubeconfig") from None

    def _merge(self, file: Path) -> None:
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        document = yaml.load(file.read_bytes(), loader) or {}
        self.current_context = self.current_context or str(document.get("current-context") or "")
        for kind, entries in self.entries.items():
            for item in document.get(f"{kind}s") or ():
                entry = item.get(kind) or {}
                for key, shape in _SHAPES.items():
                    if not _fits(entry.get(key), shape):
                        raise VisibilityError(f"kubeconfig {file}: {key} is malformed")
                entries.setdefault(str(item["name"]), _anchored(entry, file.parent))

    def entry(self, kind: str, name: object) -> Entry:
        if not name:
            return {}
        if (found := self.entries[kind].get(str(name))) is None:
            raise VisibilityError(f'the kubeconfig has no {kind} "{name}"')
        return dict(found)


def load(flags: Mapping[str, Any]) -> Config:
    kubeconfig = Kubeconfig(flags.get("kubeconfig"))
    name = flags.get("context") or kubeconfig.current_context
    context = kubeconfig.entry("context", name)
    cluster = kubeconfig.entry("cluster", flags.get("cluster") or context.get("cluster"))
    if flags.get("user"):
        user = kubeconfig.entry("user", flags["user"])
    else:
        user = dict(kubeconfig.entries["user"].get(str(context.get("user")), {}))
    namespace = str(context.get("namespace") or "")
    if not cluster.get("server") and not flags.get("server"):
        cluster, user, own_namespace, name = _in_cluster(kubeconfig)
        namespace = namespace or own_namespace
    _override(cluster, user, flags)
    return Config(cluster, user, flags.get("namespace") or namespace or "default", name)


def material(entry: Entry, key: str) -> bytes | None:
    """A certificate or key, which an entry holds inline or names as a file."""
    try:
        if inline := entry.get(f"{key}-data"):
            return inline if isinstance(inline, bytes) else binascii.a2b_base64(str(inline))
        return Path(entry[key]).read_bytes() if entry.get(key) else None
    except ValueError:
        raise VisibilityError(f"the kubeconfig's {key}-data is not base64") from None
    except OSError as error:
        raise VisibilityError(f"{key} {entry[key]}: {error.strerror}") from None


def _fits(value: object, shape: Any) -> bool:
    if isinstance(shape, dict) and isinstance(value, dict):
        return all(_fits(value.get(key), inner) for key, inner in shape.items())
    if isinstance(shape, list) and isinstance(value, list):
        return all(isinstance(item, shape[0]) for item in value)
    return value is None or type(value) is shape


def _anchored(entry: Entry, directory: Path) -> Entry:
    for key in _PATHS:
        if entry.get(key):
            entry[key] = str(directory / entry[key])
    # A bare command is looked up in PATH instead.
    if os.sep in (entry.get("exec") or {}).get("command", ""):
        entry["exec"]["command"] = str(directory / entry["exec"]["command"])
    return entry


def _override(cluster: Entry, user: Entry, flags: Mapping[str, Any]) -> None:
    if flags.get("certificate-authority") or flags.get("insecure-skip-tls-verify"):
        for key in ("certificate-authority", "insecure-skip-tls-verify"):
            cluster.pop(key, None)
            cluster.pop(f"{key}-data", None)
    if flags.get("server"):
        cluster.pop("tls-server-name", None)
    if flags.get("token"):
        user.pop("tokenFile", None)
    if flags.get("as-group"):
        user["as-groups"] = flags["as-group"]
    for entry, keys in ((cluster, _CLUSTER_FLAGS), (user, _USER_FLAGS)):
        for key in keys:
            if flags.get(key):
                entry[key] = flags[key]
                entry.pop(f"{key}-data", None)


def _in_cluster(kubeconfig: Kubeconfig) -> Config:
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    port = os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port and (SERVICE_ACCOUNT / "token").is_file()):
        if kubeconfig.entries["context"]:
            raise VisibilityError("the kubeconfig selects no cluster; name one with --context")
        raise VisibilityError(
            f"no cluster is configured in {', '.join(kubeconfig.files)}; "
            "set KUBECONFIG or give --kubeconfig"
        )
    cluster = {
        "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt"),
    }
    file = SERVICE_ACCOUNT / "namespace"
    namespace = os.environ.get("POD_NAMESPACE") or (file.read_text() if file.is_file() else "")
    return Config(cluster, {"tokenFile": str(SERVICE_ACCOUNT / "token")}, namespace.strip())
