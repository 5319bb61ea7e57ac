# The acquire document: put disks into service.

source ./host-namespace.sh
source ./base.sh
source ./records.sh
source ./files.sh
source ./fence.sh
source ./disks.sh
source ./mounts.sh
source ./units.sh
source ./fstab.sh
source ./fstab-edit.sh
source ./guards.sh
source ./configure.sh
source ./seals.sh
source ./stop.sh
source ./probe.sh
source ./layers.sh
source ./mount.sh
source ./start.sh

main() {
    local until
    read_orders
    check_orders
    raise_fence
    wait_for_disks
    take_lock
    claim_disks
    open_layers
    stop_units
    format_disks
    find_filesystems
    # Before the mounts: systemd undoes a mount whose unit, from an old fstab, is bound to a device that is gone.
    configure
    mount_all
    [[ ! ${ORDER[mount]} ]] || must_hook after-acquire "$START_LIMIT"
    after "$START_LIMIT"
    until=$R
    start_units "$until"
    mark started
    guard_containers ""
    [[ ! ${ORDER[mount]}${ORDER[start]} ]] || watch_units "$until"
    confirm_mounts
    finish
}

main
