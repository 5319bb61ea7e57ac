# A container has no unit to guard, and anyone can start it. So the directories under its mounts are made immutable.

# apply_seals PATH...: seals these, and unseals whatever else we have sealed.
apply_seals() {
    local path kept list=$STATE/sealed
    local -A due
    for path; do
        due[$path]=1
    done
    if [[ -s $list ]]; then
        while IFS= read -r path; do
            [[ ! ${due[$path]} ]] && on_bare chattr -i "$path" || kept+=$path$'\n'
        done <"$list"
        printf %s "$kept" >"$list"
    fi
    for path in "${!due[@]}"; do
        on_bare lsattr -d "$path" && {
            ! first_line "$OUT" || [[ ${R%% *} == *i* ]] || { echo "$path" >>"$list" && on_bare chattr +i "$path"; }
        } || note unsealed "chattr +i fails on $path, so a container could write there while its volume is away."
    done
}

# on_bare TOOL FLAG PATH: runs a tool on the root file system's own directory, if it has one, whatever is mounted over it.
# No other file system is marked, since it may be a volume that leaves.
on_bare() {
    give_way
    # shellcheck disable=SC2016
    run unshare -m sh -ec 'mount --make-rslave /; mount --bind / "$0"; [ ! -e "$0$3" ] || "$1" "$2" "$0$3"' "$VOLATILE" "$@"
}
