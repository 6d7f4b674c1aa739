"""Where kube-apiserver is and how to prove who we are, from a kubeconfig or the pod's own files."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config, load_kube_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader

from visibility.cluster.errors import ClusterError


@dataclass(frozen=True, slots=True)
class Credentials:
    host: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    authorization: str | None


class CredentialSource:
    """Reads the credentials anew on each load, since tokens, certificates and CAs all rotate."""

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
        self._context = context
        self._loader: KubeConfigLoader | None = None
        self._loaded_from: list[bytes] = []
        self._tls: tuple[list[bytes], ssl.SSLContext] | None = None

    async def load(self) -> Credentials:
        config = Configuration()
        in_cluster = not (self._kubeconfig or self._context) and (
            "KUBERNETES_SERVICE_HOST" in os.environ
        )
        path = self._kubeconfig or "~/.kube/config"
        try:
            if in_cluster:
                load_incluster_config(client_configuration=config)
            else:
                await self._load_kubeconfig(path, config)
            tls = self._tls_context(config)
        # The loader has no error type of its own for bad YAML, wrong types or failing plugins.
        except Exception as error:
            source = "the pod's service account" if in_cluster else f"kubeconfig {path}"
            raise ClusterError(f"cannot use {source}: {' '.join(str(error).split())}") from error
        return Credentials(
            host=config.host or "",
            tls=tls,
            server_name=config.tls_server_name,
            proxy=config.proxy,
            authorization=config.api_key.get("BearerToken", "").strip() or None,
        )

    async def _load_kubeconfig(self, path: str, config: Configuration) -> None:
        contents = _read_all(path)
        # The loader is kept, since it remembers what a plugin gave for as long as that is valid.
        if self._loader is None or (contents and contents != self._loaded_from):
            if not contents:
                raise FileNotFoundError("no such file")
            self._loader = await load_kube_config(path, self._context, config, persist_config=False)
            self._loaded_from = contents
            # `kubectl config use-context` must not move a running server to another cluster.
            self._context = (self._loader.current_context or {}).get("name")
        else:
            await self._loader.load_and_set(config)

    def _tls_context(self, config: Configuration) -> ssl.SSLContext:
        files = (config.ssl_ca_cert, config.cert_file, config.key_file)
        contents = [Path(file).read_bytes() if file else b"" for file in files]
        # Pooled connections are keyed by context, so a new one is made only for new files.
        if self._tls is None or self._tls[0] != contents:
            tls = ssl.create_default_context(cafile=config.ssl_ca_cert)
            # Python 3.13 wants extensions that many cluster CAs lack; Go does not.
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if config.cert_file:
                tls.load_cert_chain(config.cert_file, config.key_file)
            if not config.verify_ssl:
                tls.check_hostname = False
                tls.verify_mode = ssl.CERT_NONE
            self._tls = (contents, tls)
        return self._tls[1]


def _read_all(paths: str) -> list[bytes]:
    files = (Path(path).expanduser() for path in paths.split(os.pathsep))
    return [file.read_bytes() for file in files if file.is_file()]
