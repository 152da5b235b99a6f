# Boots the root at $ROOT as the machine $NAME in the cgroups "$@", and runs
# until it is off. It is started in the machine's network namespace.
for cgroup; do echo $$ >"$cgroup/cgroup.procs"; done

exec unshare --cgroup --mount --uts --ipc --pid --fork --kill-child --mount-proc sh -euc '
# Mounted afresh, the hierarchies show only what is the machine'\''s.
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
while IFS=: read -r _ controllers _; do
	name=${controllers#name=}
	dir=/sys/fs/cgroup/${name:-unified}
	mkdir "$dir"
	case $controllers in
	"") mount -t cgroup2 cgroup2 "$dir" ;;
	name=*) mount -t cgroup -o "none,$controllers" cgroup "$dir" ;;
	*) mount -t cgroup -o "$controllers" cgroup "$dir" ;;
	esac
done </proc/self/cgroup

export SYSTEMD_NSPAWN_API_VFS_WRITABLE=network SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=0 SYSTEMD_NSPAWN_LOCK=0
exec systemd-nspawn --boot --directory="$ROOT" --machine="$NAME" --register=no --keep-unit \
	--console=pipe --resolv-conf=off --timezone=off --link-journal=no \
	--capability=CAP_NET_ADMIN --system-call-filter="@keyring bpf" \
	--bind=/dev/null:/dev/kmsg --bind-ro="$HARDWARE:/run/hardware" \
	--bind="$STATE/containerd:/var/lib/containerd" --bind="$STATE/kubelet:/var/lib/kubelet"
'
