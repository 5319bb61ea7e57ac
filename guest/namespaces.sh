# Mounts in other namespaces. Most are copies that go when the host unmounts. The rest keep the file system alive
# although umount succeeds.

# Takes the lines of list_open_files.
find_namespace_holders() {
    local line id kind file device path pid files=(/proc/self/mountinfo) seen
    local -A pids pins
    for line; do
        [[ $line == namespace* ]] || continue
        split "$line"
        seen+=" mnt:[${WORDS[1]}]"
        for pid in "${WORDS[@]:2}"; do
            [[ -e /proc/$pid/ns/mnt ]] && break
        done
        [[ /proc/$pid/ns/mnt -ef /proc/$$/ns/mnt ]] && continue
        files+=("/proc/$pid/mountinfo")
        pids[/proc/$pid/mountinfo]=${WORDS[*]:2}
    done
    for id in "${!M_PATH[@]}"; do
        [[ ${M_ROOT[id]} == mnt:* ]] && ! has "$seen" "${M_ROOT[id]}" || continue
        nsenter "--mount=${M_PATH[id]}" cat /proc/self/mountinfo >"$SCRATCH.$id" 2>/dev/null ||
            note namespace-unread "The mount namespace pinned at ${M_PATH[id]} could not be searched."
        files+=("$SCRATCH.$id")
        pins[$SCRATCH.$id]=${M_PATH[id]}
    done

    judge_mounts "${files[@]}"
    while read -r kind device id file path; do
        unmangle "$path"
        path=$R
        if [[ $kind == mount ]]; then
            DEVICE_OF_MOUNT[id]=$device
        elif [[ $kind == overlay ]]; then
            is_engines "$id" || kernel_holds "$device" "overlay mount at $path"
        elif [[ ${pins[$file]} ]]; then
            kernel_holds "$device" "mount namespace pinned at ${pins[$file]}"
        else
            for pid in ${pids[$file]}; do
                process_holds "$pid" "$device" "mount namespace that keeps $path"
            done
        fi
    done <"$OUT"
}

# Reads mount tables, the host's first, and writes `KIND DEVICE ID TABLE PATH`: `mount` for each mount of ours, `overlay`
# for a host's overlay with a directory on one, and `stays` once for each table and device that an unmount does not clear.
# An unmount reaches a copy at the same place under a peer or a slave of its parent, unless something is mounted on it.
judge_mounts() {
    local key keys dirs
    for key in "${!DEVICE_OF[@]}"; do
        keys+="$key"$'\n'"${DEVICE_OF[$key]}"$'\n'
    done
    for key in $OUR_MOUNTS; do
        dirs+="${M_PATH[key]// /\\040}/"$'\n'"${M_DEVICE[key]}"$'\n'
    done
    grep -sH '' "$@" | KEYS=$keys DIRS=$dirs awk -v host="$1" '
        function table(text, map) {
            for (i = split(text, word, "\n") - 1; i > 0; i -= 2) map[word[i - 1]] = word[i]
        }
        function place(id, at) {
            at = root[up[id]] "/" substr(path[id], length(path[up[id]]) + 1) "/"
            gsub(/\/+/, "/", at)
            return at
        }
        BEGIN { table(ENVIRON["KEYS"], device); table(ENVIRON["DIRS"], dir) }
        {
            split($1, word, ":")
            id = word[2]; file[id] = word[1]; up[id] = $2; root[id] = $4; path[id] = $5
            for (i = 7; i < NF && $i != "-"; i++) {
                if ($i ~ /^shared:/) peers[id] = substr($i, 8)
                if ($i ~ /^master:/) master[id] = substr($i, 8)
            }
            if (peers[id] && master[id]) feeds[peers[id]] = master[id]
            key = $(i + 1) == "btrfs" && !($3 in device) ? $(i + 2) : $3
            if (key in device) print "mount", own[id] = device[key], id
            if ($(i + 1) == "overlay") for (key in dir) if (index($NF, "=" key) || index($NF, ":" key)) {
                own[id] = dir[key]
                if (file[id] == host) print "overlay", own[id], id, host, $5
            }
        }
        END {
            for (id in file) if (file[id] == host) reached[peers[up[id]], place(id)]
            for (id in file) {
                disk = own[id] ? own[id] : own[up[id]]
                if (!disk || file[id] == host) continue
                group = peers[up[id]] ? peers[up[id]] : master[up[id]]
                while (group && !((group, place(id)) in reached)) group = feeds[group]
                if (!group && !told[file[id], disk]++) print "stays", disk, id, file[id], path[id]
            }
        }' >"$OUT"
    [[ ${PIPESTATUS[*]} == [02]' 0' ]] || fail probe-failed "The mount namespaces cannot be searched."
}
