# The format and mount orders.

# By mount order: its device, and the options that name the other devices of a btrfs.
MOUNT_DEVICE=() MOUNT_PEERS=()

format_disks() {
    local order volume type uuid disk any flags
    for order in ${ORDER[format]}; do
        fields "$order" volume type uuid
        disk=${DISK[${volume:--}]}
        [[ $disk && $uuid =~ ^[0-9a-f-]{36}$ ]] || fail bad-orders "The order to format $volume lacks a disk or a UUID."
        case $type in
        ext4) flags=(-F -U "$uuid" -E nodiscard) ;;
        xfs) flags=(-K -m "uuid=$uuid") ;;
        *) fail bad-orders "$type is neither ext4 nor xfs." ;;
        esac
        probe "$disk"
        [[ ${PROBE[$disk UUID]} != "$uuid" ]] || continue
        { is_unsigned "$disk" &&
            { has_zero_ends "$disk" || { [[ ${FIELD[$order.random]} ]] && has_random_ends "$disk"; }; }; } ||
            fail not-blank "$volume is not provably blank, so it was not formatted."
        # The mark outlives a try that is cut off before the mount point's contents are copied.
        act write-failed "$STATE cannot be written." touch "$STATE/unfilled.$uuid.$EPOCH"
        act format-failed "$volume cannot be formatted." "mkfs.$type" -q "${flags[@]}" "/dev/$disk"
        echo change >"$BLOCK/$disk/uevent"
        probe "$disk"
        any=1
    done
    [[ ! $any ]] || settle
}

# Finds each mount's device, and checks it, before the host is told of any.
find_filesystems() {
    local order uuid type path source check read_only volume device found subs checked
    for order in ${ORDER[mount]}; do
        fields "$order" uuid type path source check read_only
        [[ ! $source ]] || continue
        SUBJECT=$path
        items "${FIELD[$order.volumes]}"
        found=() subs=
        for device in $DEVICES; do
            is_filesystem "$device" && [[ $uuid && ${PROBE[$device UUID]} == "$uuid" ]] || continue
            for volume in "${ITEMS[@]}"; do
                has "${VOLUMES_OF[$device]}" "$volume" && found+=("$device") subs+=" ${PROBE[$device UUID_SUB]}" && break
            done
        done
        device=${found[0]}
        [[ $device && ${PROBE[$device TYPE]} == "${type:-${PROBE[$device TYPE]}}" ]] ||
            fail wrong-filesystem "${ITEMS[*]} has no $type file system with the UUID $uuid."
        union "$subs"
        split "$R"
        ((${#found[@]} == 1 || ${#found[@]} == ${#WORDS[@]})) ||
            fail wrong-filesystem "More than one file system on ${ITEMS[*]} has the UUID $uuid."
        if [[ ${PROBE[$device TYPE]} == btrfs ]]; then
            # The kernel would take a clone for one more path to the btrfs that it has mounted.
            [[ ! -e /sys/fs/btrfs/$uuid ]] || has_superblock "$device" ||
                fail wrong-filesystem "Another btrfs with the UUID $uuid is mounted."
            printf -v "MOUNT_PEERS[$order]" ,device=/dev/%s "${found[@]}"
        fi
        MOUNT_DEVICE[order]=$device
        if [[ $read_only ]]; then
            for device in "${found[@]}"; do
                has_superblock "$device" && continue
                : >"$VOLATILE/read-only.$device"
                act mount-failed "$device cannot be made read-only." blockdev --setro "/dev/$device"
            done
        elif [[ $check ]] && ! has_superblock "$device" && ! has "$checked" "$device"; then
            check_filesystem "$order"
            checked+=" $device"
        fi
    done
    SUBJECT=
}

# Replays the journal and repairs nothing. The second e2fsck reads everything only if the kernel has recorded errors.
check_filesystem() {
    local device=${MOUNT_DEVICE[$1]} message
    message="The file system on ${VOLUMES_OF[$device]} is damaged, and was not repaired."
    if [[ ${PROBE[$device TYPE]} == ext[234] ]]; then
        give_way
        run e2fsck -p -E journal_only "/dev/$device" || (($? < 4)) || fail_with_log filesystem-damaged "$message"
        act filesystem-damaged "$message" e2fsck -n "/dev/$device"
    else
        in_private "$1" true || fail_with_log filesystem-damaged "$message"
    fi
}

# in_private ORDER COMMAND...: runs a command with the file system mounted where systemd does not see it, and from where
# it vanishes if we are killed.
in_private() {
    local device=${MOUNT_DEVICE[$1]} options=rw${MOUNT_PEERS[$1]}
    [[ ${PROBE[$device TYPE]} != xfs ]] || options+=,nouuid
    act write-failed "$VOLATILE cannot be written." mkdir -p "$VOLATILE/private"
    # shellcheck disable=SC2016
    run unshare -m sh -ec 'mount --make-rslave /; mount -t "$1" -o "$2" "$3" "$0"; shift 3; "$@"; umount "$0"' \
        "$VOLATILE/private" "${PROBE[$device TYPE]}" "$options" "/dev/$device" "${@:2}"
}

mount_all() {
    local order path source
    for order in ${ORDER[mount]}; do
        fields "$order" path source
        SUBJECT=$path
        # A link on a volume that was just mounted could lead anywhere, and the planner has not seen it.
        resolve "$path"
        [[ $R == "$path" ]] || fail mount-failed "$path is not a plain path: it leads to $R."
        read_mounts
        is_in_place "$order" && continue
        if mount_at "$path" && [[ ${M_TYPE[MOUNT]} != autofs ]]; then
            { is_dead "$MOUNT" && run umount -- "$path"; } || fail mount-failed "${M_SOURCE[MOUNT]} is mounted at $path."
        fi
        if [[ $source ]]; then bind_one "$order"; else mount_one "$order"; fi
    done
    SUBJECT=
    confirm_mounts
}

is_in_place() {
    local path source read_only
    fields "$1" path source read_only
    mount_at "$path" && [[ ${M_DEVICE[MOUNT]} ]] || return
    [[ ! $read_only || ${M_OPTIONS[MOUNT]} == ro,* ]] || return
    if [[ $source ]]; then
        [[ $path -ef $source ]]
    else
        [[ ${M_DEVICE[MOUNT]} == "${MOUNT_DEVICE[$1]}" || ${MOUNT_PEERS[$1]}, == */"${M_DEVICE[MOUNT]}",* ]]
    fi
}

confirm_mounts() {
    local order path
    read_mounts
    for order in ${ORDER[mount]}; do
        fields "$order" path
        is_in_place "$order" || SUBJECT=$path fail mount-lost "$path was mounted, and then something unmounted it."
    done
}

mount_one() {
    local path options uuid read_only device=${MOUNT_DEVICE[$1]} type extra extras=(',rw')
    fields "$1" path options uuid read_only
    type=${PROBE[$device TYPE]}
    make_dir "$1" "$path"
    if [[ -e $STATE/unfilled.$uuid.$EPOCH ]]; then
        in_private "$1" cp -ax -- "$path/." "$VOLATILE/private" ||
            fail_with_log format-failed "The contents of $path cannot be copied to the new file system."
        act write-failed "$STATE cannot be written." rm "$STATE/unfilled.$uuid.$EPOCH"
    fi
    start_automount "$path"
    case $read_only:$type in
    :*) [[ ,$options, != *,ro,* ]] || extras=('') ;;
    *:ext[34]) extras=(',ro,noload') ;;
    *:xfs) extras=(',ro,norecovery,nouuid') ;;
    *:btrfs) extras=(',ro,rescue=nologreplay' ',ro,nologreplay') ;;
    *) extras=(',ro') ;;
    esac
    for extra in "${extras[@]}"; do
        give_way
        # Without -w, mount falls back to read-only by itself.
        [[ $extra == ,rw ]] && R=-w || R=-r
        run mount "$R" -t "$type" -o "${options:-defaults}${MOUNT_PEERS[$1]}$extra" -- "/dev/$device" "$path" && return
    done
    # systemd may have been quicker.
    read_mounts
    is_in_place "$1" || fail_with_log mount-failed "${VOLUMES_OF[$device]} cannot be mounted at $path."
}

bind_one() {
    local path source options read_only
    fields "$1" path source options read_only
    resolve "$source"
    [[ $R == "$source" && -e $R ]] && device_at "$R" ||
        fail mount-failed "$source, which is to be bound to $path, is not a plain path on the volumes."
    if [[ -d $source ]]; then
        make_dir "$1" "$path"
    elif [[ ! -e $path ]]; then
        make_dir "$1" "${path%/*}"
        act mount-failed "$path cannot be made." touch -- "$path"
    fi
    options=bind${options:+,$options}${read_only:+,ro}
    act mount-failed "$source cannot be bound to $path." mount -o "$options" -- "$source" "$path"
    # mount before 2.27 ignores a bind's flags.
    read_mounts
    mount_at "$path"
    [[ ,$options, != *,ro,* || ${M_OPTIONS[MOUNT]} == ro,* ]] ||
        act mount-failed "$path cannot be made read-only." mount -o remount,bind,ro -- "$source" "$path"
}

# make_dir ORDER PATH: what is made on the host is written down first, so that a release can remove it again.
make_dir() {
    local dir=$2 made
    while [[ $dir && ! -e $dir ]]; do
        made=$dir$'\n'$made dir=${dir%/*}
    done
    [[ $made ]] || return 0
    items "${FIELD[$1.volumes]}"
    device_at "${dir:-/}" || printf %s "$made" >>"$STATE/made.${ITEMS[0]:-${VOLUMES%% *}}"
    # apply_seals puts it back.
    [[ -s $STATE/sealed ]] && run grep -xFe "${dir:-/}" "$STATE/sealed" && on_bare chattr -i "$dir"
    act mount-failed "$2 cannot be made." mkdir -p -- "$2"
}

# An automount cannot start on a mount point, so it goes first, and the mount on top of it.
start_automount() {
    local line likely=${ORDER[unshelve]} unit
    each add text
    for line in "${ITEMS[@]}"; do
        [[ $line != *x-systemd.automount* ]] || likely=1
    done
    each start unit
    [[ $likely || ${ITEMS[*]} == *.automount* ]] || return 0
    unit=$(systemd-escape --path --suffix=automount "$1")
    show_units "$unit"
    [[ ${UNIT[$unit LoadState]} == loaded ]] || return 0
    [[ ${UNIT[$unit WantedBy]}${UNIT[$unit RequiredBy]} ]] || has "${ITEMS[*]}" "$unit" || return 0
    act mount-failed "$unit does not start." systemctl start -- "$unit"
}
