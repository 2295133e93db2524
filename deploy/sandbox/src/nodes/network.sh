#!/usr/bin/env bash
# Sets up the nodes' network, and then relays its ports. It runs as root of the user namespace, in the shared folder.
#   network.sh MACHINE_ADDRESS PORT...
set -euo pipefail
umask 022
machine="$1"
shift

mount --no-canonicalize --rbind . /mnt
cd /mnt
# The nodes' disks. They outlast a node's restart, and vanish with the network.
mount -t tmpfs -o mode=755 tmpfs memory

ip link set lo up
ip link add switch address 02:00:00:00:01:00 type bridge
ip address add "$machine/24" dev switch
ip link set switch up
echo 1 >/proc/sys/net/ipv4/ip_forward

exec towline sandbox relay "$@"
