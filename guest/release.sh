# The release document: let go of disks, and prove it.

source ./host-namespace.sh
source ./base.sh
source ./records.sh
source ./files.sh
source ./fence.sh
source ./disks.sh
source ./mounts.sh
source ./holders.sh
source ./namespaces.sh
source ./units.sh
source ./report.sh
source ./fstab.sh
source ./fstab-edit.sh
source ./guards.sh
source ./configure.sh
source ./seals.sh
source ./stop.sh
source ./unmount.sh

main() {
    local id device search until
    read_orders
    check_orders
    raise_fence
    take_lock
    find_disks
    [[ ! $DOUBT ]] || fail disk-not-found "${NO_DISK[$DOUBT]}"
    find_devices
    read_mounts
    [[ ! ${M_DEVICE[TOP_MOUNT]} ]] || fail bad-orders "The root file system is on ${VOLUMES_OF[${M_DEVICE[TOP_MOUNT]}]}."
    # Where the kernel lists a file system now, its going is the proof, and no search of the processes is needed.
    for device in $DEVICES; do
        ! is_leaf "$device" || has_superblock "$device" || search=1
    done

    [[ ! $OUR_MOUNTS || ${ORDER[skip-hook]} ]] || must_hook before-release "$STOP_LIMIT"
    configure
    [[ ! $VOLUMES${ORDER[guard]} ]] || guard_containers leaving
    mark aside
    # What is flushed now need not be flushed during the outage.
    budget 30 4
    until=$R
    for id in $OUR_MOUNTS; do
        await "$until" sync -f -- "${M_PATH[id]}"
    done

    mark stopping
    stop_units
    end_strays
    read_mounts
    find_leftovers
    # Processes that are exiting, and the namespaces that they leave, take a moment to go.
    after 3
    until=$R
    while let_go "$search"; [[ $HELD ]] && pause "$until" 0.05; do :; done
    conclude
}

# let_go SEARCH: sets HELD.
let_go() {
    local id
    unmount_all
    close_layers
    find_kernel_holders
    P_VOLUMES=()
    [[ ! $1 ]] || { find_process_holders && name_holders; }
    find_held
    for id in $DEAD_MOUNTS; do
        [[ ! ${M_PATH[id]} ]] || ! is_dead "$id" || HELD+=" ${!NO_DISK[*]}"
    done
}

conclude() {
    local volume
    for volume in $VOLUMES; do
        has "$HELD" "$volume" && continue
        remove_made_dirs "$volume"
        emit released "volume=$volume" "absent=${NO_DISK[$volume]:+1}"
    done
    [[ $HELD ]] || finish
    flush_all
    find_process_holders
    name_holders
    report_holders
    split "$HOLDING_UNITS"
    report_units "${WORDS[@]}"
    report_foreign
    in_order "$HELD"
    fail held "Something still holds ${R// /, }."
}

main
