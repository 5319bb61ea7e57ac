# The stop orders, and the users' hooks.

# Sorts the units of a kind of order into TRIGGERS, CONTAINERS and SERVICES. Mounts and automounts are left to the code
# that mounts, since stopping an automount unmounts lazily.
sort_units() {
    local unit
    TRIGGERS=() CONTAINERS=() SERVICES=()
    each "$1" unit
    for unit in "${ITEMS[@]}"; do
        case $unit in
        docker:* | podman:*) CONTAINERS+=("$unit") ;;
        *.socket | *.timer | *.path) TRIGGERS+=("$unit") ;;
        *.mount | *.automount) ;;
        *) SERVICES+=("$unit") ;;
        esac
    done
}

# budget SECONDS [PARTS]: like `after`. An instance that is about to end has one deadline for the whole release, and
# then this gives no more than one part of the time that is left, and no less than two seconds.
budget() {
    local left
    after "$1"
    [[ $STOP_BY ]] || return 0
    left=$((((STOP_BY - BEGAN_AT) * 1000 - NOW) / ${2:-1}))
    ((left > 2000)) || left=2000
    ((R < NOW + left)) || R=$((NOW + left))
}

stop_units() {
    local until engine
    sort_units stop
    budget "$STOP_LIMIT"
    until=$R STOP_LIMIT=$(((R - NOW) / 1000))
    stop_systemd_units "$until" "${TRIGGERS[@]}"
    for engine in docker podman; do
        containers_of $engine
        [[ ${NAMES[0]} ]] && engine_is_up $engine || continue
        # An engine goes on stopping after its client is gone, which could undo a rollback. So this is not abandoned.
        give_way
        before "$until" && run timeout $(((until - NOW) / 1000 + 1)) $engine stop "${NAMES[@]}" ||
            confirm_stopped "${NAMES[@]/#/$engine:}"
    done
    stop_systemd_units "$until" "${SERVICES[@]}"
}

# Sets NAMES to the engine's own names for its CONTAINERS.
containers_of() {
    local unit
    NAMES=()
    for unit in "${CONTAINERS[@]}"; do
        [[ $unit != "$1":* ]] || NAMES+=("${unit#*:}")
    done
}

# stop_systemd_units UNTIL UNIT...
stop_systemd_units() {
    (($# == 1)) || await "$1" systemctl stop -- "${@:2}" || confirm_stopped "${@:2}"
}

# Stopping also fails for a unit that does not exist.
confirm_stopped() {
    local unit
    show_units "$@"
    for unit; do
        is_active "$unit" || continue
        flush_all
        fail_with_unit_log stop-failed "$unit has not stopped within $STOP_LIMIT s." "$unit"
    done
}

# For a disk that stays in use, since a stop or a forced detach may follow. Its mount may be in another namespace.
flush_all() {
    after 20
    await "$R" sync
}

# fail_with_unit_log CODE MESSAGE UNIT
fail_with_unit_log() {
    SUBJECT=$3
    if is_container "$3"; then
        run timeout 10 "${3%%:*}" logs --tail 20 "${3#*:}"
    else
        run timeout 10 journalctl --no-pager -qb -o cat -n 20 -u "${3//\\/\\\\}"
    fi
    fail_with_log "$1" "$2"
}

# hook NAME UNTIL: succeeds if there is no such hook. One that is there but cannot run is a failure.
hook() {
    local id paths file=/etc/ebs-handoff/hooks/$1
    [[ -e $file || -L $file ]] || return 0
    for id in $OUR_MOUNTS; do
        paths+=${paths:+$'\n'}${M_PATH[id]}
    done
    await "$2" env "EBS_HANDOFF_VOLUMES=$VOLUMES" "EBS_HANDOFF_MOUNTS=$paths" "$file"
}

# must_hook NAME SECONDS
must_hook() {
    budget "$2" 3
    hook "$1" "$R" || fail_with_log hook-failed "The $1 hook ended with status $?."
}
