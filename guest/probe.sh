# What is written on the devices. It is read from the disks each time, never from blkid's cache or udev's.

# By `DEVICE KEY`, with blkid's keys. `DEVICE FAILED` is set if the answer is unknown.
declare -A PROBE

probe() {
    local key value status
    for key in TYPE UUID UUID_SUB USAGE PTTYPE FAILED; do
        PROBE[$1 $key]=
    done
    run blkid -p -o export "/dev/$1"
    status=$?
    while IFS='=' read -r key value; do
        PROBE[$1 $key]=$value
    done <"$OUT"
    # Only status 2 means "no signature", and blkid gives it too when it could not read. Under some SELinux policies it
    # cannot print, and then succeeds with no output.
    if ((status == 2)) && [[ ! -s $ERR ]]; then
        run dd "if=/dev/$1" of=/dev/null bs=4096 count=1 iflag=direct || PROBE[$1 FAILED]=1
    elif ((status)) || [[ ! -s $OUT ]]; then
        PROBE[$1 FAILED]=1
    fi
}

probe_devices() {
    local device
    for device in $DEVICES; do
        probe "$device"
    done
}

is_filesystem() {
    [[ ${PROBE[$1 USAGE]} == filesystem ]] && is_leaf "$1"
}

# Whether a probed disk surely has no signature.
is_unsigned() {
    [[ ! ${PROBE[$1 FAILED]}${PROBE[$1 TYPE]}${PROBE[$1 PTTYPE]} ]] && is_leaf "$1" && ! has_superblock "$1"
}

# Prints its first and last 4 MiB.
read_ends() {
    local read=(dd "if=/dev/$1" bs=1M count=4 'iflag=direct,skip_bytes')
    size_of "$1"
    { "${read[@]}" && "${read[@]}" skip=$((R - 4194304)); } 2>/dev/null
}

# The checksum includes the length, so a failed read does not pass.
has_zero_ends() {
    [[ $(read_ends "$1" | cksum) == '2532515601 8388608' ]]
}

# Blocks of an encrypted volume that were never written can read as random bytes, in which eight zeros in a row do not
# occur. Every superblock and header has such a run. Cutting one out shortens the count, and so does a failed read.
has_random_ends() {
    [[ $(read_ends "$1" | tr '\0\1-\377' 'z[x*]' | sed s/zzzzzzzz// | wc -c) == 8388608 ]]
}

# crypttab_entry UUID: sets C_NAME and C_OPTIONS if crypttab opens this LUKS device with no prompt.
crypttab_entry() {
    local source key _
    [[ -e /etc/crypttab ]] || return
    while read -r C_NAME source key C_OPTIONS _ || [[ $C_NAME ]]; do
        source=${source//\"/}
        [[ $C_NAME != '#'* && ($source == "UUID=$1" || $source == "/dev/disk/by-uuid/$1") ]] || continue
        [[ $key == /* ]] || key=/etc/cryptsetup-keys.d/$C_NAME.key
        [[ $C_OPTIONS != *keyscript=* && (-e $key || $C_OPTIONS == *tpm2-device=*) ]] && return
    done </etc/crypttab
    return 1
}
