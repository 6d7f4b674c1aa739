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
    "as-user-extra": {str: list},
    "auth-provider": {"config": dict},
    "exec": {"command": str, "args": list, "env": [dict]},
    "extensions": [dict],
}


class Config(NamedTuple):
    """The cluster and user to use, as entries of a kubeconfig whose paths are absolute."""

    cluster: Entry
    user: Entry
    namespace: str
    context: str = ""


class Kubeconfig:
    """Several files as one. The first to define a name, or the current context, wins."""

    def __init__(self, explicit: str | None) -> None:
        self.current_context = ""
        self.entries: dict[str, dict[str, Entry]] = {"cluster": {}, "user": {}, "context": {}}
        self.files = _files(explicit)
        self.found = any(map(os.path.exists, self.files))
        for file in self.files:
            try:
                self._merge(Path(file).absolute())
            except OSError as error:
                if not isinstance(error, FileNotFoundError) or (explicit and not self.found):
                    raise _unusable(file, str(error.strerror).lower()) from None
            except yaml.reader.ReaderError as error:
                cause = f"{error.reason} at byte {error.position}; save it as UTF-8"
                raise _unusable(file, cause) from None
            except yaml.YAMLError as error:
                # The parser's own message may quote the line, and the line may hold a token.
                mark = getattr(error, "problem_mark", None)
                where = f" at line {mark.line + 1}" if mark else ""
                raise _unusable(file, f"not valid YAML{where}") from None
            except (AttributeError, KeyError, TypeError, ValueError):
                raise _unusable(file, "it is not a kubeconfig") from None

    def _merge(self, file: Path) -> None:
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        # kubectl reads only the first document.
        document = next(yaml.load_all(file.read_bytes(), loader), None) or {}
        self.current_context = self.current_context or str(document.get("current-context") or "")
        for kind, entries in self.entries.items():
            for item in document.get(f"{kind}s") or ():
                entry = item.get(kind) or {}
                for key, shape in _SHAPES.items():
                    if not _fits(entry.get(key), shape):
                        raise _unusable(file, f"{key} is malformed")
                entries.setdefault(str(item["name"]), _anchored(entry, file.parent))

    def entry(self, kind: str, name: object) -> Entry:
        if not name:
            return {}
        if (found := self.entries[kind].get(str(name))) is None:
            raise _unusable(", ".join(self.files), f'it has no {kind} "{name}"')
        return dict(found)


def load(flags: Mapping[str, Any]) -> Config:
    """Applies flags, by kubectl's long names. A pod's service account is the last resort."""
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


def _files(explicit: str | None) -> list[str]:
    listed = explicit or os.environ.get("KUBECONFIG") or ""
    files = [file for file in listed.split(os.pathsep) if file]
    literal = [explicit] if explicit else files
    if any(map(os.path.exists, literal)):
        return literal
    # kubectl expands no ~ and takes no list in the flag, so these count only where it finds no
    # file. Path.expanduser raises for a user with no home, as in many pods.
    return list(map(os.path.expanduser, files if listed else ["~/.kube/config"])) or literal


def _unusable(file: object, cause: str) -> VisibilityError:
    return VisibilityError(f"cannot use kubeconfig {file}: {cause}")


def _fits(value: object, shape: Any) -> bool:
    if isinstance(shape, dict) and isinstance(value, dict):
        if str in shape:
            return all(_fits(inner, shape[str]) for inner in value.values())
        return all(_fits(value.get(key), inner) for key, inner in shape.items())
    if isinstance(shape, list) and isinstance(value, list):
        return all(isinstance(item, shape[0]) for item in value)
    return value is None or type(value) is shape


def _anchored(entry: Entry, directory: Path) -> Entry:
    for key in _PATHS:
        if entry.get(key):
            entry[key] = _resolved(directory, entry[key])
    # A bare command is looked up in PATH instead.
    if os.sep in (entry.get("exec") or {}).get("command", ""):
        entry["exec"]["command"] = _resolved(directory, entry["exec"]["command"])
    return entry


def _resolved(directory: Path, path: str) -> str:
    """Makes a path absolute. As in Go, .. undoes the name before it, even a symbolic link's."""
    return path if Path(path).is_absolute() else os.path.normpath(directory / path)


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
        absent = "" if kubeconfig.found else " (no such file)"
        raise VisibilityError(
            f"no cluster is configured in {', '.join(kubeconfig.files)}{absent}; "
            "set KUBECONFIG or give --kubeconfig"
        )
    cluster = {
        "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt"),
    }
    file = SERVICE_ACCOUNT / "namespace"
    namespace = os.environ.get("POD_NAMESPACE") or (file.read_text() if file.is_file() else "")
    return Config(cluster, {"tokenFile": str(SERVICE_ACCOUNT / "token")}, namespace.strip())
