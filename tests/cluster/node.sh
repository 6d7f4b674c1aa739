#!/usr/bin/env bash
# A cluster of one node, for node.py to run in namespaces of its own. It prints "ready" and waits.
set -euo pipefail
exec 3>&1 1>&2

here=$PWD pki=$PWD/pki name=node address=10.77.0.1 services=10.96.0.0/16 pods=10.244.0.0/24
export KUBECONFIG=$here/super-admin.conf CONTAINERD_ADDRESS=/run/containerd/containerd.sock
mkdir logs cni

start() { "$@" >"logs/$1.log" 2>&1 3>&- & }
retry() {
    for _ in $(seq 240); do
        "$@" >logs/last-try.log 2>&1 && return
        sleep 0.5
    done
    return 1
}

for place in /run /var/log /var/lib /opt; do mount -t tmpfs tmpfs $place; done
mount --make-rshared /
hostname $name
ip link set lo up
# A bridge, since not every kernel has the dummy device.
ip link add uplink type bridge
ip address add $address/24 dev uplink
ip link set uplink up
ip route add default dev uplink
echo 1 >/proc/sys/net/ipv4/ip_forward

kubeadm_flags=(--cert-dir "$pki" --apiserver-advertise-address $address --kubernetes-version "$KUBERNETES_VERSION")
kubeadm init phase certs all "${kubeadm_flags[@]}" --service-cidr $services >logs/kubeadm.log
kubeadm init phase kubeconfig all "${kubeadm_flags[@]}" --kubeconfig-dir "$here" >>logs/kubeadm.log

# The tests' client reads credentials from files.
for part in key-data:admin.key certificate-data:admin.crt; do
    awk "/client-${part%:*}/ { print \$2 }" "$KUBECONFIG" | base64 --decode >"${part#*:}"
done

cat >cni/10-pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "$pods", "routes": [{"dst": "0.0.0.0/0"}]}}
]}
END
# In a user namespace there are no cgroups to make, so resource limits are not enforced.
cat >containerd.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$PAUSE_IMAGE"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$here/cni"
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
authentication: {x509: {clientCAFile: $pki/ca.crt}}
containerRuntimeEndpoint: unix://$CONTAINERD_ADDRESS
cgroupsPerQOS: false
enforceNodeAllocatable: []
cpuCFSQuota: false
failSwapOn: false
failCgroupV1: false
evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
imageGCHighThresholdPercent: 100
volumePluginDir: /var/lib/kubelet/volume-plugins
END

start etcd --data-dir /var/lib/etcd --unsafe-no-fsync
start containerd --config containerd.toml
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $address \
    --service-cluster-ip-range $services --authorization-mode Node,RBAC --allow-privileged \
    --client-ca-file "$pki/ca.crt" \
    --tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key" \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file "$pki/sa.pub" --service-account-signing-key-file "$pki/sa.key" \
    --kubelet-client-certificate "$pki/apiserver-kubelet-client.crt" \
    --kubelet-client-key "$pki/apiserver-kubelet-client.key" \
    --kubelet-preferred-address-types InternalIP \
    --requestheader-client-ca-file "$pki/front-proxy-ca.crt" \
    --requestheader-allowed-names front-proxy-client \
    --requestheader-username-headers X-Remote-User --requestheader-group-headers X-Remote-Group \
    --requestheader-extra-headers-prefix X-Remote-Extra- \
    --proxy-client-cert-file "$pki/front-proxy-client.crt" \
    --proxy-client-key-file "$pki/front-proxy-client.key"
retry ctr version
for archive in images/*.tar; do ctr --namespace k8s.io images import "$archive" >>logs/ctr.log; done
retry kubectl get --raw /readyz

kubectl create clusterrolebinding kubeadm --clusterrole cluster-admin --group kubeadm:cluster-admins
start kube-controller-manager --kubeconfig controller-manager.conf --leader-elect=false \
    --use-service-account-credentials --root-ca-file "$pki/ca.crt" \
    --service-account-private-key-file "$pki/sa.key" --flex-volume-plugin-dir /var/lib/flex
start kube-scheduler --kubeconfig scheduler.conf --leader-elect=false
start kubelet --config kubelet.yaml --kubeconfig kubelet.conf --node-ip $address
start kube-proxy --kubeconfig "$KUBECONFIG" --proxy-mode iptables --masquerade-all --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
retry kubectl wait --for condition=Ready node/$name --timeout 0
retry kubectl get serviceaccount default

echo ready >&3
wait
