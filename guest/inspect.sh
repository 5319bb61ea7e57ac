# The inspect document: report facts, and change nothing.

source ./host-namespace.sh
source ./base.sh
source ./records.sh
source ./disks.sh
source ./mounts.sh
source ./holders.sh
source ./namespaces.sh
source ./units.sh
source ./report.sh
source ./fstab.sh
source ./guards.sh
source ./probe.sh
source ./layout.sh
source ./entries.sh

# By service: the volumes that it would be stopped with.
declare -A DEPENDS_ON
# The units that have files open in the directories asked about.
BARE_USERS=

main() {
    local order
    read_orders
    find_booting
    find_disks
    find_devices
    read_mounts
    probe_devices
    read_tags
    find_members
    find_kernel_holders
    find_process_holders
    name_holders
    find_held

    report_disks
    report_filesystems
    report_foreign
    report_twins
    for order in ${ORDER[path]}; do report_path "$order"; done
    for order in ${ORDER[need]}; do report_need "$order"; done
    report_entries
    report_holders
    report_dependents
    report_guards
    each unit name
    split "$HOLDING_UNITS $DEPENDENTS $GUARDED $BARE_USERS"
    report_units "${ITEMS[@]}" "${WORDS[@]}"
    finish
}

find_booting() {
    run systemctl is-system-running
    first_line "$OUT"
    [[ $R != initializing && $R != starting ]] || BOOTING=1
    [[ ! -e /run/cloud-init/status.json || -e /run/cloud-init/result.json ]] && return
    # A cloud-init that died leaves no result either.
    [[ ! $(systemctl list-jobs --no-legend 'cloud-*') ]] || BOOTING=1
}

report_path() {
    local path real id names=() mounted fs file line below=()
    fields "$1" path
    resolve "$path"
    real=$R
    [[ $real == /* ]] || fail bad-orders "$path is not an absolute path."
    ASKED_PATH[$real]=1
    if mount_at "$real" && [[ ${M_TYPE[MOUNT]} != autofs ]]; then
        unmangle "${M_SOURCE[MOUNT]}"
        mounted=${R:-none} fs=${FS_OF[${M_DEVICE[MOUNT]:--}]}
    fi
    # Listing an automount would mount it.
    if [[ ${M_TYPE[MOUNT]} != autofs ]]; then
        shopt -s dotglob
        names=("$real"/*)
        shopt -u dotglob
        [[ ! -e $real || -d $real ]] || file=1
    fi
    for id in "${!M_PATH[@]}"; do
        [[ ${M_PATH[id]} == "$real"/* && ! ${M_DEVICE[id]} ]] && ! is_engines "$id" && ! is_our_automount "$id" &&
            below+=("${M_PATH[id]}")
    done
    record path "path=$path" "real=$real" "mounted=$mounted" "fs=$fs" "entries=${#names[@]}" "file=$file"
    escape "${below[@]:0:20}"
    line=${RECORD%$'\n'}${R:+ below=$R} R=
    [[ $mounted || $file || ! ${names[0]} ]] || find_bare_users "$real"
    BARE_USERS+=" $R"
    split "$R"
    escape "${WORDS[@]:0:20}"
    ANSWER+=$line${R:+ users=$R}$'\n'
}

# Sets R to the units that have a file open in a directory, or work in it. Processes come and go, so find may exit 1.
find_bare_users() {
    local pid P_VOLUMES=() P_UNIT=()
    timeout -s KILL 45 find /proc/[0-9]*/{fd,cwd} -maxdepth 1 -type l -printf '%p %l/\n' 2>/dev/null |
        DIRECTORY=$1/ awk 'index($0, " " ENVIRON["DIRECTORY"]) == length($1) + 1 {
            split($1, part, "/")
            if (!seen[part[3]]++) print part[3]
        }' >"$OUT"
    [[ ${PIPESTATUS[*]} == [01]' 0' ]] || fail probe-failed "The open files cannot be listed."
    while read -r pid; do
        # In a container, the same path is another directory.
        [[ ! $pid =~ ^[0-9]+$ || ! /proc/$pid/root$1 -ef $1 ]] || P_VOLUMES[pid]=1
    done <"$OUT"
    name_holders
    union "${P_UNIT[@]}"
}

report_need() {
    local name lack
    fields "$1" name
    case $name in
    lvm) have vgchange || lack="The LVM tools are not installed." ;;
    lvm:*) ! has_other_group "${name#*:}" || lack="It has another LVM group of that name. Rename one with vgrename." ;;
    raid) have mdadm || lack="mdadm is not installed." ;;
    luks:*) crypttab_entry "${name#*:}" || lack="No entry in /etc/crypttab opens UUID=${name#*:} without a prompt." ;;
    mkfs.*) have "$name" || lack="$name is not installed." ;;
    *)
        [[ $(</proc/filesystems)$'\n' == *$'\t'"$name"$'\n'* ]] || run modprobe -nq -- "fs-$name" || have "mount.$name" ||
            lack="The kernel cannot mount $name."
        ;;
    esac
    [[ ! $lack ]] || emit lack "name=$name" "message=$lack"
}

# Sets DEPENDENTS. A service that goes down with a holder counts too, or a rollback would not bring it back.
report_dependents() {
    local id unit holding
    for id in $OUR_MOUNTS; do
        is_engines "$id" || find_dependents "${M_PATH[id]}" "${VOLUMES_OF[${M_DEVICE[id]}]}"
    done
    split "$HOLDING_UNITS"
    holding=("${WORDS[@]}")
    for unit in "${holding[@]}"; do
        [[ ! ${UNIT[$unit Holds]} ]] || find_dependents "$unit" "${UNIT[$unit Holds]}"
    done
    for unit in "${!DEPENDS_ON[@]}"; do
        in_order "${DEPENDS_ON[$unit]}"
        emit dependent "volumes,=$R" "unit=$unit"
    done
    DEPENDENTS=${!DEPENDS_ON[*]}
}

# find_dependents UNIT VOLUMES: follows Requires=, BindsTo= and PartOf= upward, through active services.
find_dependents() {
    local unit user level=("$1") next seen=$1
    [[ ${UNIT[$1 LoadState]} ]] || show_units "$1"
    while [[ ${level[0]} ]]; do
        next=()
        for unit in "${level[@]}"; do
            split "${UNIT[$unit RequiredBy]} ${UNIT[$unit BoundBy]} ${UNIT[$unit ConsistsOf]}"
            for user in "${WORDS[@]}"; do
                [[ $user == *.service ]] && ! has "$seen" "$user" && next+=("$user") seen+=" $user"
            done
        done
        show_units "${next[@]}"
        level=()
        for unit in "${next[@]}"; do
            is_active "$unit" && level+=("$unit") DEPENDS_ON[$unit]+=" $2"
        done
    done
}

# Sets GUARDED to the units with a guard for one of the volumes.
report_guards() {
    local file
    for file in "$SYSTEM"/*.d/ebs-handoff-*.conf; do
        read_guard "$file" || continue
        escape "$G_UNIT"
        ANSWER+="guard unit=$R volume=$G_VOLUME paths=$G_PATHS"$'\n'
        ! has "$VOLUMES" "$G_VOLUME" || GUARDED+=" $G_UNIT"
        [[ $G_POLICY != always && $G_POLICY != unless-stopped ]] || UNIT[$G_UNIT UnitFileState]=enabled
    done
}

main
