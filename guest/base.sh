# What every document needs: a known environment, a clock, and ways to run a tool.
#
# Forks cost outage, so functions answer in R instead of printing, and tools print into files in memory.
# There is no `set -e`: each failure is either handled or ends the script through `fail`.

cd / || exit 1
umask 022
set -o pipefail
shopt -s nullglob
export LC_ALL=C LVM_SUPPRESS_FD_WARNINGS=1 PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin
# With INVOCATION_ID set, Podman leaves containers in the agent's cgroup.
unset INVOCATION_ID TMPDIR
# Here-strings are temporary files, and the root disk may be full.
TMPDIR=/run

SCRATCH=/run/ebs-handoff.$$
OUT=$SCRATCH.out
ERR=$SCRATCH.err
EXIT_CODE=1
LITTER=()
trap 'rm -f "$SCRATCH".* "${LITTER[@]}"; exit "$EXIT_CODE"' EXIT

# Sets NOW to the milliseconds since the script began.
clock() {
    local uptime _
    read -r uptime _ </proc/uptime
    NOW=$((10#${uptime/./}0 - ${BEGAN:-0}))
}
clock
BEGAN=$NOW
printf -v BEGAN_AT '%(%s)T' -1

# Sets R to the clock's reading in $1 seconds.
after() {
    clock
    R=$((NOW + $1 * 1000))
}

before() {
    clock
    ((NOW < $1))
}

# Sets R to the first line of a file, or fails and empties it.
first_line() {
    R=
    { read -r R || [[ $R ]]; } 2>/dev/null <"$1"
}

# Descriptor 9 is the lock, which a daemon must not inherit.
run() {
    "$@" </dev/null >"$OUT" 2>"$ERR" 9>&-
}

# must CODE MESSAGE COMMAND...
must() {
    run "${@:3}" || fail_with_log "$1" "$2"
}

fail_with_log() {
    fail "$1" "$2" "$(tail -qc 1500 "$OUT" "$ERR" | tr -d '\0' | tail -c 1500)"
}

have() {
    hash "$1" 2>/dev/null
}

# Sets WORDS, with no globbing.
split() {
    set -f
    # shellcheck disable=SC2206
    WORDS=($1)
    set +f
}

# A set is a string of words. has SET WORD
has() {
    [[ " $1 " == *" $2 "* ]]
}

# Sets R to the union of sets.
union() {
    local word
    split "$*"
    R=
    for word in "${WORDS[@]}"; do
        has "$R" "$word" || R+=${R:+ }$word
    done
}

# within PATH DIRECTORY
within() {
    [[ $1/ == "${2%/}"/* ]]
}

# Sets R to $1 with the octal escapes of fstab and mountinfo undone.
unmangle() {
    local rest=$1 byte
    R=
    while [[ $rest == *\\[0-7][0-7][0-7]* ]]; do
        byte=${rest%%\\[0-7][0-7][0-7]*}
        R+=$byte
        rest=${rest:${#byte}+1}
        printf -v byte %b "\\0${rest:0:3}"
        R+=$byte
        rest=${rest:3}
    done
    R+=$rest
}

# Sets R to a path with its links resolved, also where its end does not exist.
resolve() {
    local part=$1
    R=$1
    [[ $1 == /?* ]] || return 0
    while [[ $part && ! -L $part && $part != */ && $part != */. && $part != */.. ]]; do
        part=${part%/*}
    done
    [[ $part ]] || return 0
    must probe-failed "The links in $1 cannot be resolved." readlink -mz -- "$1"
    IFS= read -rd '' R <"$OUT"
}
