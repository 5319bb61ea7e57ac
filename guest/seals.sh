# A container has no unit to guard, and anyone can start it. So its bare mount points are made immutable.

# apply_seals PATH...: seals what the guards call for, and unseals the rest. The paths are about to be mounted on.
# Only what we sealed is unsealed, and only the root file system is marked, since any other may be a volume that leaves.
apply_seals() {
    local file path next kept list=$STATE/sealed
    local -A wanted
    for file in "$SYSTEM"/{docker,podman-restart}.service.d/ebs-handoff-*.conf; do
        read_guard "$file" && is_container "$G_UNIT" || continue
        items "$G_PATHS"
        for path in "${ITEMS[@]}"; do
            for next; do
                ! within "$next" "$path" || continue 2
            done
            wanted[$path]=1
        done
    done
    [[ ${wanted[*]} || -s $list ]] || return 0
    give_way
    read_mounts
    if [[ -s $list ]]; then
        while IFS= read -r path; do
            [[ ! ${wanted[$path]} ]] && ! mount_at "$path" && run chattr -i "$path" || kept+=$path$'\n'
        done <"$list"
        printf %s "$kept" >"$list"
    fi
    for path in "${!wanted[@]}"; do
        ! mount_at "$path" && [[ $MOUNT == "$TOP_MOUNT" && -e $path ]] || continue
        run lsattr -d "$path" && first_line "$OUT" &&
            { [[ ${R%% *} == *i* ]] || { echo "$path" >>"$list" && run chattr +i "$path"; }; } ||
            note unsealed "chattr +i fails on $path, so a container started by hand could write there."
    done
}
