#!/usr/bin/env bash
# Runs one node. It starts as root of the user namespace, on the nodes' network.
#   node.sh NAME NUMBER ADDRESS POD_RANGE MACHINE_ADDRESS
set -euo pipefail
umask 022
name="$1" number="$2" address="$3" pods="$4" machine="$5"
cd "/mnt/$name"

if (($$ != 1)); then
  # However this shell ends, the node's first process is killed, and with it all the others.
  setpriv --pdeathsig KILL unshare --fork --kill-child --mount --mount-proc --net --pid --uts --ipc --cgroup \
    bash /mnt/node.sh "$@" 3</proc/self/ns/net
  exit
fi

on_switch() {
  nsenter --net=/proc/self/fd/3 "$@"
}

# Each program holds the lock that is standard input, so the node counts as running until the last has ended.
start() {
  "$@" <&0 3<&- &
}

await() {
  until "$@" >/dev/null 2>&1; do
    # shellcheck disable=SC2046
    kill -0 $(jobs -p)
    sleep 0.2
  done
}

disk="/mnt/memory/$name"
mkdir -p "$disk/lib" "$disk/log"
mount --bind "$disk/lib" /var/lib
mount --bind "$disk/log" /var/log
mount -t tmpfs -o mode=755 tmpfs /run
# With no name server to wait for, a pull fails at once.
[[ ! -e /etc/resolv.conf ]] || mount --bind /dev/null /etc/resolv.conf
mount --make-rshared /
xargs mkdir -p <volumes
busybox hostname "$name"

# The link of the node's last run may not be gone yet.
on_switch ip link delete "node$number" 2>/dev/null || true
ip link add eth0 address "$(printf '02:00:00:00:00:%02x' "$number")" type veth peer name "node$number" netns /proc/self/fd/3
on_switch ip link set "node$number" master switch up
on_switch ip route replace "$pods" via "$address"
ip link set lo up
ip address add "$address/24" dev eth0
ip link set eth0 up
ip route add default via "$machine"
echo 1 >/proc/sys/net/ipv4/ip_forward

start containerd --config containerd.toml
export CONTAINERD_ADDRESS="$disk/containerd.sock"
await ctr version
ctr --namespace k8s.io images import --snapshotter native /mnt/pause.tar

start ./kubelet --config kubelet.json --kubeconfig "$PWD/kubeconfig" --hostname-override "$name" --node-ip "$address"
start ./kube-proxy --config kube-proxy.json
start coredns -conf Corefile
for check in 10248/healthz 10256/healthz 8181/ready; do
  await busybox wget -q -O - "http://127.0.0.1:$check"
done
echo "the node is up"

wait -n || true
echo "one of the node's programs ended, so the node ends"
exit 1
