"""The command lines of the control plane's programs."""

from pathlib import Path

from visibility.sandbox.pki import KeyPair
from visibility.sandbox.processes import LOOPBACK

FRONT_PROXY_USER = "front-proxy-client"

# No node lifecycle controller: fake Nodes send no heartbeat, so it would evict their pods.
_CONTROLLERS = (
    "clusterrole-aggregation",
    "cronjob",
    "garbagecollector",
    "job",
    "namespace",
    "serviceaccount",
    "ttl-after-finished",
)

# Without an election, a restart of kube-apiserver does not end the program.
_CLIENT_FLAGS = (
    "--secure-port=0",
    "--leader-elect=false",
    "--kube-api-qps=1000",
    "--kube-api-burst=2000",
)


def etcd(data: Path, url: str, peer_url: str, ca: Path, pair: KeyPair, json_api: bool) -> list[str]:
    """Both ports ask for a certificate, since every user of the machine can reach loopback."""
    return [
        f"--data-dir={data}",
        f"--listen-client-urls={url}",
        f"--advertise-client-urls={url}",
        f"--listen-peer-urls={peer_url}",
        f"--initial-advertise-peer-urls={peer_url}",
        f"--initial-cluster=default={peer_url}",
        f"--enable-grpc-gateway={str(json_api).lower()}",
        "--unsafe-no-fsync",
        "--logger=zap",
        "--log-level=warn",
        *(
            f"--{side}{flag}"
            for side in ("", "peer-")
            for flag in (
                "client-cert-auth",
                f"trusted-ca-file={ca}",
                f"cert-file={pair.cert}",
                f"key-file={pair.key}",
            )
        ),
    ]


def apiserver_storage(url: str, ca: Path, pair: KeyPair) -> list[str]:
    return [
        f"--etcd-servers={url}",
        f"--etcd-cafile={ca}",
        f"--etcd-certfile={pair.cert}",
        f"--etcd-keyfile={pair.key}",
    ]


def apiserver_serving(port: int, cert_and_key: Path) -> list[str]:
    return [
        f"--secure-port={port}",
        f"--bind-address={LOOPBACK}",
        f"--advertise-address={LOOPBACK}",
        # Endpoints may not hold a loopback address.
        "--endpoint-reconciler-type=none",
        f"--tls-cert-file={cert_and_key}",
        f"--tls-private-key-file={cert_and_key}",
        "--service-cluster-ip-range=10.96.0.0/16",
    ]


def apiserver_access(client_ca: Path, signing_key: Path) -> list[str]:
    return [
        "--authorization-mode=RBAC",
        f"--client-ca-file={client_ca}",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={signing_key}",
        f"--service-account-signing-key-file={signing_key}",
    ]


def apiserver_front_proxy(ca: Path, cert_and_key: Path) -> list[str]:
    return [
        f"--requestheader-client-ca-file={ca}",
        f"--requestheader-allowed-names={FRONT_PROXY_USER}",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        f"--proxy-client-cert-file={cert_and_key}",
        f"--proxy-client-key-file={cert_and_key}",
    ]


def apiserver_admission(has_controller_manager: bool) -> list[str]:
    """Turns off the plugins that count on a controller which is not running."""
    plugins = "TaintNodesByCondition" + ("" if has_controller_manager else ",ServiceAccount")
    return [f"--disable-admission-plugins={plugins}"]


def controller_manager(kubeconfig: Path) -> list[str]:
    return [
        f"--kubeconfig={kubeconfig}",
        f"--controllers={','.join(_CONTROLLERS)}",
        # Each controller then has the name and the rights it has on a real cluster.
        "--use-service-account-credentials",
        *_CLIENT_FLAGS,
    ]


def scheduler(kubeconfig: Path) -> list[str]:
    return [f"--kubeconfig={kubeconfig}", *_CLIENT_FLAGS]
