# Which disk a volume is, and the partitions and layers on it. All of it comes from sysfs, since names and links in
# /dev can be stale.

BLOCK=/sys/class/block
VOLUMES=
# By volume: the kernel's name for its disk, or why there is none.
declare -A DISK NO_DISK
# DEVICES is the set of the disks and all that is built on them, and VOLUMES_OF the volumes under each one.
# DEVICE_OF finds one by MAJOR:MINOR or by its path.
declare -A VOLUMES_OF DEVICE_OF

# Sets R to the kernel's name for a device node or a link to one.
kernel_name() {
    local entry
    [[ -b $1 ]] || return 1
    for entry in "${1##*/}" "$BLOCK"/*; do
        R=${entry##*/}
        [[ -e $BLOCK/$R && $1 -ef /dev/$R ]] && return
    done
    return 1
}

size_of() {
    first_line "$BLOCK/$1/size"
    R=$((R * 512))
}

# Sets R to the volume id in an NVMe disk's serial.
serial_of() {
    first_line "$BLOCK/$1/device/serial" && [[ $R =~ ^vol-?([0-9a-f]+)$ ]] && R=vol-${BASH_REMATCH[1]}
}

# Fills DISK and NO_DISK, and fails if a volume has no disk. DOUBT is set if one is there but cannot be told apart.
find_disks() {
    local order id device size xen entry found
    VOLUMES='' DISK=() NO_DISK=() DOUBT=''
    for order in ${ORDER[volume]}; do
        fields "$order" id device size xen
        [[ $id =~ ^vol-[0-9a-f]+$ ]] || fail bad-orders "$id is not a volume id."
        VOLUMES+=${VOLUMES:+ }$id
        found=
        if [[ $xen ]]; then
            device=${device#/dev/}
            device=${device#sd}
            for entry in /dev/{xvd,sd}"${device#xvd}"; do
                kernel_name "$entry" && union "$found" "$R" && found=$R
            done
        else
            for entry in /sys/block/nvme*; do
                entry=${entry##*/}
                [[ -b /dev/$entry ]] && serial_of "$entry" && [[ $R == "$id" ]] && found+=${found:+ }$entry
            done
        fi
        size_of "$found"
        if [[ ! $found ]]; then
            NO_DISK[$id]="No disk on the instance is $id."
        elif [[ $found == *' '* ]]; then
            NO_DISK[$id]="More than one disk claims to be $id: $found." DOUBT=$id
        elif [[ $R == 0 || ($xen && $R != "$size") ]]; then
            NO_DISK[$id]="The disk $found has $R bytes, so it is not $id." DOUBT=$id
        else
            DISK[$id]=$found
        fi
    done
    ((${#NO_DISK[@]} == 0))
}

# Sets ABOVE to the partitions of a device and the layers that hold it.
above() {
    local entry
    ABOVE=
    for entry in "$BLOCK/$1/$1"*/partition "$BLOCK/$1"/holders/*; do
        entry=${entry%/partition}
        ABOVE+=" ${entry##*/}"
    done
}

is_leaf() {
    above "$1"
    [[ ! $ABOVE ]]
}

# climb DEVICE VOLUMES
climb() {
    local device
    # Moving a shared layer to the end keeps every device after all that it is built on.
    DEVICES="${DEVICES/ $1 / }$1 "
    union "${VOLUMES_OF[$1]}" "$2"
    VOLUMES_OF[$1]=$R
    DEVICE_OF[/dev/$1]=$1
    first_line "$BLOCK/$1/dev" && DEVICE_OF[$R]=$1
    first_line "$BLOCK/$1/dm/name" && DEVICE_OF[/dev/mapper/$R]=$1
    above "$1"
    for device in $ABOVE; do
        climb "$device" "$2"
    done
}

find_devices() {
    local volume dir device members
    DEVICES=' ' VOLUMES_OF=() DEVICE_OF=()
    for volume in $VOLUMES; do
        [[ ! ${DISK[$volume]} ]] || climb "${DISK[$volume]}" "$volume"
    done
    for dir in /sys/fs/btrfs/*/devices; do
        members=("$dir"/*)
        share_volumes "${members[@]##*/}"
    done
}

# The devices of one btrfs all stand for all of its volumes.
share_volumes() {
    local device volumes
    for device; do
        volumes+=" ${VOLUMES_OF[$device]}"
    done
    in_order "$volumes"
    for device; do
        [[ ! ${VOLUMES_OF[$device]} ]] || VOLUMES_OF[$device]=$R
    done
}

# Sets R to a set of volumes in the order of the orders, so that equal sets are equal strings.
in_order() {
    local volume
    R=
    for volume in $VOLUMES; do
        ! has "$1" "$volume" || R+=${R:+ }$volume
    done
}

# Sets R to lvm, luks, raid, plain for a disk or a partition, or other for a layer that we could not build again.
kind_of() {
    first_line "$BLOCK/$1/dm/uuid"
    case $1:$R in
    *:LVM-*) R=lvm ;;
    *:CRYPT-LUKS*) R=luks ;;
    *) if [[ -e $BLOCK/$1/md ]]; then R=raid; elif is_layer "$1"; then R=other; else R=plain; fi ;;
    esac
}

is_layer() {
    local below=("$BLOCK/$1"/slaves/*)
    [[ ${below[0]} ]]
}

# Whether the kernel has a file system open on a device, in whatever namespace, or even in none.
has_superblock() {
    local entries=(/sys/fs/*/"$1"/ /sys/fs/btrfs/*/devices/"$1" /proc/fs/jbd2/"$1"-*)
    [[ ${entries[0]} ]]
}
