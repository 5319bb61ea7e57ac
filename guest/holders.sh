# What keeps the disks in use. Processes are found by device number, so one that uses the directory under a vanished mount
# is never taken for a holder.

# By pid: the volumes that it holds, and one example of how.
P_VOLUMES=() P_HOW=()
# The kernel's own holders.
K_VOLUMES=() K_HOW=()
# By mount id in any namespace, and by the device number that stat gives.
DEVICE_OF_MOUNT=()
declare -A DEVICE_OF_FILE

# process_holds PID DEVICE HOW
process_holds() {
    has "${P_VOLUMES[$1]}" "${VOLUMES_OF[$2]}" || P_VOLUMES[$1]+=" ${VOLUMES_OF[$2]}"
    : "${P_HOW[$1]:=$3}"
}

# kernel_holds DEVICE HOW
kernel_holds() {
    K_VOLUMES+=("${VOLUMES_OF[$1]}")
    K_HOW+=("$2")
}

find_kernel_holders() {
    local path _ file device
    K_VOLUMES=() K_HOW=()
    while read -r path _; do
        unmangle "$path"
        path=$R
        device_at "$path" && kernel_holds "$R" "swap on $path"
    done </proc/swaps
    for file in /sys/block/loop*/loop/backing_file; do
        first_line "$file"
        path=$R file=${file#/sys/block/}
        device_at "$path" && kernel_holds "$R" "loop device /dev/${file%%/*} on $path"
    done
    if [[ -e /proc/fs/nfsd/exports && -e /var/lib/nfs/etab ]]; then
        while read -r path _; do
            unmangle "$path"
            path=$R
            device_at "$path" && kernel_holds "$R" "NFS export of $path"
        done </var/lib/nfs/etab
    fi
    for device in $DEVICES; do
        kind_of "$device"
        [[ $R != other ]] || kernel_holds "$device" "block device $device, which is not LVM, RAID or LUKS"
        # The kernel shows nowhere whether these are in use, so they are never proved free.
        first_line "$BLOCK/$device/dev"
        [[ -e /run/udev/data/b$R ]] || continue
        while read -r file; do
            [[ $file =~ ^E:ID_FS_TYPE=(zfs_member|jbd|xfs_external_log|oracleasm)$ ]] &&
                kernel_holds "$device" "${BASH_REMATCH[1]} on $device, which may be in use"
        done <"/run/udev/data/b$R"
    done
}

find_process_holders() {
    local key device major minor number numbers maps sockets btrfs kind path inode _ lines line
    DEVICE_OF_MOUNT=() P_VOLUMES=() P_HOW=() DEVICE_OF_FILE=()
    for key in $OUR_MOUNTS; do
        DEVICE_OF+=(["${M_NUMBER[key]}"]=${M_DEVICE[key]})
    done
    for key in "${!DEVICE_OF[@]}"; do
        [[ $key =~ ^([0-9]+):([0-9]+)$ ]] || continue
        major=${BASH_REMATCH[1]} minor=${BASH_REMATCH[2]}
        number=$((major << 8 | minor & 255 | minor >> 8 << 20))
        DEVICE_OF_FILE[$number]=${DEVICE_OF[$key]}
        printf -v maps '%s|%02x:%02x' "$maps" "$major" "$minor"
    done
    [[ $maps ]] || return 0
    numbers=${!DEVICE_OF_FILE[*]}
    for device in $DEVICES; do
        for path in /sys/fs/btrfs/*/devices/"$device"; do btrfs=1; done
    done
    # A bound socket holds its mount, though its descriptor is on no disk.
    run awk '$8 ~ /^\// && $8 !~ /^\/(run|dev)\//' /proc/net/unix
    while read -r _ _ _ _ _ _ inode path; do
        [[ -S $path ]] && device_at "$path" && DEVICE_OF_FILE[s$inode]=$R sockets+=" $inode"
    done <"$OUT"

    list_open_files "$numbers" "$sockets" "$btrfs"
    mapfile -t lines <"$OUT"
    find_namespace_holders "${lines[@]}"
    for line in "${lines[@]}"; do
        # shellcheck disable=SC2086
        set -- $line
        kind=$1 key=$2 path=$4
        case $kind in
        namespace) continue ;;
        block) for device in $DEVICES ''; do [[ $path -ef /dev/$device ]] && break; done ;;
        subvolume) device_of_subvolume "$key" "$path" && device=$R ;;
        *) device=${DEVICE_OF_FILE[$key]} ;;
        esac
        [[ ! $device ]] || process_holds "$3" "$device" "$path"
    done

    run grep -sHEm1 "^[^ ]+ [^ ]+ [^ ]+ (${maps#|}) " /proc/[0-9]*/maps
    (($? <= 2)) || fail_with_log probe-failed "The processes' mapped files cannot be listed."
    while read -r line _ _ key _ path; do
        line=${line#/proc/}
        process_holds "${line%%/*}" "${DEVICE_OF[$((16#${key%:*})):$((16#${key#*:}))]}" "mapped file $path"
    done <"$OUT"
}

# list_open_files DEVICE_NUMBERS SOCKET_INODES BTRFS: writes `KIND KEY PID LINK` once for each process and device, and
# `namespace INODE PID...` for each mount namespace. Processes come and go, so find may well exit 1.
list_open_files() {
    timeout -s KILL 45 find -L /proc/[0-9]*/{fd,cwd,root,ns/mnt} -maxdepth 1 \
        \( -name fd -o -printf '%D %y %i %p\n' -prune \) 2>/dev/null |
        awk -v numbers="$1" -v sockets="$2" -v btrfs="$3" '
            BEGIN {
                for (i = split(numbers, word, " "); i; i--) ours[word[i]]
                for (i = split(sockets, word, " "); i; i--) bound[word[i]]
            }
            function hit(kind, key) {
                split($4, part, "/")
                if (kind == "namespace") pids[key] = pids[key] " " part[3]
                else if (!seen[part[3], key]++) print kind, key, part[3], $4
            }
            $1 in ours { hit("file", $1); next }
            $2 == "s" { if ($3 in bound) hit("file", "s" $3); next }
            $2 == "b" { hit("block", "b" $3); next }
            $4 ~ /mnt$/ { hit("namespace", $3); next }
            btrfs && $2 ~ /[fd]/ && int($1 / 256) % 4096 == 0 { hit("subvolume", $1) }
            END {
                for (key in pids) { print "namespace", key pids[key]; any = 1 }
                exit !any
            }' >"$OUT"
    [[ ${PIPESTATUS[*]} == [01]' 0' ]] ||
        fail probe-failed "The open files cannot be listed; a network file system may be hanging."
}

# device_of_subvolume NUMBER LINK: each btrfs subvolume has a device number of its own, so ask which mount a file is on.
device_of_subvolume() {
    local key value info=${2/\/fd\//\/fdinfo\/}
    if [[ ! ${DEVICE_OF_FILE[$1]+known} ]]; then
        [[ $info != "$2" ]] || info=/proc/$$/fdinfo/7
        {
            [[ $2 == */fd/* ]] || exec 7<"$2"
            while read -r key value; do
                [[ $key != mnt_id: ]] || DEVICE_OF_FILE[$1]=${DEVICE_OF_MOUNT[value]}
            done <"$info"
            exec 7<&-
        } 2>/dev/null
    fi
    R=${DEVICE_OF_FILE[$1]}
}

# Sets HELD to the volumes that are not free. It goes by the last search for holders.
find_held() {
    local device id
    HELD="${K_VOLUMES[*]} ${P_VOLUMES[*]}"
    for id in $OUR_MOUNTS; do
        HELD+=" ${VOLUMES_OF[${M_DEVICE[id]}]}"
    done
    for device in $DEVICES; do
        if has_superblock "$device" || is_layer "$device"; then HELD+=" ${VOLUMES_OF[$device]}"; fi
    done
    in_order "$HELD"
    HELD=$R
}
