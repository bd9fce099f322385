# The first process of a machine: containerd, then the kubelet, which gets this script's arguments.
# machine.py sets the variables.
set -eu
here=$(dirname "$0")

hostname "$NAME"
mkdir -p /run/node/cni
cp "$here/kubelet.yaml" "$DISK/kubeconfig" "$DISK/ca.crt" /run/node
cp "$here/cni.conflist" /run/node/cni
sed "s|@SANDBOX_IMAGE@|$SANDBOX_IMAGE|; s|@CNI_PLUGINS@|$CNI_PLUGINS|" "$here/containerd.toml" \
    > /run/node/containerd.toml
mount --bind "$LOGS" /var/log
mount --bind "$DISK" /var/lib
mount --make-rshared /

containerd --config /run/node/containerd.toml > /var/log/containerd.log 2>&1 &
# ctr waits for the socket to exist, but gives up if containerd has yet to listen on it.
ctr --connect-timeout 60s version || { sleep 5; ctr version; }
if [ "$ARCHIVES" ]; then
    for archive in "$ARCHIVES"/*.tar; do
        ctr --namespace k8s.io images import "$archive"
    done
fi

# The shell stays, since the first process must reap the orphans that containerd leaves.
"$KUBELET" --config /run/node/kubelet.yaml --kubeconfig /run/node/kubeconfig --cloud-provider external "$@" \
    > /var/log/kubelet.log 2>&1 &
wait $!
