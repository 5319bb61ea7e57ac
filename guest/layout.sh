# The disk, filesystem, mount and twin records.

# The host's devices by tag, such as UUID=..., and their UUID_SUB, which tells the members of an array from clones.
declare -A TAGGED SUB_UUID
# By device of ours: the id of the file system on it.
declare -A FS_OF
declare -A MEMBERS NEEDS
# LVM: the group's UUID by device, and by that its name and its devices, with ? for a missing one.
declare -A GROUP_OF GROUP_NAME GROUP_DEVICES

read_tags() {
    local line device
    run timeout 45 blkid -c /dev/null -o export
    [[ $? == [02] ]] || fail_with_log probe-failed "The host's disks cannot be probed."
    # shellcheck disable=SC2162 # blkid escapes with backslashes.
    while read line; do
        case $line in
        DEVNAME=*) kernel_name "${line#*=}" && device=$R || device=${line##*/} ;;
        UUID_SUB=*) SUB_UUID[$device]=${line#*=} ;;
        UUID=* | LABEL=* | PARTUUID=* | PARTLABEL=*) TAGGED[$line]+=" $device" ;;
        esac
    done <"$OUT"
}

# Sets PEERS to the devices of the same array or btrfs as $1, itself first.
find_peers() {
    local device seen=${PROBE[$1 UUID_SUB]}
    PEERS=$1
    # Ours come first, so that a clone of one of them is passed over.
    for device in $DEVICES ${TAGGED[UUID=${PROBE[$1 UUID]}]}; do
        has "${TAGGED[UUID=${PROBE[$1 UUID]}]}" "$device" && [[ ${SUB_UUID[$device]} ]] &&
            ! has "$seen" "${SUB_UUID[$device]}" && PEERS+=" $device" seen+=" ${SUB_UUID[$device]}"
    done
}

# Adds to UNDER the volumes that a device of the host is built on.
add_volumes_under() {
    local entry below=("$BLOCK/$1"/slaves/*)
    [[ ! -e $BLOCK/$1/partition ]] || below=(/sys/block/*/"$1"/)
    for entry in "${below[@]}"; do
        entry=${entry%/"$1"/}
        add_volumes_under "${entry##*/}"
    done
    [[ ${below[0]} ]] && return
    if [[ ${VOLUMES_OF[$1]} ]]; then UNDER+=" ${VOLUMES_OF[$1]}"; elif serial_of "$1"; then UNDER+=" $R"; else UNDER+=' ?'; fi
}

read_groups() {
    local path uuid name
    [[ ! $GROUPS_READ ]] && have pvs || return 0
    GROUPS_READ=1
    must probe-failed "LVM cannot list its physical volumes." pvs --readonly --noheadings -o pv_name,vg_uuid,vg_name --separator =
    while IFS='=' read -r path uuid name; do
        kernel_name "${path##* }" || R='?'
        # One that is in no group is a group to itself.
        : "${uuid:=$R}"
        GROUP_OF[$R]=$uuid GROUP_NAME[$uuid]=$name GROUP_DEVICES[$uuid]+=" $R"
    done <"$OUT"
}

# Whether the host has an LVM group of this name on none of our volumes.
has_other_group() {
    local uuid device
    read_groups
    for uuid in "${!GROUP_NAME[@]}"; do
        [[ ${GROUP_NAME[$uuid]} == "$1" ]] || continue
        for device in $DEVICES; do
            [[ ${GROUP_OF[$device]} != "$uuid" ]] || continue 2
        done
        return 0
    done
    return 1
}

# expect_peers COUNT: an unknown count is taken as one too many.
expect_peers() {
    split "$PEERS"
    [[ $1 ]] && ((${#WORDS[@]} >= $1)) || PEERS+=' ?'
}

find_members() {
    local device need group peer volume peers
    for volume in $VOLUMES; do
        MEMBERS[$volume]=$volume
    done
    for device in $DEVICES; do
        need='' PEERS=$device
        case ${PROBE[$device TYPE]} in
        crypto_LUKS)
            need=luks:${PROBE[$device UUID]}
            crypttab_entry "${need#*:}" && [[ ,$C_OPTIONS, != *,nofail,* && ,$C_OPTIONS, != *,noauto,* ]] &&
                note crypttab-waits "$C_NAME in /etc/crypttab lacks nofail, so a boot without the volume will wait for it."
            ;;
        LVM2_member)
            read_groups
            group=${GROUP_OF[$device]:-none}
            need="lvm ${GROUP_NAME[$group]:+lvm:${GROUP_NAME[$group]}}" PEERS+=${GROUP_DEVICES[$group]:- ?}
            ;;
        linux_raid_member)
            need=raid
            find_peers "$device"
            expect_peers "$(mdadm --examine --export "/dev/$device" 2>/dev/null | awk -F= '$1 == "MD_DEVICES" { print $2 }')"
            ;;
        btrfs)
            find_peers "$device"
            # shellcheck disable=SC2086
            share_volumes $PEERS
            for peer in $PEERS; do
                [[ ! ${VOLUMES_OF[$peer]} ]] || : "${FS_OF[$peer]:=$device}"
            done
            number_at "$device" $((65536 + 136)) 8 && expect_peers "$R"
            ;;
        esac
        UNDER=
        split "$PEERS"
        peers=("${WORDS[@]}")
        for peer in "${peers[@]}"; do
            add_volumes_under "$peer"
        done
        for volume in ${VOLUMES_OF[$device]}; do
            UNDER+=" ${MEMBERS[$volume]}" NEEDS[$volume]+=" $need"
        done
        for volume in $VOLUMES; do
            has "$UNDER" "$volume" && UNDER+=" ${MEMBERS[$volume]}"
        done
        union "$UNDER"
        for volume in $VOLUMES; do
            has "$UNDER" "$volume" && MEMBERS[$volume]=$R
        done
    done
}

# number_at DEVICE OFFSET LENGTH [big]: sets R to an integer in a superblock.
number_at() {
    local byte shift=0 bytes
    bytes=$(od -An -v -tu1 "-j$2" "-N$3" "/dev/$1") || return
    R=0
    for byte in $bytes; do
        if [[ $4 ]]; then R=$((R << 8 | byte)); else R=$((R | byte << shift)) shift=$((shift + 8)); fi
    done
}

report_disks() {
    local volume disk flags
    for volume in $VOLUMES; do
        disk=${DISK[$volume]} flags=()
        if [[ ! $disk ]]; then
            emit nodisk "volume=$volume" "message=${NO_DISK[$volume]}"
            continue
        fi
        if is_unsigned "$disk"; then
            flags+=(unsigned=1)
            if has_zero_ends "$disk"; then flags+=(blank=1); elif has_random_ends "$disk"; then flags+=(random=1); fi
        fi
        has "$HELD" "$volume" || flags+=(free=1)
        union "${NEEDS[$volume]}"
        emit disk "volume=$volume" "name=$disk" "${flags[@]}" "members,=${MEMBERS[$volume]}" "needs,=$R"
    done
}

report_filesystems() {
    local device id link
    for device in $DEVICES; do
        if is_filesystem "$device"; then
            [[ ${FS_OF[$device]:=$device} == "$device" ]] || continue
            link_of "$device"
            link=$R
            grow_command "$device"
            emit filesystem "id=$device" "volumes,=${VOLUMES_OF[$device]}" "uuid=${PROBE[$device UUID]}" \
                "type=${PROBE[$device TYPE]}" "link=$link" "grow=$R"
        elif [[ ${PROBE[$device FAILED]} ]]; then
            note probe-failed "What is on $device (${VOLUMES_OF[$device]}) cannot be told."
        fi
    done
    for id in $OUR_MOUNTS; do
        device=${FS_OF[${M_DEVICE[id]}]}
        [[ $device ]] || fail probe-failed "The file system that is mounted at ${M_PATH[id]} cannot be read from its disk."
        is_engines "$id" && continue
        unmangle "${M_ROOT[id]}"
        emit mount "fs=$device" "path=${M_PATH[id]}" "root=$R" "options=${M_OPTIONS[id]}"
    done
}

# A link counts only if it bears the volume's id and leads to the device now. A Xen name may differ on the next host.
link_of() {
    local link
    first_line "$BLOCK/$1/dm/name" && R=/dev/mapper/$R && return
    for link in /dev/disk/by-id/{md-uuid-*,nvme-[A-Z]*"${VOLUMES_OF[$1]/-/}"{,-part*}}; do
        [[ $link -ef /dev/$1 ]] && R=$link && return
    done
}

# Sets R to a command, or to nothing unless over a twentieth of the space is out of the file system's reach.
grow_command() {
    local used room target command id disk end entry
    link_of "$1"
    target=${R:-/dev/$1}
    [[ ${PROBE[$1 TYPE]} == ext* ]] || target=MOUNT_POINT
    for id in $OUR_MOUNTS; do
        [[ ${M_DEVICE[id]} == "$1" && ${PROBE[$1 TYPE]} != ext* ]] && printf -v target %q "${M_PATH[id]}" && break
    done
    case ${PROBE[$1 TYPE]} in
    ext[234])
        command="resize2fs $target"
        number_at "$1" 1028 4 && used=$R && number_at "$1" 1360 4 && used=$((used | R << 32)) &&
            number_at "$1" 1048 4 && used=$((used << 10 + R))
        ;;
    xfs)
        command="xfs_growfs $target"
        number_at "$1" 8 8 big && used=$R && number_at "$1" 4 4 big && used=$((used * R))
        ;;
    btrfs)
        command="btrfs filesystem resize max $target"
        number_at "$1" $((65536 + 209)) 8 && used=$R
        ;;
    esac
    size_of "$1"
    room=$R
    if first_line "$BLOCK/$1/start"; then
        end=$R disk=${DISK[${VOLUMES_OF[$1]%% *}]}
        for entry in "$BLOCK/$disk/$disk"*/start; do
            first_line "$entry" && ((R > end)) && disk=
        done
        size_of "$disk"
        if ((R - end * 512 > room + room / 20)); then
            room=$((R - end * 512))
            link_of "$disk"
            disk=${R:-/dev/$disk}
            first_line "$BLOCK/$1/partition"
            command="growpart $disk $R && $command"
        fi
    fi
    R=
    ((used == 0 || room - used <= room / 20)) || R=$command
}

report_twins() {
    local uuid device pinned
    each uuid uuid
    for device in "${!FS_OF[@]}"; do
        ITEMS+=("${PROBE[$device UUID]}")
    done
    union "${ITEMS[@]}"
    for uuid in $R; do
        first_line /proc/cmdline
        [[ $R == *"$uuid"* ]] && pinned=1 || pinned=
        for device in ${TAGGED[UUID=$uuid]}; do
            [[ ${VOLUMES_OF[$device]} ]] || emit twin "uuid=$uuid" "name=$device" "pinned=$pinned"
        done
    done
}
