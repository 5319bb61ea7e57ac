# The state of units. Containers are described with the same properties as systemd's units.

# By `NAME PROPERTY`.
declare -A UNIT
PROPERTIES=Id,LoadState,ActiveState,UnitFileState,WantedBy,Transient,User,DynamicUser,TriggeredBy,MainPID,Type,Result
PROPERTIES+=,RequiredBy,BoundBy,ConsistsOf,ExecMainStartTimestampMonotonic

is_container() {
    [[ $1 =~ ^(docker|podman):[A-Za-z0-9][A-Za-z0-9_.-]*$ ]]
}

# systemctl would take anything else for a pattern, a path or a template, or would add a suffix.
is_systemd_unit() {
    local pattern='^[A-Za-z0-9:_.\-]+(@[A-Za-z0-9:_.@\-]+)?\.(service|socket|timer|path|scope|target|mount|automount)$'
    [[ $1 =~ $pattern && ${#1} -lt 256 ]] && ! is_container "$1"
}

is_active() {
    [[ ${UNIT[$1 ActiveState]} && ${UNIT[$1 ActiveState]} != inactive && ${UNIT[$1 ActiveState]} != failed ]]
}

# Takes units, or the paths of mounts. A name that no unit can have is left with no properties.
show_units() {
    local name line names=() index=0
    for name; do
        if is_container "$name"; then
            show_container "$name"
        elif is_systemd_unit "$name" || [[ $name == /* ]]; then
            names+=("$name")
        fi
    done
    [[ ${names[0]} ]] || return 0
    must systemd-failed "systemd does not answer about ${names[*]}." systemctl show -p "$PROPERTIES" -- "${names[@]}"
    while IFS= read -r line; do
        if [[ $line ]]; then UNIT[${names[index]} ${line%%=*}]=${line#*=}; else index=$((index + 1)); fi
    done <"$OUT"
    ((index + 1 == ${#names[@]})) || fail_with_log systemd-failed "systemd left out some of ${names[*]}."
}

# Asking a Docker that is not running would start it, through its socket.
engine_is_up() {
    have "$1" && { [[ $1 == podman ]] || { first_line /run/docker.pid && [[ -d /proc/$R ]]; }; }
}

show_container() {
    local engine=${1%%:*} format name state pid policy tries transient started service dir=.HostnamePath
    UNIT[$1 LoadState]=not-found UNIT[$1 ActiveState]=inactive
    engine_is_up "$engine" || return 0
    [[ $engine == docker ]] || dir=.StaticDir
    # The braces are kept apart, since SSM reads a pair of them as a parameter.
    printf -v format '{''{%s}''}|' .Name .State.{Status,Pid,StartedAt} \
        .HostConfig.{RestartPolicy.{Name,MaximumRetryCount},AutoRemove} 'index .Config.Labels "PODMAN_SYSTEMD_UNIT"' $dir
    if ! run timeout 60 "$engine" container inspect -f "$format" "${1#*:}"; then
        [[ $(<"$ERR") == *[Nn]'o such '* ]] || fail_with_log engine-failed "$engine does not answer about ${1#*:}."
        return 0
    fi
    IFS='|' read -r name state pid started policy tries transient service dir <"$OUT"
    [[ $tries == 0 ]] || policy+=:$tries
    UNIT[$1 LoadState]=loaded UNIT[$1 Id]=$engine:${name#/} UNIT[$1 MainPID]=$pid UNIT[$1 Policy]=${policy:-no}
    UNIT[$1 Dir]=$dir UNIT[$1 Service]=$service UNIT[$1 ExecMainStartTimestampMonotonic]=$started
    UNIT[$1 Transient]=${transient/true/yes}
    [[ $policy != always && $policy != unless-stopped ]] || UNIT[$1 UnitFileState]=enabled
    case $state in
    running) UNIT[$1 ActiveState]=active ;;
    restarting | paused | stopping | removing) UNIT[$1 ActiveState]=$state ;;
    esac
}
