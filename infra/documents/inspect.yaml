# Written by `cargo xtask generate` from guest/inspect.sh. Do not edit.
schemaVersion: "2.2"
description: Reports disks, mounts, holders and units to ebs-handoff. It changes nothing.
parameters:
  Orders:
    type: String
    description: The orders, in base64.
    allowedPattern: "^[A-Za-z0-9+/]*={0,2}$"
mainSteps:
  - name: inspect
    action: aws:runShellScript
    precondition:
      StringEquals: [platformType, Linux]
    inputs:
      timeoutSeconds: "14400"
      runCommand:
        - |
          #!/bin/bash
          ORDERS='{{ Orders }}'
          if [[ -e /proc/1/ns/mnt && ! /proc/$$/ns/mnt -ef /proc/1/ns/mnt ]]; then
          exec nsenter --mount=/proc/1/ns/mnt bash /dev/fd/3 3<"$0"
          fi
          cd / || exit 1
          umask 022
          set -o pipefail
          shopt -s nullglob
          export LC_ALL=C LVM_SUPPRESS_FD_WARNINGS=1 PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin
          unset INVOCATION_ID TMPDIR
          TMPDIR=/run
          SCRATCH=/run/ebs-handoff.$$
          OUT=$SCRATCH.out
          ERR=$SCRATCH.err
          EXIT_CODE=1
          LITTER=()
          trap 'rm -f "$SCRATCH".* "${LITTER[@]}"; exit "$EXIT_CODE"' EXIT
          clock() {
          local uptime _
          read -r uptime _ </proc/uptime
          NOW=$((10#${uptime/./}0 - ${BEGAN:-0}))
          }
          clock
          BEGAN=$NOW
          printf -v BEGAN_AT '%(%s)T' -1
          after() {
          clock
          R=$((NOW + $1 * 1000))
          }
          before() {
          clock
          ((NOW < $1))
          }
          first_line() {
          R=
          { read -r R || [[ $R ]]; } 2>/dev/null <"$1"
          }
          run() {
          "$@" </dev/null >"$OUT" 2>"$ERR" 9>&-
          }
          must() {
          run "${@:3}" || fail_with_log "$1" "$2"
          }
          fail_with_log() {
          fail "$1" "$2" "$(tail -qc 1500 "$OUT" "$ERR" | tr -d '\0' | tail -c 1500)"
          }
          have() {
          hash "$1" 2>/dev/null
          }
          split() {
          set -f
          WORDS=($1)
          set +f
          }
          has() {
          [[ " $1 " == *" $2 "* ]]
          }
          union() {
          local word
          split "$*"
          R=
          for word in "${WORDS[@]}"; do
          has "$R" "$word" || R+=${R:+ }$word
          done
          }
          within() {
          [[ $1/ == "${2%/}"/* ]]
          }
          unmangle() {
          local rest=$1 byte
          R=
          while [[ $rest == *\\[0-7][0-7][0-7]* ]]; do
          byte=${rest%%\\[0-7][0-7][0-7]*}
          R+=$byte
          rest=${rest:${#byte}+1}
          printf -v byte %b "\\0${rest:0:3}"
          R+=$byte
          rest=${rest:3}
          done
          R+=$rest
          }
          resolve() {
          local part=$1
          R=$1
          [[ $1 == /?* ]] || return 0
          while [[ $part && ! -L $part && $part != */ && $part != */. && $part != */.. ]]; do
          part=${part%/*}
          done
          [[ $part ]] || return 0
          must probe-failed "The links in $1 cannot be resolved." readlink -mz -- "$1"
          IFS= read -rd '' R <"$OUT"
          }
          declare -A ORDER FIELD
          ANSWER=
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
          unescape() {
          printf -v "$1" %b "${2//[%]/\\x}"
          }
          fields() {
          local key
          for key in "${@:2}"; do
          unescape "$key" "${FIELD[$1.$key]}"
          done
          }
          items() {
          local item
          ITEMS=()
          for item in ${1//,/ }; do
          unescape item "$item"
          ITEMS+=("$item")
          done
          }
          each() {
          local order list
          for order in ${ORDER[$1]}; do
          list+=,${FIELD[$order.$2]}
          done
          items "$list"
          }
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
          [[ ! $REPLY_FILE ]] || printf %s "$ANSWER" >"$REPLY_FILE"
          reply "$ANSWER"
          }
          reply() {
          printf %s "$1" && EXIT_CODE=0
          exit
          }
          BLOCK=/sys/class/block
          VOLUMES=
          declare -A DISK NO_DISK
          declare -A VOLUMES_OF DEVICE_OF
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
          serial_of() {
          first_line "$BLOCK/$1/device/serial" && [[ $R =~ ^vol-?([0-9a-f]+)$ ]] && R=vol-${BASH_REMATCH[1]}
          }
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
          climb() {
          local device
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
          in_order() {
          local volume
          R=
          for volume in $VOLUMES; do
          ! has "$1" "$volume" || R+=${R:+ }$volume
          done
          }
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
          has_superblock() {
          local entries=(/sys/fs/*/"$1"/ /sys/fs/btrfs/*/devices/"$1" /proc/fs/jbd2/"$1"-*)
          [[ ${entries[0]} ]]
          }
          read_mounts() {
          local id parent number root path options rest
          M_PATH=() M_ROOT=() M_TYPE=() M_SOURCE=() M_OPTIONS=() M_NUMBER=() M_DEVICE=() M_CHILDREN=() M_PARENT=()
          while read -r id parent number root path options rest; do
          unmangle "$path"
          M_PATH[id]=$R M_ROOT[id]=$root M_NUMBER[id]=$number M_PARENT[id]=$parent
          rest=" $rest"
          rest=${rest#* - }
          M_TYPE[id]=${rest%% *}
          rest=${rest#* }
          M_SOURCE[id]=${rest%% *} M_OPTIONS[id]=$options,${rest#* }
          ((id == parent)) || M_CHILDREN[parent]+=" $id"
          M_DEVICE[id]=${DEVICE_OF[$number]}
          if [[ ${M_TYPE[id]} == btrfs ]] && unmangle "${M_SOURCE[id]}" && kernel_name "$R"; then
          M_DEVICE[id]=${DEVICE_OF[/dev/$R]}
          fi
          done </proc/self/mountinfo
          TOP_MOUNT='' OUR_MOUNTS=''
          for id in "${!M_PATH[@]}"; do
          parent=${M_PARENT[id]}
          [[ ${M_PATH[id]} == / && ($parent == "$id" || ! ${M_PATH[parent]}) ]] && TOP_MOUNT=$id
          done
          [[ $TOP_MOUNT ]] || fail probe-failed "The mount table cannot be read."
          collect_mounts "$TOP_MOUNT"
          }
          collect_mounts() {
          local id
          [[ ! ${M_DEVICE[$1]} ]] || OUR_MOUNTS+=" $1"
          for id in ${M_CHILDREN[$1]}; do
          collect_mounts "$id"
          done
          }
          mount_at() {
          local id next=$TOP_MOUNT
          while [[ $next ]]; do
          MOUNT=$next next=
          for id in ${M_CHILDREN[MOUNT]}; do
          within "$1" "${M_PATH[id]}" || continue
          [[ $next ]] && within "${M_PATH[id]}" "${M_PATH[next]}" || next=$id
          done
          done
          [[ ${M_PATH[MOUNT]} == "$1" ]]
          }
          device_at() {
          if kernel_name "$1"; then
          R=${DEVICE_OF[/dev/$R]}
          else
          mount_at "$1"
          R=${M_DEVICE[MOUNT]}
          fi
          [[ $R ]]
          }
          is_dead() {
          [[ ${M_NUMBER[$1]} != 0:* && ! -e /sys/dev/block/${M_NUMBER[$1]} ]]
          }
          is_engines() {
          local pattern='/[0-9a-f]{64}(/merged|/(mounts/|userdata/)?shm)$|/rootfs/overlayfs/[0-9a-f]{64}$'
          local path=${M_PATH[$1]} parent=${M_PARENT[$1]}
          [[ $path =~ $pattern ]] ||
          [[ $path =~ /(overlay2?|btrfs)$ && ${M_ROOT[$1]} == *"${BASH_REMATCH[0]}" && ${M_NUMBER[$1]} == "${M_NUMBER[parent]}" ]]
          }
          P_VOLUMES=() P_HOW=()
          K_VOLUMES=() K_HOW=()
          DEVICE_OF_MOUNT=()
          declare -A DEVICE_OF_FILE
          process_holds() {
          has "${P_VOLUMES[$1]}" "${VOLUMES_OF[$2]}" || P_VOLUMES[$1]+=" ${VOLUMES_OF[$2]}"
          : "${P_HOW[$1]:=$3}"
          }
          kernel_holds() {
          K_VOLUMES+=("${VOLUMES_OF[$1]}")
          K_HOW+=("$2")
          }
          find_kernel_holders() {
          local path _ file device
          K_VOLUMES=() K_HOW=()
          while read -r path _; do
          unmangle "$path"
          path=$R
          device_at "$path" && kernel_holds "$R" "swap on $path"
          done </proc/swaps
          for file in /sys/block/loop*/loop/backing_file; do
          first_line "$file"
          path=$R file=${file#/sys/block/}
          device_at "$path" && kernel_holds "$R" "loop device /dev/${file%%/*} on $path"
          done
          if [[ -e /proc/fs/nfsd/exports && -e /var/lib/nfs/etab ]]; then
          while read -r path _; do
          unmangle "$path"
          path=$R
          device_at "$path" && kernel_holds "$R" "NFS export of $path"
          done </var/lib/nfs/etab
          fi
          for device in $DEVICES; do
          kind_of "$device"
          [[ $R != other ]] || kernel_holds "$device" "block device $device, which is not LVM, RAID or LUKS"
          first_line "$BLOCK/$device/dev"
          [[ -e /run/udev/data/b$R ]] || continue
          while read -r file; do
          [[ $file =~ ^E:ID_FS_TYPE=(zfs_member|jbd|xfs_external_log|oracleasm)$ ]] &&
          kernel_holds "$device" "${BASH_REMATCH[1]} on $device, which may be in use"
          done <"/run/udev/data/b$R"
          done
          }
          find_process_holders() {
          local key device major minor number numbers maps sockets btrfs kind path inode _ lines line
          DEVICE_OF_MOUNT=() P_VOLUMES=() P_HOW=() DEVICE_OF_FILE=()
          for key in $OUR_MOUNTS; do
          DEVICE_OF+=(["${M_NUMBER[key]}"]=${M_DEVICE[key]})
          done
          for key in "${!DEVICE_OF[@]}"; do
          [[ $key =~ ^([0-9]+):([0-9]+)$ ]] || continue
          major=${BASH_REMATCH[1]} minor=${BASH_REMATCH[2]}
          number=$((major << 8 | minor & 255 | minor >> 8 << 20))
          DEVICE_OF_FILE[$number]=${DEVICE_OF[$key]}
          printf -v maps '%s|%02x:%02x' "$maps" "$major" "$minor"
          done
          [[ $maps ]] || return 0
          numbers=${!DEVICE_OF_FILE[*]}
          for device in $DEVICES; do
          for path in /sys/fs/btrfs/*/devices/"$device"; do btrfs=1; done
          done
          run awk '$8 ~ /^\// && $8 !~ /^\/(run|dev)\//' /proc/net/unix
          while read -r _ _ _ _ _ _ inode path; do
          [[ -S $path ]] && device_at "$path" && DEVICE_OF_FILE[s$inode]=$R sockets+=" $inode"
          done <"$OUT"
          list_open_files "$numbers" "$sockets" "$btrfs"
          mapfile -t lines <"$OUT"
          find_namespace_holders "${lines[@]}"
          for line in "${lines[@]}"; do
          set -- $line
          kind=$1 key=$2 path=$4
          case $kind in
          namespace) continue ;;
          block) for device in $DEVICES ''; do [[ $path -ef /dev/$device ]] && break; done ;;
          subvolume) device_of_subvolume "$key" "$path" && device=$R ;;
          *) device=${DEVICE_OF_FILE[$key]} ;;
          esac
          [[ ! $device ]] || process_holds "$3" "$device" "$path"
          done
          run grep -sHEm1 "^[^ ]+ [^ ]+ [^ ]+ (${maps#|}) " /proc/[0-9]*/maps
          (($? <= 2)) || fail_with_log probe-failed "The processes' mapped files cannot be listed."
          while read -r line _ _ key _ path; do
          line=${line#/proc/}
          process_holds "${line%%/*}" "${DEVICE_OF[$((16#${key%:*})):$((16#${key#*:}))]}" "mapped file $path"
          done <"$OUT"
          }
          list_open_files() {
          timeout -s KILL 45 find -L /proc/[0-9]*/{fd,cwd,root,ns/mnt} -maxdepth 1 \
          \( -name fd -o -printf '%D %y %i %p\n' -prune \) 2>/dev/null |
          awk -v numbers="$1" -v sockets="$2" -v btrfs="$3" '
          BEGIN {
          for (i = split(numbers, word, " "); i; i--) ours[word[i]]
          for (i = split(sockets, word, " "); i; i--) bound[word[i]]
          }
          function hit(kind, key) {
          split($4, part, "/")
          if (kind == "namespace") pids[key] = pids[key] " " part[3]
          else if (!seen[part[3], key]++) print kind, key, part[3], $4
          }
          $1 in ours { hit("file", $1); next }
          $2 == "s" { if ($3 in bound) hit("file", "s" $3); next }
          $2 == "b" { hit("block", "b" $3); next }
          $4 ~ /mnt$/ { hit("namespace", $3); next }
          btrfs && $2 ~ /[fd]/ && int($1 / 256) % 4096 == 0 { hit("subvolume", $1) }
          END {
          for (key in pids) { print "namespace", key pids[key]; any = 1 }
          exit !any
          }' >"$OUT"
          [[ ${PIPESTATUS[*]} == [01]' 0' ]] ||
          fail probe-failed "The open files cannot be listed; a network file system may be hanging."
          }
          device_of_subvolume() {
          local key value info=${2/\/fd\//\/fdinfo\/}
          if [[ ! ${DEVICE_OF_FILE[$1]+known} ]]; then
          [[ $info != "$2" ]] || info=/proc/$$/fdinfo/7
          {
          [[ $2 == */fd/* ]] || exec 7<"$2"
          while read -r key value; do
          [[ $key != mnt_id: ]] || DEVICE_OF_FILE[$1]=${DEVICE_OF_MOUNT[value]}
          done <"$info"
          exec 7<&-
          } 2>/dev/null
          fi
          R=${DEVICE_OF_FILE[$1]}
          }
          find_held() {
          local device id
          HELD="${K_VOLUMES[*]} ${P_VOLUMES[*]}"
          for id in $OUR_MOUNTS; do
          HELD+=" ${VOLUMES_OF[${M_DEVICE[id]}]}"
          done
          for device in $DEVICES; do
          if has_superblock "$device" || is_layer "$device"; then HELD+=" ${VOLUMES_OF[$device]}"; fi
          done
          in_order "$HELD"
          HELD=$R
          }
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
          declare -A UNIT
          PROPERTIES=Id,LoadState,ActiveState,UnitFileState,WantedBy,Transient,User,DynamicUser,TriggeredBy,MainPID,Type,Result
          PROPERTIES+=,RequiredBy,BoundBy,ConsistsOf,ExecMainStartTimestampMonotonic
          is_container() {
          [[ $1 =~ ^(docker|podman):[A-Za-z0-9][A-Za-z0-9_.-]*$ ]]
          }
          is_systemd_unit() {
          local pattern='^[A-Za-z0-9:_.\-]+(@[A-Za-z0-9:_.@\-]+)?\.(service|socket|timer|path|scope|target|mount|automount)$'
          [[ $1 =~ $pattern && ${#1} -lt 256 ]] && ! is_container "$1"
          }
          is_active() {
          [[ ${UNIT[$1 ActiveState]} && ${UNIT[$1 ActiveState]} != inactive && ${UNIT[$1 ActiveState]} != failed ]]
          }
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
          engine_is_up() {
          have "$1" && { [[ $1 == podman ]] || { first_line /run/docker.pid && [[ -d /proc/$R ]]; }; }
          }
          show_container() {
          local engine=${1%%:*} format name state pid policy tries transient started service dir=.HostnamePath
          UNIT[$1 LoadState]=not-found UNIT[$1 ActiveState]=inactive
          engine_is_up "$engine" || return 0
          [[ $engine == docker ]] || dir=.StaticDir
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
          P_UNIT=()
          MAX_HOLDERS=48
          name_holders() {
          local pid line cgroup unit pattern='/([^/]+\.(service|scope))/'
          local -A named
          P_UNIT=()
          for pid in "${!P_VOLUMES[@]}"; do
          cgroup=
          while read -r line; do
          [[ $line == *:name=systemd:* || ($line == 0::* && ! $cgroup) ]] && cgroup=/${line#*:/}/
          done 2>/dev/null <"/proc/$pid/cgroup"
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
          report_holder "${key%% *}" "${key#* }" ${pids[$key]}
          done
          }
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
          FSTAB=/etc/fstab
          read_fstab() {
          local text
          FSTAB_LINES=() FSTAB_END=$'\n'
          [[ -e $FSTAB ]] || return 0
          must fstab-failed "$FSTAB cannot be read." cat "$FSTAB"
          ! IFS= read -rd '' text <"$OUT" || fail fstab-failed "$FSTAB has a NUL byte in it."
          mapfile -t FSTAB_LINES <"$OUT"
          [[ ! $text || $text == *$'\n' ]] || FSTAB_END=
          }
          parse_fstab_line() {
          local index
          split "${1%$'\r'}"
          [[ ${WORDS[1]} && ${WORDS[0]} != '#'* ]] || return 1
          for index in 0 1 2 3; do
          unmangle "${WORDS[index]}"
          WORDS[index]=$R
          done
          E_SOURCE=${WORDS[0]} E_PATH=${WORDS[1]} E_TYPE=${WORDS[2]} E_OPTIONS=${WORDS[3]} E_PASS=${WORDS[5]%%[^0-9]*}
          [[ ! $E_SOURCE =~ ^([A-Z]+=)(\"(.*)\"|\'(.*)\')$ ]] || E_SOURCE=${BASH_REMATCH[1]}${BASH_REMATCH[3]}${BASH_REMATCH[4]}
          }
          SYSTEM=/etc/systemd/system
          read_guard() {
          G_POLICY=
          first_line "$1" && [[ $R =~ ^#\ guard\ unit=([^ ]+)\ volume=([^ ]+)\ paths=([^ ]+)(\ policy=([^ ]+))?$ ]] || return
          unescape G_UNIT "${BASH_REMATCH[1]}"
          G_VOLUME=${BASH_REMATCH[2]} G_PATHS=${BASH_REMATCH[3]} G_POLICY=${BASH_REMATCH[5]}
          }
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
          is_unsigned() {
          [[ ! ${PROBE[$1 FAILED]}${PROBE[$1 TYPE]}${PROBE[$1 PTTYPE]} ]] && is_leaf "$1" && ! has_superblock "$1"
          }
          read_ends() {
          local read=(dd "if=/dev/$1" bs=1M count=4 'iflag=direct,skip_bytes')
          size_of "$1"
          { "${read[@]}" && "${read[@]}" skip=$((R - 4194304)); } 2>/dev/null
          }
          has_zero_ends() {
          [[ $(read_ends "$1" | cksum) == '2532515601 8388608' ]]
          }
          has_random_ends() {
          [[ $(read_ends "$1" | tr '\0\1-\377' 'z[x*]' | sed s/zzzzzzzz// | wc -c) == 8388608 ]]
          }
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
          declare -A TAGGED SUB_UUID
          declare -A FS_OF
          declare -A MEMBERS NEEDS
          declare -A GROUP_OF GROUP_NAME GROUP_DEVICES
          read_tags() {
          local line device
          run timeout 45 blkid -c /dev/null -o export
          [[ $? == [02] ]] || fail_with_log probe-failed "The host's disks cannot be probed."
          while read line; do
          case $line in
          DEVNAME=*) kernel_name "${line#*=}" && device=$R || device=${line##*/} ;;
          UUID_SUB=*) SUB_UUID[$device]=${line#*=} ;;
          UUID=* | LABEL=* | PARTUUID=* | PARTLABEL=*) TAGGED[$line]+=" $device" ;;
          esac
          done <"$OUT"
          }
          find_peers() {
          local device seen=${PROBE[$1 UUID_SUB]}
          PEERS=$1
          for device in $DEVICES ${TAGGED[UUID=${PROBE[$1 UUID]}]}; do
          has "${TAGGED[UUID=${PROBE[$1 UUID]}]}" "$device" && [[ ${SUB_UUID[$device]} ]] &&
          ! has "$seen" "${SUB_UUID[$device]}" && PEERS+=" $device" seen+=" ${SUB_UUID[$device]}"
          done
          }
          add_volumes_under() {
          local entry below=("$BLOCK/$1"/slaves/*)
          [[ ! -e $BLOCK/$1/partition ]] || below=(/sys/block/*/"$1"/)
          for entry in "${below[@]}"; do
          entry=${entry%/"$1"/}
          add_volumes_under "${entry##*/}"
          done
          [[ ${below[0]} ]] && return
          if [[ ${VOLUMES_OF[$1]} ]]; then UNDER+=" ${VOLUMES_OF[$1]}"; elif serial_of "$1"; then UNDER+=" $R"; else UNDER+=' ?'; fi
          }
          read_groups() {
          local path uuid name
          [[ ! $GROUPS_READ ]] && have pvs || return 0
          GROUPS_READ=1
          must probe-failed "LVM cannot list its physical volumes." pvs --readonly --noheadings -o pv_name,vg_uuid,vg_name --separator =
          while IFS='=' read -r path uuid name; do
          kernel_name "${path##* }" || R='?'
          : "${uuid:=$R}"
          GROUP_OF[$R]=$uuid GROUP_NAME[$uuid]=$name GROUP_DEVICES[$uuid]+=" $R"
          done <"$OUT"
          }
          has_other_group() {
          local uuid device
          read_groups
          for uuid in "${!GROUP_NAME[@]}"; do
          [[ ${GROUP_NAME[$uuid]} == "$1" ]] || continue
          for device in $DEVICES; do
          [[ ${GROUP_OF[$device]} != "$uuid" ]] || continue 2
          done
          return 0
          done
          return 1
          }
          expect_peers() {
          split "$PEERS"
          [[ $1 ]] && ((${#WORDS[@]} >= $1)) || PEERS+=' ?'
          }
          find_members() {
          local device need group peer volume peers
          for volume in $VOLUMES; do
          MEMBERS[$volume]=$volume
          done
          for device in $DEVICES; do
          need='' PEERS=$device
          case ${PROBE[$device TYPE]} in
          crypto_LUKS)
          need=luks:${PROBE[$device UUID]}
          crypttab_entry "${need#*:}" && [[ ,$C_OPTIONS, != *,nofail,* && ,$C_OPTIONS, != *,noauto,* ]] &&
          note crypttab-waits "$C_NAME in /etc/crypttab lacks nofail, so a boot without the volume will wait for it."
          ;;
          LVM2_member)
          read_groups
          group=${GROUP_OF[$device]:-none}
          need="lvm ${GROUP_NAME[$group]:+lvm:${GROUP_NAME[$group]}}" PEERS+=${GROUP_DEVICES[$group]:- ?}
          ;;
          linux_raid_member)
          need=raid
          find_peers "$device"
          expect_peers "$(mdadm --examine --export "/dev/$device" 2>/dev/null | awk -F= '$1 == "MD_DEVICES" { print $2 }')"
          ;;
          btrfs)
          find_peers "$device"
          share_volumes $PEERS
          for peer in $PEERS; do
          [[ ! ${VOLUMES_OF[$peer]} ]] || : "${FS_OF[$peer]:=$device}"
          done
          number_at "$device" $((65536 + 136)) 8 && expect_peers "$R"
          ;;
          esac
          UNDER=
          split "$PEERS"
          peers=("${WORDS[@]}")
          for peer in "${peers[@]}"; do
          add_volumes_under "$peer"
          done
          for volume in ${VOLUMES_OF[$device]}; do
          UNDER+=" ${MEMBERS[$volume]}" NEEDS[$volume]+=" $need"
          done
          for volume in $VOLUMES; do
          has "$UNDER" "$volume" && UNDER+=" ${MEMBERS[$volume]}"
          done
          union "$UNDER"
          for volume in $VOLUMES; do
          has "$UNDER" "$volume" && MEMBERS[$volume]=$R
          done
          done
          }
          number_at() {
          local byte shift=0 bytes
          bytes=$(od -An -v -tu1 "-j$2" "-N$3" "/dev/$1") || return
          R=0
          for byte in $bytes; do
          if [[ $4 ]]; then R=$((R << 8 | byte)); else R=$((R | byte << shift)) shift=$((shift + 8)); fi
          done
          }
          report_disks() {
          local volume disk flags
          for volume in $VOLUMES; do
          disk=${DISK[$volume]} flags=()
          if [[ ! $disk ]]; then
          emit nodisk "volume=$volume" "message=${NO_DISK[$volume]}"
          continue
          fi
          if is_unsigned "$disk"; then
          flags+=(unsigned=1)
          if has_zero_ends "$disk"; then flags+=(blank=1); elif has_random_ends "$disk"; then flags+=(random=1); fi
          fi
          has "$HELD" "$volume" || flags+=(free=1)
          union "${NEEDS[$volume]}"
          emit disk "volume=$volume" "name=$disk" "${flags[@]}" "members,=${MEMBERS[$volume]}" "needs,=$R"
          done
          }
          report_filesystems() {
          local device id link
          for device in $DEVICES; do
          if is_filesystem "$device"; then
          [[ ${FS_OF[$device]:=$device} == "$device" ]] || continue
          link_of "$device"
          link=$R
          grow_command "$device"
          emit filesystem "id=$device" "volumes,=${VOLUMES_OF[$device]}" "uuid=${PROBE[$device UUID]}" \
          "type=${PROBE[$device TYPE]}" "link=$link" "grow=$R"
          elif [[ ${PROBE[$device FAILED]} ]]; then
          note probe-failed "What is on $device (${VOLUMES_OF[$device]}) cannot be told."
          fi
          done
          for id in $OUR_MOUNTS; do
          device=${FS_OF[${M_DEVICE[id]}]}
          [[ $device ]] || fail probe-failed "The file system that is mounted at ${M_PATH[id]} cannot be read from its disk."
          is_engines "$id" && continue
          unmangle "${M_ROOT[id]}"
          emit mount "fs=$device" "path=${M_PATH[id]}" "root=$R" "options=${M_OPTIONS[id]}"
          done
          }
          link_of() {
          local link
          first_line "$BLOCK/$1/dm/name" && R=/dev/mapper/$R && return
          for link in /dev/disk/by-id/{md-uuid-*,nvme-[A-Z]*"${VOLUMES_OF[$1]/-/}"{,-part*}}; do
          [[ $link -ef /dev/$1 ]] && R=$link && return
          done
          }
          grow_command() {
          local used room target command id disk end entry
          link_of "$1"
          target=${R:-/dev/$1}
          [[ ${PROBE[$1 TYPE]} == ext* ]] || target=MOUNT_POINT
          for id in $OUR_MOUNTS; do
          [[ ${M_DEVICE[id]} == "$1" && ${PROBE[$1 TYPE]} != ext* ]] && printf -v target %q "${M_PATH[id]}" && break
          done
          case ${PROBE[$1 TYPE]} in
          ext[234])
          command="resize2fs $target"
          number_at "$1" 1028 4 && used=$R && number_at "$1" 1360 4 && used=$((used | R << 32)) &&
          number_at "$1" 1048 4 && used=$((used << 10 + R))
          ;;
          xfs)
          command="xfs_growfs $target"
          number_at "$1" 8 8 big && used=$R && number_at "$1" 4 4 big && used=$((used * R))
          ;;
          btrfs)
          command="btrfs filesystem resize max $target"
          number_at "$1" $((65536 + 209)) 8 && used=$R
          ;;
          esac
          size_of "$1"
          room=$R
          if first_line "$BLOCK/$1/start"; then
          end=$R disk=${DISK[${VOLUMES_OF[$1]%% *}]}
          for entry in "$BLOCK/$disk/$disk"*/start; do
          first_line "$entry" && ((R > end)) && disk=
          done
          size_of "$disk"
          if ((R - end * 512 > room + room / 20)); then
          room=$((R - end * 512))
          link_of "$disk"
          disk=${R:-/dev/$disk}
          first_line "$BLOCK/$1/partition"
          command="growpart $disk $R && $command"
          fi
          fi
          R=
          ((used == 0 || room - used <= room / 20)) || R=$command
          }
          report_twins() {
          local uuid device pinned
          each uuid uuid
          for device in "${!FS_OF[@]}"; do
          ITEMS+=("${PROBE[$device UUID]}")
          done
          union "${ITEMS[@]}"
          for uuid in $R; do
          first_line /proc/cmdline
          [[ $R == *"$uuid"* ]] && pinned=1 || pinned=
          for device in ${TAGGED[UUID=$uuid]}; do
          [[ ${VOLUMES_OF[$device]} ]] || emit twin "uuid=$uuid" "name=$device" "pinned=$pinned"
          done
          done
          }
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
          report_entry() {
          local uuid wanted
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
          if mount_at "$E_PATH" && [[ ${M_DEVICE[MOUNT]} ]] && has "$devices" "${M_DEVICE[MOUNT]}"; then
          devices=${M_DEVICE[MOUNT]}
          fi
          for device in $devices; do
          union "$found" "${FS_OF[$device]:--}"
          found=$R
          done
          [[ $found == - || $found == *' '* ]] || ENTRY_FS=$found
          }
          declare -A DEPENDS_ON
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
          find_bare_users() {
          local pid P_VOLUMES=() P_UNIT=()
          timeout -s KILL 45 find /proc/[0-9]*/{fd,cwd} -maxdepth 1 -type l -printf '%p %l/\n' 2>/dev/null |
          DIRECTORY=$1/ awk 'index($0, " " ENVIRON["DIRECTORY"]) == length($1) + 1 {
          split($1, part, "/")
          if (!seen[part[3]]++) print part[3]
          }' >"$OUT"
          [[ ${PIPESTATUS[*]} == [01]' 0' ]] || fail probe-failed "The open files cannot be listed."
          while read -r pid; do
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
