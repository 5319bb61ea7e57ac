# The orders that decide what the host does at its next boot: guards, fstab and shelving.

# Everything is checked before anything is changed.
check_orders() {
    local kind item
    for kind in guard stop start shelve unshelve; do
        each $kind unit
        for item in "${ITEMS[@]}"; do
            is_systemd_unit "$item" || is_container "$item" || fail bad-orders "$item is not the name of a unit."
        done
    done
    each guard volume
    for item in "${ITEMS[@]}"; do
        [[ $item =~ ^vol-[0-9a-f]+$ ]] || fail bad-orders "$item is not a volume id."
    done
    for kind in 'guard paths' 'mount path'; do
        each "${kind% *}" "${kind#* }"
        for item in "${ITEMS[@]}"; do
            [[ $item == /?* && $item != *[[:cntrl:]]* ]] || fail bad-orders "$item cannot be a mount point."
        done
    done
}

# It reloads even if no file changed, since an earlier try may have been cut off before its reload.
configure() {
    local order unit
    [[ ${ORDER[guard]}${ORDER[drop]}${ORDER[add]}${ORDER[shelve]}${ORDER[unshelve]}${ORDER[mount]} ]] || return 0
    for order in ${ORDER[guard]}; do
        give_way
        write_guard "$order"
    done
    give_way
    edit_fstab
    each shelve unit
    for unit in "${ITEMS[@]}"; do
        shelve "$unit"
        shelve "${unit%.*}.automount"
    done
    each unshelve unit
    for unit in "${ITEMS[@]}"; do
        unshelve "$unit"
        unshelve "${unit%.*}.automount"
    done
    [[ ! ${ORDER[shelve]}${ORDER[unshelve]} ]] || run sync -f "$SYSTEM" || run sync
    act systemd-failed "systemd does not reload." systemctl daemon-reload
}

# guard_file UNIT VOLUME: a container's guard sits on the unit that starts it at boot.
guard_file() {
    case $1 in
    docker:*) R=$SYSTEM/docker.service.d/ebs-handoff-$2-${1#*:}.conf ;;
    podman:*) R=$SYSTEM/podman-restart.service.d/ebs-handoff-$2-${1#*:}.conf ;;
    *) R=$SYSTEM/$1.d/ebs-handoff-$2.conf ;;
    esac
}

write_guard() {
    local unit volume file paths text old path policy
    fields "$1" unit volume
    guard_file "$unit" "$volume"
    file=$R
    items "${FIELD[$1.paths]}"
    paths=("${ITEMS[@]}")
    if is_container "$unit"; then
        own_policy "$unit" "${paths[@]}"
        policy=$R
    fi
    if [[ ! ${paths[0]} ]]; then
        [[ -e $file ]] || return 0
        [[ ! $policy ]] || set_policy "$unit" "$policy"
        act write-failed "The guard $file cannot be removed." rm -f -- "$file"
        run rmdir -- "${file%/*}"
        return 0
    fi
    text="# guard unit=${FIELD[$1.unit]} volume=$volume paths=${FIELD[$1.paths]}${policy:+ policy=$policy}"$'\n[Unit]\n'
    for path in "${paths[@]}"; do
        # An engine only waits for the mount, as its other containers must start without it. But Podman before 5.1
        # cannot change a restart policy, so there the unit that applies the policy is guarded instead.
        if is_container "$unit" && { [[ $unit == docker:* || $policy != always ]] || can_set_policy podman; }; then
            must write-failed "$path has no unit name." systemd-escape --path --suffix=mount "$path"
            first_line "$OUT"
            text+="After=$R"$'\n'
        else
            # The slash keeps a final space or backslash from being read as syntax.
            path=${path//[%]/%%}/
            text+="AssertPathIsMountPoint=$path"$'\n'
            path=${path//\\/\\\\}
            text+="RequiresMountsFor=\"${path//\"/\\\"}\""$'\n'
        fi
    done
    IFS= read -rd '' old 2>/dev/null <"$file"
    [[ $text == "$old" ]] || { { [[ -d ${file%/*} ]] || run mkdir -p -- "${file%/*}"; } && write_file "$file" "$text"; } ||
        fail_with_log write-failed "The guard $file cannot be written."
}

# own_policy CONTAINER PATH...: sets R to the restart policy that the user gave it. A container that is stored under one
# of the paths has none to manage, as it leaves with the volume.
own_policy() {
    local file path
    show_container "$1"
    guard_file "$1" 'vol-*'
    for file in $R; do
        if read_guard "$file" && [[ $G_UNIT == "$1" && $G_POLICY && ${UNIT[$1 Policy]:-no} == no ]]; then
            R=$G_POLICY
            return
        fi
    done
    resolve "${UNIT[$1 Dir]}"
    for path in "${@:2}"; do
        ! within "$R" "$path" || UNIT[$1 Policy]=
    done
    R=${UNIT[$1 Policy]}
}

can_set_policy() {
    [[ $1 == docker || $(podman update --help 2>&1) == *--restart* ]]
}

set_policy() {
    [[ ${UNIT[$1 LoadState]} == loaded && ${UNIT[$1 Policy]} != "$2" ]] && can_set_policy "${1%%:*}" || return 0
    act engine-failed "The restart policy of $1 cannot be set." "${1%%:*}" update "--restart=$2" "${1#*:}"
    UNIT[$1 Policy]=$2
}

# Seals each guarded container's mount points, and lets it restart by itself only while all of its mounts are here.
# With $1, the volumes are leaving.
guard_containers() {
    local file path unit paths=()
    local -A wanted
    for file in "$SYSTEM"/{docker,podman-restart}.service.d/ebs-handoff-*.conf; do
        read_guard "$file" && is_container "$G_UNIT" || continue
        items "$G_PATHS"
        paths+=("${ITEMS[@]}")
        [[ $G_POLICY ]] || continue
        : "${wanted[$G_UNIT]:=$G_POLICY}"
        for path in "${ITEMS[@]}"; do
            mount_at "$path" && [[ ! $1 || ! ${M_DEVICE[MOUNT]} ]] || wanted[$G_UNIT]=no
        done
    done
    for unit in "${!wanted[@]}"; do
        show_container "$unit"
        set_policy "$unit" "${wanted[$unit]}"
    done
    apply_seals "${paths[@]}"
}

# systemd ignores hidden files, so a rename puts a unit and its links aside. A mask would also block an fstab line for
# the same path, so it is used only for a unit that a package owns.
shelve() {
    local file
    [[ ! -e $SYSTEM/.$1.masked ]] || set -- "$1" masked
    for file in "$SYSTEM"/*.{wants,requires}/"$1" "$SYSTEM/$1"; do
        [[ (-e $file || -L $file) && ! $2 ]] || continue
        act write-failed "$file cannot be put aside." mv -fT -- "$file" "${file%/*}/.$1.shelved"
    done
    for file in {/run,/usr/local/lib,/usr/lib,/lib}/systemd/system/"$1"; do
        [[ -e $file && ! -L $SYSTEM/$1 ]] || continue
        act write-failed "$1 cannot be masked." touch -- "$SYSTEM/.$1.masked"
        act write-failed "$1 cannot be masked." ln -s /dev/null "$SYSTEM/$1"
    done
}

unshelve() {
    local file
    [[ ! -e $SYSTEM/.$1.masked ]] || act write-failed "$1 cannot be unmasked." rm -f -- "$SYSTEM/$1" "$SYSTEM/.$1.masked"
    for file in "$SYSTEM/.$1.shelved" "$SYSTEM"/*.{wants,requires}/".$1.shelved"; do
        [[ -e $file || -L $file ]] || continue
        act write-failed "$file cannot be put back." mv -fT -- "$file" "${file%/*}/$1"
    done
}
