# The entry records: fstab lines and native mount units.

# The paths asked about, resolved, and the file system that an entry so far mounts on each path.
declare -A ASKED_PATH FS_AT

report_entries() {
    local index file part name line dir automount seen
    read_fstab
    for index in "${!FSTAB_LINES[@]}"; do
        parse_fstab_line "${FSTAB_LINES[index]}" && report_entry "number=$((index + 1))" "text=${FSTAB_LINES[index]}"
    done
    for file in {/etc,/run,/usr/local/lib,/usr/lib,/lib}/systemd/system/*.mount; do
        name=${file##*/} automount=
        has "$seen" "$name" && continue
        seen+=" $name"
        E_SOURCE='' E_PATH='' E_TYPE='' E_OPTIONS='' E_PASS=''
        for part in "$file" "$SYSTEM/$name.d"/*.conf; do
            while read -r line || [[ $line ]]; do
                [[ $line =~ ^(What|Where|Type|Options)\ *=\ *(.*) ]] || continue
                line=${BASH_REMATCH[2]//[%]%/%}
                case ${BASH_REMATCH[1]} in
                What) E_SOURCE=$line ;;
                Where) E_PATH=$line ;;
                Type) E_TYPE=$line ;;
                Options) E_OPTIONS=$line ;;
                esac
            done 2>/dev/null <"$part"
        done
        for dir in /etc /run /usr/local/lib /usr/lib /lib; do
            [[ ! -s $dir/systemd/system/${name%.*}.automount ]] || automount=${name%.*}.automount
        done
        [[ ! $E_SOURCE || ! $E_PATH ]] || report_entry "unit=$name" "automount=$automount"
    done
}

# Reports the entry in E_*, with the keys given, if it is of interest.
report_entry() {
    local uuid wanted
    # Looking at the mount point of a network file system can hang.
    if [[ $E_SOURCE != *:/* && $E_SOURCE != //* ]]; then
        resolve "$E_PATH"
        E_PATH=$R
    fi
    find_entry_source
    [[ ! $ENTRY_FS ]] || FS_AT[$E_PATH]=$ENTRY_FS
    each uuid uuid
    for uuid in "${ITEMS[@]}"; do
        [[ ${E_SOURCE,,} != *[=/]"${uuid,,}" ]] || wanted=1
    done
    [[ $ENTRY_FS$wanted${ASKED_PATH[$E_PATH]} ]] || return 0
    emit entry "$@" "source=$E_SOURCE" "path=$E_PATH" "type=$E_TYPE" "options=$E_OPTIONS" "pass=$E_PASS" \
        "fs=$ENTRY_FS" "absent=$ENTRY_ABSENT"
}

# Sets ENTRY_FS and ENTRY_ABSENT.
find_entry_source() {
    local source=${E_SOURCE/#\/dev\/disk\/by-uuid\//UUID=} devices device path found
    ENTRY_FS='' ENTRY_ABSENT=''
    if [[ ,$E_OPTIONS, == *,bind,* || ,$E_OPTIONS, == *,rbind,* ]]; then
        resolve "$source"
        source=$R
        mount_at "$source"
        found=${M_PATH[MOUNT]} ENTRY_FS=${FS_OF[${M_DEVICE[MOUNT]:--}]}
        for path in "${!FS_AT[@]}"; do
            within "$source" "$path" && ((${#path} > ${#found})) && found=$path ENTRY_FS=${FS_AT[$path]}
        done
        return
    fi
    case $source in
    UUID=* | LABEL=* | PARTUUID=* | PARTLABEL=*)
        devices=${TAGGED[$source]}
        [[ $devices ]] || { kernel_name "$(findfs "$source" 2>/dev/null)" && devices=$R; }
        ;;
    /dev/*) kernel_name "$source" && devices=$R ;;
    *) return ;;
    esac
    [[ $devices ]] || ENTRY_ABSENT=1
    # Where clones share the tag, the entry belongs to the one that is mounted there, or else to none of ours.
    if mount_at "$E_PATH" && [[ ${M_DEVICE[MOUNT]} ]] && has "$devices" "${M_DEVICE[MOUNT]}"; then
        devices=${M_DEVICE[MOUNT]}
    fi
    for device in $devices; do
        union "$found" "${FS_OF[$device]:--}"
        found=$R
    done
    [[ $found == - || $found == *' '* ]] || ENTRY_FS=$found
}
