# Keeps a command that SSM delivers late or twice from acting, and lets a newer one take over.
#
# A fence is a file named fence.VOLUME.EPOCH.SEQUENCE. Making one is atomic and needs no lock, so a newer command can
# announce itself while an older one holds the lock. The first volume's file gets the reply.

# State that is gone after a boot.
VOLATILE=/run/ebs-handoff

# Ends the script if it is not the one to act, and otherwise makes older commands give way.
raise_fence() {
    local instance epoch sequence deadline volume dir stop start stop_by
    fields "${ORDER[fence]# }" instance epoch sequence deadline
    each fence volumes
    FENCED=("${ITEMS[@]}") EPOCH=${epoch:-0} SEQUENCE=${sequence:-0}
    [[ "$instance $EPOCH $SEQUENCE $deadline ${FENCED[*]}" =~ ^i-[0-9a-z]+(\ [0-9]{1,18}){3}(\ vol-[0-9a-f]+)+$ ]] ||
        fail bad-orders "The orders have no valid fence."
    fields "${ORDER[limit]# }" stop start stop_by
    [[ $stop$start$stop_by != *[^0-9]* ]] || fail bad-orders "A limit is not a number of seconds."
    DEADLINE=$deadline STOP_LIMIT=${stop:-300} START_LIMIT=${start:-600} STOP_BY=$stop_by

    STATE=/var/lib/ebs-handoff/$instance/v1
    FENCE_DIRS=("$STATE" "$VOLATILE/$instance")
    for dir in "${STATE%1}"*; do
        [[ $dir == "$STATE" ]] || fail state-format "$dir was written by a newer ebs-handoff."
    done
    check_turn
    [[ -d $STATE && -d $VOLATILE/$instance ]] || run mkdir -p "${FENCE_DIRS[@]}"
    # A full root disk must not keep a rollback from starting the services again.
    if ! store_fence "$STATE"; then
        STATE=$VOLATILE/$instance
        store_fence "$STATE" || fail_with_log write-failed "The fence cannot be stored."
        note fence-in-memory "/var/lib/ebs-handoff cannot be written, so the fence lasts only until the next boot."
    fi

    exec 9>"$VOLATILE/lock" 8<> <(:) || fail write-failed "$VOLATILE/lock cannot be opened."
}

# Ends the script unless it is still the one to act, and then holds the lock.
take_lock() {
    until flock -w 1 9; do
        (($? == 1)) || fail write-failed "$VOLATILE/lock cannot be locked."
        check_turn
    done
    check_turn
    # Only now that ours is stored can the older fences go. They go with the scratch files, in the same fork.
    LITTER=("${OLD_FENCES[@]}")
    REPLY_FILE=$STATE/fence.${FENCED[0]}.$EPOCH.$SEQUENCE
}

store_fence() {
    local volume
    for volume in "${FENCED[@]}"; do
        : 2>"$ERR" >>"$1/fence.$volume.$EPOCH.$SEQUENCE" || return
    done
    flush "$1/fence.$volume.$EPOCH.$SEQUENCE"
}

check_turn() {
    local dir stored now
    give_way
    for dir in "${FENCE_DIRS[@]}"; do
        IFS= read -rd '' stored 2>/dev/null <"$dir/fence.${FENCED[0]}.$EPOCH.$SEQUENCE"
        [[ $stored != *$'\nend '*$'\n' ]] || reply "$stored"
    done
    printf -v now '%(%s)T' -1
    ((now <= DEADLINE)) || fail expired "The command arrived $((now - DEADLINE)) s after its deadline."
}

# Also sets OLD_FENCES.
is_superseded() {
    local volume file epoch sequence
    OLD_FENCES=()
    for volume in "${FENCED[@]}"; do
        for file in "${FENCE_DIRS[0]}/fence.$volume".* "${FENCE_DIRS[1]}/fence.$volume".*; do
            sequence=${file##*.} epoch=${file%.*}
            epoch=${epoch##*.}
            ((epoch > EPOCH || (epoch == EPOCH && sequence > SEQUENCE))) && return
            ((epoch == EPOCH && sequence == SEQUENCE)) || OLD_FENCES+=("$file")
        done
    done
    return 1
}

# Called before every action and in every wait.
give_way() {
    ! is_superseded || fail fenced "A newer command has taken over ${FENCED[*]}."
}

# Sleeps with no fork: nothing is ever written to descriptor 8.
nap() {
    read -rt "${1:-0.02}" -u 8
}

# pause UNTIL [SECONDS]: naps, or fails if the time is up.
pause() {
    give_way
    before "$1" || return
    nap "$2"
    return 0
}

# act CODE MESSAGE COMMAND...
act() {
    give_way
    must "$@"
}

# await UNTIL COMMAND...: runs a command that may be abandoned, with all its children. The status is 124 when time is up.
await() {
    local job stat
    give_way
    before "$1" || return 124
    timeout -k 1 "$((($1 - NOW + 999) / 1000))" "${@:2}" </dev/null >"$OUT" 2>"$ERR" 8<&- 9>&- &
    job=$!
    # Bash 5.2's `read -t` can leave SIGCHLD blocked, and `kill -0` would then find the unreaped job for ever.
    while { read -r stat </proc/$job/stat; } 2>/dev/null && [[ ${stat##*) } != Z* ]]; do
        if is_superseded; then
            { kill -KILL -- -$job $job; wait $job; } 2>/dev/null
            give_way
        fi
        nap
    done
    wait $job
}

mark() {
    clock
    emit mark "name=$1" "ms=$NOW"
}
