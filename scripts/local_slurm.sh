#!/usr/bin/env bash
# Usage: local_slurm.sh COMMAND...
# Runs a command beside a one-node Slurm of its own. Needs root, iproute2, and Debian's munge and
# slurm-wlm. The daemons see only a private loopback network, and end with the command.
set -euo pipefail

if [ $$ != 1 ]; then
    exec unshare --net --pid --fork --kill-child --mount-proc "$0" "$@"
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, the resolver thinks there is no IPv4

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
chmod 755 "$folder"
mkdir "$folder/state" "$folder/spool"
export SLURM_CONF=$folder/slurm.conf
node=$(hostname --short)
cat >"$SLURM_CONF" <<TEXT
ClusterName=local
SlurmctldHost=$node(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
MailProg=/bin/true
NodeName=$node NodeAddr=127.0.0.1 CPUs=2 RealMemory=8192
PartitionName=local Nodes=ALL Default=YES
TEXT

mungekey --create --keyfile "$folder/munge.key"
munged --key-file "$folder/munge.key" --socket "$folder/munge.socket" \
    --pid-file "$folder/munge.pid" --log-file "$folder/munge.log" --seed-file "$folder/munge.seed"
slurmctld
slurmd
for _ in {1..60}; do
    if [ "$(sinfo --noheader --format %t)" = idle ]; then
        "$@"
        exit
    fi
    sleep 0.5
done
echo "Slurm did not start:" >&2
tail "$folder"/*.log >&2
exit 1
