# Orders in and the reply out, as docs/guest-protocol.md describes them.

# Orders are numbered. ORDER has the numbers of each kind, and FIELD the escaped value for NUMBER.KEY.
declare -A ORDER FIELD
ANSWER=
# Holder records are kept apart, since they are the first to be cut.
HOLDER_RECORDS=()
CUT='' SUBJECT=

read_orders() {
    local words pair number=0
    run base64 -d <(echo "$ORDERS") || fail bad-orders "The orders are not base64."
    while read -ra words || [[ ${words[0]} ]]; do
        [[ ${words[0]} ]] || continue
        ORDER[${words[0]}]+=" $((++number))"
        for pair in "${words[@]:1}"; do
            FIELD[$number.${pair%%=*}]=${pair#*=}
        done
    done <"$OUT"
}

# unescape VARIABLE VALUE
unescape() {
    printf -v "$1" %b "${2//[%]/\\x}"
}

# fields ORDER KEY...: sets the caller's variables that are named as the keys.
fields() {
    local key
    for key in "${@:2}"; do
        unescape "$key" "${FIELD[$1.$key]}"
    done
}

# Sets ITEMS from an escaped list.
items() {
    local item
    ITEMS=()
    for item in ${1//,/ }; do
        unescape item "$item"
        ITEMS+=("$item")
    done
}

# each KIND KEY: sets ITEMS to that key of every order of a kind.
each() {
    local order list
    for order in ${ORDER[$1]}; do
        list+=,${FIELD[$order.$2]}
    done
    items "$list"
}

# Sets R to the arguments as an escaped list.
escape() {
    local rest safe byte comma=
    R=
    for rest; do
        R+=$comma
        comma=,
        while [[ $rest == *[^A-Za-z0-9/._:@+-]* ]]; do
            safe=${rest%%[^A-Za-z0-9/._:@+-]*}
            printf -v byte %d "'${rest:${#safe}:1}"
            printf -v byte %%%02X $((byte & 255))
            R+=$safe$byte
            rest=${rest:${#safe}+1}
        done
        R+=$rest
    done
}

# record KIND KEY=VALUE...: sets RECORD. KEY,=SET writes a set as a list. Empty values are left out.
record() {
    local pair key
    RECORD=$1
    for pair in "${@:2}"; do
        key=${pair%%=*}
        WORDS=("${pair#*=}")
        [[ $key != *, ]] || split "${WORDS[0]}"
        escape "${WORDS[@]}"
        RECORD+=${R:+ ${key%,}=$R}
    done
    RECORD+=$'\n'
}

emit() {
    record "$@"
    ANSWER+=$RECORD
}

note() {
    emit note "code=$1" "message=$2"
}

# fail CODE MESSAGE [LOG]: SUBJECT is the unit or the mount point that was being worked on, if any.
fail() {
    emit failed "code=$1" "message=${2:0:1000}" "log=$3" "subject=$SUBJECT"
    finish
}

finish() {
    local line room=23800
    if ((${#ANSWER} > room)); then
        ANSWER=
        fail reply-too-long "The reply does not fit in the 24,000 characters that SSM keeps."
    fi
    for line in "${HOLDER_RECORDS[@]}"; do
        if ((${#ANSWER} + ${#line} > room)); then CUT=1; else ANSWER+=$line; fi
    done
    first_line /proc/sys/kernel/random/boot_id
    record host "boot=$R" "now=$BEGAN_AT" "booting=$BOOTING"
    ANSWER=$RECORD$ANSWER
    clock
    emit end "ms=$NOW" "cut=$CUT"
    # If the reply cannot be kept, a duplicate runs again, which is safe.
    [[ ! $REPLY_FILE ]] || printf %s "$ANSWER" >"$REPLY_FILE"
    reply "$ANSWER"
}

reply() {
    printf %s "$1" && EXIT_CODE=0
    exit
}
