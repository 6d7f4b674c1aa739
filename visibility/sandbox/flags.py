"""The command lines of the control plane's programs."""

from pathlib import Path

from visibility.sandbox.pki import KeyPair
from visibility.sandbox.processes import LOOPBACK

FRONT_PROXY_USER = "front-proxy-client"

# No node lifecycle controller: fake Nodes send no heartbeat, so it would evict their pods.
_CONTROLLERS = (
    "clusterrole-aggregation",
    "cronjob",
    "deployment",
    "garbagecollector",
    "job",
    "namespace",
    "replicaset",
    "serviceaccount",
    "statefulset",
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
    """etcd's flags. Both ports ask for a certificate, since any local user can reach loopback."""
    tls = ["client-cert-auth", f"trusted-ca-file={ca}"]
    tls += [f"cert-file={pair.cert}", f"key-file={pair.key}"]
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
        *(f"--{side}{flag}" for side in ("", "peer-") for flag in tls),
    ]


def apiserver(port: int, serving: Path, etcd_url: str, etcd_ca: Path, pair: KeyPair) -> list[str]:
    """Where one kube-apiserver listens and stores. `serving` holds its certificate and key."""
    return [
        f"--etcd-servers={etcd_url}",
        f"--etcd-cafile={etcd_ca}",
        f"--etcd-certfile={pair.cert}",
        f"--etcd-keyfile={pair.key}",
        f"--secure-port={port}",
        f"--bind-address={LOOPBACK}",
        f"--advertise-address={LOOPBACK}",
        # Endpoints may not hold a loopback address.
        "--endpoint-reconciler-type=none",
        f"--tls-cert-file={serving}",
        f"--tls-private-key-file={serving}",
        "--service-cluster-ip-range=10.96.0.0/16",
    ]


def apiserver_access(
    client_ca: Path, signing_key: Path, proxy_ca: Path, proxy_pair: Path, has_controllers: bool
) -> list[str]:
    """Authentication, authorization and admission, which all kube-apiservers have alike."""
    # These plugins count on a controller that is not running.
    disabled = "TaintNodesByCondition" + ("" if has_controllers else ",ServiceAccount")
    return [
        "--authorization-mode=RBAC",
        f"--client-ca-file={client_ca}",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={signing_key}",
        f"--service-account-signing-key-file={signing_key}",
        f"--requestheader-client-ca-file={proxy_ca}",
        f"--requestheader-allowed-names={FRONT_PROXY_USER}",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        f"--proxy-client-cert-file={proxy_pair}",
        f"--proxy-client-key-file={proxy_pair}",
        f"--disable-admission-plugins={disabled}",
    ]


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
