"""Writes kubeconfig files."""

from pathlib import Path

import yaml

from visibility.model.document import Document

_NAME = "sandbox"


def write_kubeconfig(path: Path, cluster: Document, user: Document, namespace: str) -> Path:
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": _NAME, "cluster": cluster}],
        "users": [{"name": _NAME, "user": user}],
        "contexts": [
            {"name": _NAME, "context": {"cluster": _NAME, "user": _NAME, "namespace": namespace}}
        ],
        "current-context": _NAME,
    }
    path.touch(mode=0o600)
    path.write_text(yaml.safe_dump(config))
    return path
