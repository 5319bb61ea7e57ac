# Letting go of the disks: stray processes, mounts, layers.

# The end orders. Each round searches again, so only a process that holds a disk right now is signalled.
end_strays() {
    local signal pid unit units targets until
    each end unit
    units=("${ITEMS[@]}")
    [[ ${units[0]} ]] || return 0
    for signal in TERM KILL KILL; do
        show_units "${units[@]}"
        read_mounts
        find_process_holders
        name_holders
        targets=
        for pid in "${!P_VOLUMES[@]}"; do
            unit=${P_UNIT[pid]}
            has "${units[*]}" "$unit" && ! has "1 $$ ${UNIT[$unit MainPID]}" "$pid" && targets+=" $pid"
        done
        [[ $targets ]] || return 0
        give_way
        # shellcheck disable=SC2086
        kill -$signal $targets 2>/dev/null
        budget $((STOP_LIMIT < 10 ? STOP_LIMIT : 10))
        until=$R
        for pid in $targets; do
            # A zombie has no working directory.
            while [[ -e /proc/$pid/cwd ]] && pause "$until"; do :; done
        done
    done
}

# Unmounts what can be, deepest first. umount goes by path, so a mount that another one hides is left alone.
unmount_all() {
    local id next tried
    while read_mounts; do
        next=
        for id in $OUR_MOUNTS $DEAD_MOUNTS; do
            [[ ${M_PATH[id]} && ! ${M_CHILDREN[id]} ]] && ! has "$tried" "$id" && mount_at "${M_PATH[id]}" &&
                ((MOUNT == id)) && next=$id
        done
        [[ $next ]] || return 0
        tried+=" $next"
        give_way
        run umount -- "${M_PATH[next]}" && stop_automount "${M_PARENT[next]}" "${M_PATH[next]}"
    done
}

# stop_automount MOUNT PATH: only with nothing mounted on it, since systemd would unmount that lazily.
stop_automount() {
    [[ ${M_TYPE[$1]} == autofs && ${M_PATH[$1]} == "$2" ]] || return 0
    run systemctl stop -- "$(systemd-escape --path --suffix=automount "$2")"
}

# Clears the paths in the orders of automounts that are idle, and sets DEAD_MOUNTS to what a volume that is gone has
# left on them.
find_leftovers() {
    local path paths line
    [[ $VOLUMES ]] || return 0
    each guard paths
    paths=("${ITEMS[@]}")
    each drop text
    for line in "${ITEMS[@]}"; do
        parse_fstab_line "$line" && resolve "$E_PATH" && paths+=("$R")
    done
    for path in "${paths[@]}"; do
        mount_at "$path" || continue
        stop_automount "$MOUNT" "$path"
        ((${#NO_DISK[@]})) && is_dead "$MOUNT" && DEAD_MOUNTS+=" $MOUNT"
    done
}

# Closes the layers from the top down. What will not close is found by the proof.
close_layers() {
    local device layers uuid
    for device in $DEVICES; do
        ! is_layer "$device" || layers="$device $layers"
        [[ -e $VOLATILE/read-only.$device ]] && ! has_superblock "$device" && run blockdev --setrw "/dev/$device" &&
            run rm "$VOLATILE/read-only.$device"
    done
    [[ $layers ]] || return 0
    hide_from_udev
    for device in $layers; do
        [[ -e $BLOCK/$device ]] && ! has_superblock "$device" || continue
        give_way
        kind_of "$device"
        case $R in
        lvm)
            first_line "$BLOCK/$device/dm/uuid"
            uuid=${R:4:6}-${R:10:4}-${R:14:4}-${R:18:4}-${R:22:4}-${R:26:4}-${R:30:6}
            run vgchange -an --select "vg_uuid=$uuid"
            ;;
        luks) first_line "$BLOCK/$device/dm/name" && run dmsetup remove "$R" ;;
        raid) run mdadm --stop "/dev/$device" ;;
        esac
    done
    run udevadm settle --timeout=10
    find_devices
}

# Any change event would have udev assemble the array or activate the group again. The rule goes with the disk.
hide_from_udev() {
    local volume file disk
    [[ -d /run/udev/rules.d ]] || run mkdir -p /run/udev/rules.d
    for volume in "${!DISK[@]}"; do
        file=/run/udev/rules.d/63-ebs-handoff-$volume.rules disk=${DISK[$volume]}
        printf '%s=="%s", ACTION=="%s", %s\n' KERNELS "$disk" change 'ENV{ID_FS_USAGE}=="raid", ENV{ID_FS_TYPE}=""' \
            KERNEL "$disk" remove "RUN+=\"/bin/rm -f $file\"" >"$file"
    done
    run udevadm control --reload
}

# Only once the volume is free: removing a directory also detaches what other namespaces have mounted on it.
remove_made_dirs() {
    local dirs index
    [[ -e $STATE/made.$1 ]] || return 0
    mapfile -t dirs <"$STATE/made.$1"
    for ((index = ${#dirs[@]} - 1; index >= 0; index--)); do
        run rmdir -- "${dirs[index]}"
    done
    run rm "$STATE/made.$1"
}
