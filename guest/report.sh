# The holder, unit and foreign records, which inspect and a release that is held both give.

# By pid.
P_UNIT=()
# More holders than this would not fit in a reply together with their units.
MAX_HOLDERS=48

# Fills P_UNIT from the cgroups. The first unit on the way down is the one that the system's manager knows.
name_holders() {
    local pid line cgroup unit pattern='/([^/]+\.(service|scope))/'
    local -A named
    P_UNIT=()
    for pid in "${!P_VOLUMES[@]}"; do
        cgroup=
        while read -r line; do
            [[ $line == *:name=systemd:* || ($line == 0::* && ! $cgroup) ]] && cgroup=/${line#*:/}/
        done 2>/dev/null <"/proc/$pid/cgroup"
        # udev opens every disk for a moment after a change.
        if [[ ! $cgroup || $cgroup == */systemd-udevd.service/* ]]; then
            unset "P_VOLUMES[$pid]"
            continue
        fi
        if [[ ! ${named[$cgroup]} ]]; then
            unit=-.slice
            [[ ! $cgroup =~ $pattern ]] || unit=${BASH_REMATCH[1]}
            if [[ $unit =~ ^(docker|libpod|libpod-conmon)-([0-9a-f]{64})\.scope$ ||
                ($unit == -.slice && $cgroup =~ /(docker|ecs|libpod)[^.]*[/-]([0-9a-f]{64})/) ]]; then
                line=docker:${BASH_REMATCH[2]}
                [[ ${BASH_REMATCH[1]} != libpod* ]] || line=podman:${BASH_REMATCH[2]}
                [[ ${UNIT[$line LoadState]} ]] || show_container "$line"
                unit=${UNIT[$line Service]:-${UNIT[$line Id]:-$unit}}
            fi
            named[$cgroup]=$unit
        fi
        P_UNIT[pid]=${named[$cgroup]}
    done
}

# Sets HOLDING_UNITS to the units of the holders that it reports.
report_holders() {
    local pid key keys=() scopes=() index
    local -A pids sets
    report_unexplained
    for index in "${!K_HOW[@]}"; do
        record holder "volumes,=${K_VOLUMES[index]}" "how=${K_HOW[index]:0:200}" count=1
        HOLDER_RECORDS+=("$RECORD")
    done
    for pid in "${!P_VOLUMES[@]}"; do
        key=${P_VOLUMES[pid]}
        [[ ${sets[$key]} ]] || { in_order "$key" && sets[$key]=$R; }
        key="${P_UNIT[pid]} ${sets[$key]}"
        if [[ ! ${pids[$key]} ]]; then
            if [[ ${P_UNIT[pid]} == *.scope ]]; then scopes+=("$key"); else keys+=("$key"); fi
        fi
        pids[$key]+=" $pid"
    done
    keys+=("${scopes[@]}")
    ((${#keys[@]} <= MAX_HOLDERS)) || CUT=1
    keys=("${keys[@]:0:MAX_HOLDERS}")
    union "${keys[@]%% *}"
    HOLDING_UNITS=$R
    split "$R"
    show_units "${WORDS[@]}"
    for key in "${keys[@]}"; do
        # shellcheck disable=SC2086
        report_holder "${key%% *}" "${key#* }" ${pids[$key]}
    done
}

# A lazy unmount, say, can leave a file system open with nothing to show for it.
report_unexplained() {
    local device id mounted
    for id in $OUR_MOUNTS; do
        mounted+=" ${M_DEVICE[id]}"
        [[ ${M_TYPE[id]} != btrfs ]] || mounted+=" ${VOLUMES_OF[${M_DEVICE[id]}]}"
    done
    for device in $DEVICES; do
        has_superblock "$device" && ! has "$mounted" "$device" &&
            ! has "$mounted ${K_VOLUMES[*]} ${P_VOLUMES[*]}" "${VOLUMES_OF[$device]%% *}" &&
            kernel_holds "$device" "a file system on $device that is open but mounted nowhere in sight"
    done
}

# report_holder UNIT VOLUMES PID...
report_holder() {
    local pid=$3 main='' how candidate
    for candidate in 1 "${UNIT[$1 MainPID]}"; do
        [[ $candidate ]] && has "${*:3}" "$candidate" && pid=$candidate main=1
    done
    [[ ! $main ]] || UNIT[$1 Holds]+=" $2"
    how=${P_HOW[pid]}
    if [[ $how == /proc/* ]]; then
        case $how in
        */cwd) R='working directory' ;;
        */root) R='root directory' ;;
        *) R='open file' ;;
        esac
        how="$R $(readlink "$how")"
    fi
    first_line "/proc/$pid/comm"
    record holder "volumes,=$2" "unit=$1" "pid=$pid" "command=$R" "how=${how:0:200}" "main=$main" "count=$(($# - 2))"
    HOLDER_RECORDS+=("$RECORD")
}

# Reports the units named and their triggers.
report_units() {
    local name related triggers=() missing=()
    local -A told
    for name; do
        [[ ${UNIT[$name LoadState]} ]] || missing+=("$name")
    done
    show_units "${missing[@]}"
    for name; do
        engine_of "$name"
        related+=" ${UNIT[$name TriggeredBy]} $R"
    done
    union "$related"
    split "$R"
    triggers=("${WORDS[@]}")
    show_units "${triggers[@]}"
    for name in "$@" "${triggers[@]}"; do
        [[ ${told[:$name]} ]] || report_unit "$name"
        told[:$name]=1
    done
}

# Sets R to the unit of a container's engine, if its data root is on the disks. Podman has a socket but no daemon.
engine_of() {
    resolve "${UNIT[$1 Dir]}"
    if [[ ! $R ]] || ! device_at "$R"; then R=; elif [[ $1 == docker:* ]]; then R=docker.service; else R=podman.socket; fi
}

report_unit() {
    local id=${UNIT[$1 Id]} user=${UNIT[$1 User]} uid flags=()
    [[ $id != "$1" ]] || id=
    [[ ${UNIT[$1 DynamicUser]} != yes ]] || user=
    if [[ $user == *[^0-9]* ]]; then uid=$(id -u -- "$user" 2>/dev/null); else uid=$user; fi
    [[ ${UNIT[$1 LoadState]} != loaded ]] || flags+=(exists=1)
    ! is_active "$1" || flags+=(active=1)
    [[ ${UNIT[$1 UnitFileState]} != enabled* && ! ${UNIT[$1 WantedBy]} ]] || flags+=(enabled=1)
    [[ ${UNIT[$1 Transient]} != yes ]] || flags+=(transient=1)
    engine_of "$1"
    emit unit "name=$1" "id=$id" "${flags[@]}" "user=$user" "uid=$uid" "triggers,=${UNIT[$1 TriggeredBy]}" "engine=$R"
}

report_foreign() {
    local parent id
    for parent in $OUR_MOUNTS; do
        for id in ${M_CHILDREN[parent]}; do
            [[ ${M_DEVICE[id]} ]] || is_engines "$id" || is_our_automount "$id" && continue
            unmangle "${M_SOURCE[id]}"
            emit foreign "volumes,=${VOLUMES_OF[${M_DEVICE[parent]}]}" "path=${M_PATH[id]}" "source=$R"
        done
    done
}

is_our_automount() {
    [[ ${M_TYPE[$1]} == autofs ]] && device_at "${M_PATH[$1]}"
}
