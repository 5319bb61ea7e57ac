# Written by `cargo xtask generate` from guest/release.sh. Do not edit.
schemaVersion: "2.2"
description: Stops services and unmounts volumes for ebs-handoff.
parameters:
  Orders:
    type: String
    description: The orders, in base64.
    allowedPattern: "^[A-Za-z0-9+/]*={0,2}$"
mainSteps:
  - name: release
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
          flush() {
          run dd if=/dev/null "of=$1" conv=notrunc,fsync
          }
          write_file() {
          local draft=${1%/*}/.${1##*/}.ebs-handoff
          if { [[ ! -e $1 ]] || run cp -a --attributes-only -- "$1" "$draft"; } &&
          printf %s "$2" 2>"$ERR" >"$draft" && flush "$draft" && run mv -f -- "$draft" "$1"; then
          flush "$1"
          else
          rm -f -- "$draft"
          return 1
          fi
          }
          VOLATILE=/run/ebs-handoff
          raise_fence() {
          local instance epoch sequence deadline volume dir stop start stop_by
          fields "${ORDER[fence]# }" instance epoch sequence deadline
          each fence volumes
          FENCED=("${ITEMS[@]}") EPOCH=${epoch:-0} SEQUENCE=${sequence:-0}
          [[ "$instance $EPOCH $SEQUENCE $deadline ${FENCED[*]}" =~ ^i-[0-9a-z]+(\ [0-9]{1,18}){3}(\ vol-[0-9a-f]+)+$ ]] ||
          fail bad-orders "The orders have no valid fence."
          fields "${ORDER[limit]# }" stop start stop_by
          [[ $stop$start$stop_by != *[^0-9]* ]] || fail bad-orders "A limit is not a number of seconds."
          DEADLINE=$deadline STOP_LIMIT=${stop:-300} START_LIMIT=${start:-600} STOP_BY=$stop_by
          STATE=/var/lib/ebs-handoff/$instance/v1
          FENCE_DIRS=("$STATE" "$VOLATILE/$instance")
          for dir in "${STATE%1}"*; do
          [[ $dir == "$STATE" ]] || fail state-format "$dir was written by a newer ebs-handoff."
          done
          check_turn
          [[ -d $STATE && -d $VOLATILE/$instance ]] || run mkdir -p "${FENCE_DIRS[@]}"
          if ! store_fence "$STATE"; then
          STATE=$VOLATILE/$instance
          store_fence "$STATE" || fail_with_log write-failed "The fence cannot be stored."
          note fence-in-memory "/var/lib/ebs-handoff cannot be written, so the fence lasts only until the next boot."
          fi
          exec 9>"$VOLATILE/lock" 8<> <(:) || fail write-failed "$VOLATILE/lock cannot be opened."
          }
          take_lock() {
          until flock -w 1 9; do
          (($? == 1)) || fail write-failed "$VOLATILE/lock cannot be locked."
          check_turn
          done
          check_turn
          LITTER=("${OLD_FENCES[@]}")
          REPLY_FILE=$STATE/fence.${FENCED[0]}.$EPOCH.$SEQUENCE
          }
          store_fence() {
          local volume
          for volume in "${FENCED[@]}"; do
          : 2>"$ERR" >>"$1/fence.$volume.$EPOCH.$SEQUENCE" || return
          done
          flush "$1/fence.$volume.$EPOCH.$SEQUENCE"
          }
          check_turn() {
          local dir stored now
          give_way
          for dir in "${FENCE_DIRS[@]}"; do
          IFS= read -rd '' stored 2>/dev/null <"$dir/fence.${FENCED[0]}.$EPOCH.$SEQUENCE"
          [[ $stored != *$'\nend '*$'\n' ]] || reply "$stored"
          done
          printf -v now '%(%s)T' -1
          ((now <= DEADLINE)) || fail expired "The command arrived $((now - DEADLINE)) s after its deadline."
          }
          is_superseded() {
          local volume file epoch sequence
          OLD_FENCES=()
          for volume in "${FENCED[@]}"; do
          for file in "${FENCE_DIRS[0]}/fence.$volume".* "${FENCE_DIRS[1]}/fence.$volume".*; do
          sequence=${file##*.} epoch=${file%.*}
          epoch=${epoch##*.}
          ((epoch > EPOCH || (epoch == EPOCH && sequence > SEQUENCE))) && return
          ((epoch == EPOCH && sequence == SEQUENCE)) || OLD_FENCES+=("$file")
          done
          done
          return 1
          }
          give_way() {
          ! is_superseded || fail fenced "A newer command has taken over ${FENCED[*]}."
          }
          nap() {
          read -rt "${1:-0.02}" -u 8
          }
          pause() {
          give_way
          before "$1" || return
          nap "$2"
          return 0
          }
          act() {
          give_way
          must "$@"
          }
          await() {
          local job stat
          give_way
          before "$1" || return 124
          timeout -k 1 "$((($1 - NOW + 999) / 1000))" "${@:2}" </dev/null >"$OUT" 2>"$ERR" 8<&- 9>&- &
          job=$!
          while { read -r stat </proc/$job/stat; } 2>/dev/null && [[ ${stat##*) } != Z* ]]; do
          if is_superseded; then
          { kill -KILL -- -$job $job; wait $job; } 2>/dev/null
          give_way
          fi
          nap
          done
          wait $job
          }
          mark() {
          clock
          emit mark "name=$1" "ms=$NOW"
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
          edit_fstab() {
          local order text number line lines=() old new
          local -A dropped present
          [[ ${ORDER[drop]}${ORDER[add]} ]] || return 0
          read_fstab
          for order in ${ORDER[drop]}; do
          fields "$order" text
          dropped[:$text]=1
          done
          for line in "${FSTAB_LINES[@]}"; do
          [[ ${dropped[:$line]} ]] || lines+=("$line") present[:$line]=1
          done
          for order in ${ORDER[add]}; do
          fields "$order" text number
          [[ $text && $text != *$'\n'* && $number != *[^0-9]* ]] || fail bad-orders "$text is not one fstab line."
          [[ ! ${present[:$text]} ]] || continue
          present[:$text]=1
          ((number >= 1 && number <= ${#lines[@]})) || number=$((${#lines[@]} + 1))
          lines=("${lines[@]:0:number-1}" "$text" "${lines[@]:number-1}")
          done
          printf -v old '%s\n' "${FSTAB_LINES[@]}"
          printf -v new '%s\n' "${lines[@]}"
          [[ $new != "$old" ]] || return 0
          new=${new%$'\n'}$FSTAB_END
          ((${#lines[@]})) || new=
          resolve "$FSTAB"
          write_file "$R" "$new" || fail_with_log fstab-failed "$FSTAB cannot be written, and is as it was."
          }
          SYSTEM=/etc/systemd/system
          read_guard() {
          G_POLICY=
          first_line "$1" && [[ $R =~ ^#\ guard\ unit=([^ ]+)\ volume=([^ ]+)\ paths=([^ ]+)(\ policy=([^ ]+))?$ ]] || return
          unescape G_UNIT "${BASH_REMATCH[1]}"
          G_VOLUME=${BASH_REMATCH[2]} G_PATHS=${BASH_REMATCH[3]} G_POLICY=${BASH_REMATCH[5]}
          }
          check_orders() {
          local kind item
          for kind in guard stop start shelve unshelve; do
          each $kind unit
          for item in "${ITEMS[@]}"; do
          is_systemd_unit "$item" || is_container "$item" || fail bad-orders "$item is not the name of a unit."
          done
          done
          each guard volume
          for item in "${ITEMS[@]}"; do
          [[ $item =~ ^vol-[0-9a-f]+$ ]] || fail bad-orders "$item is not a volume id."
          done
          for kind in 'guard paths' 'mount path'; do
          each "${kind% *}" "${kind#* }"
          for item in "${ITEMS[@]}"; do
          [[ $item == /?* && $item != *[[:cntrl:]]* ]] || fail bad-orders "$item cannot be a mount point."
          done
          done
          }
          configure() {
          local order unit
          [[ ${ORDER[guard]}${ORDER[drop]}${ORDER[add]}${ORDER[shelve]}${ORDER[unshelve]}${ORDER[mount]} ]] || return 0
          for order in ${ORDER[guard]}; do
          give_way
          write_guard "$order"
          done
          give_way
          edit_fstab
          each shelve unit
          for unit in "${ITEMS[@]}"; do
          shelve "$unit"
          shelve "${unit%.*}.automount"
          done
          each unshelve unit
          for unit in "${ITEMS[@]}"; do
          unshelve "$unit"
          unshelve "${unit%.*}.automount"
          done
          [[ ! ${ORDER[shelve]}${ORDER[unshelve]} ]] || run sync -f "$SYSTEM" || run sync
          act systemd-failed "systemd does not reload." systemctl daemon-reload
          }
          guard_file() {
          case $1 in
          docker:*) R=$SYSTEM/docker.service.d/ebs-handoff-$2-${1#*:}.conf ;;
          podman:*) R=$SYSTEM/podman-restart.service.d/ebs-handoff-$2-${1#*:}.conf ;;
          *) R=$SYSTEM/$1.d/ebs-handoff-$2.conf ;;
          esac
          }
          write_guard() {
          local unit volume file paths text old path policy
          fields "$1" unit volume
          guard_file "$unit" "$volume"
          file=$R
          items "${FIELD[$1.paths]}"
          paths=("${ITEMS[@]}")
          if is_container "$unit"; then
          own_policy "$unit" "${paths[@]}"
          policy=$R
          fi
          if [[ ! ${paths[0]} ]]; then
          [[ -e $file ]] || return 0
          [[ ! $policy ]] || set_policy "$unit" "$policy"
          act write-failed "The guard $file cannot be removed." rm -f -- "$file"
          run rmdir -- "${file%/*}"
          return 0
          fi
          text="# guard unit=${FIELD[$1.unit]} volume=$volume paths=${FIELD[$1.paths]}${policy:+ policy=$policy}"$'\n[Unit]\n'
          for path in "${paths[@]}"; do
          if is_container "$unit" && { [[ $unit == docker:* || $policy != always ]] || can_set_policy podman; }; then
          must write-failed "$path has no unit name." systemd-escape --path --suffix=mount "$path"
          first_line "$OUT"
          text+="After=$R"$'\n'
          else
          path=${path//[%]/%%}/
          text+="AssertPathIsMountPoint=$path"$'\n'
          path=${path//\\/\\\\}
          text+="RequiresMountsFor=\"${path//\"/\\\"}\""$'\n'
          fi
          done
          IFS= read -rd '' old 2>/dev/null <"$file"
          [[ $text == "$old" ]] || { { [[ -d ${file%/*} ]] || run mkdir -p -- "${file%/*}"; } && write_file "$file" "$text"; } ||
          fail_with_log write-failed "The guard $file cannot be written."
          }
          own_policy() {
          local file path
          show_container "$1"
          guard_file "$1" 'vol-*'
          for file in $R; do
          if read_guard "$file" && [[ $G_UNIT == "$1" && $G_POLICY && ${UNIT[$1 Policy]:-no} == no ]]; then
          R=$G_POLICY
          return
          fi
          done
          resolve "${UNIT[$1 Dir]}"
          for path in "${@:2}"; do
          ! within "$R" "$path" || UNIT[$1 Policy]=
          done
          R=${UNIT[$1 Policy]}
          }
          can_set_policy() {
          [[ $1 == docker || $(podman update --help 2>&1) == *--restart* ]]
          }
          set_policy() {
          [[ ${UNIT[$1 LoadState]} == loaded && ${UNIT[$1 Policy]} != "$2" ]] && can_set_policy "${1%%:*}" || return 0
          act engine-failed "The restart policy of $1 cannot be set." "${1%%:*}" update "--restart=$2" "${1#*:}"
          UNIT[$1 Policy]=$2
          }
          guard_containers() {
          local file path unit paths=()
          local -A wanted
          for file in "$SYSTEM"/{docker,podman-restart}.service.d/ebs-handoff-*.conf; do
          read_guard "$file" && is_container "$G_UNIT" || continue
          items "$G_PATHS"
          paths+=("${ITEMS[@]}")
          [[ $G_POLICY ]] || continue
          : "${wanted[$G_UNIT]:=$G_POLICY}"
          for path in "${ITEMS[@]}"; do
          mount_at "$path" && [[ ! $1 || ! ${M_DEVICE[MOUNT]} ]] || wanted[$G_UNIT]=no
          done
          done
          for unit in "${!wanted[@]}"; do
          show_container "$unit"
          set_policy "$unit" "${wanted[$unit]}"
          done
          apply_seals "${paths[@]}"
          }
          shelve() {
          local file
          [[ ! -e $SYSTEM/.$1.masked ]] || set -- "$1" masked
          for file in "$SYSTEM"/*.{wants,requires}/"$1" "$SYSTEM/$1"; do
          [[ (-e $file || -L $file) && ! $2 ]] || continue
          act write-failed "$file cannot be put aside." mv -fT -- "$file" "${file%/*}/.$1.shelved"
          done
          for file in {/run,/usr/local/lib,/usr/lib,/lib}/systemd/system/"$1"; do
          [[ -e $file && ! -L $SYSTEM/$1 ]] || continue
          act write-failed "$1 cannot be masked." touch -- "$SYSTEM/.$1.masked"
          act write-failed "$1 cannot be masked." ln -s /dev/null "$SYSTEM/$1"
          done
          }
          unshelve() {
          local file
          [[ ! -e $SYSTEM/.$1.masked ]] || act write-failed "$1 cannot be unmasked." rm -f -- "$SYSTEM/$1" "$SYSTEM/.$1.masked"
          for file in "$SYSTEM/.$1.shelved" "$SYSTEM"/*.{wants,requires}/".$1.shelved"; do
          [[ -e $file || -L $file ]] || continue
          act write-failed "$file cannot be put back." mv -fT -- "$file" "${file%/*}/$1"
          done
          }
          apply_seals() {
          local path kept list=$STATE/sealed
          local -A due
          for path; do
          due[$path]=1
          done
          if [[ -s $list ]]; then
          while IFS= read -r path; do
          [[ ! ${due[$path]} ]] && on_bare chattr -i "$path" || kept+=$path$'\n'
          done <"$list"
          printf %s "$kept" >"$list"
          fi
          for path in "${!due[@]}"; do
          on_bare lsattr -d "$path" && {
          ! first_line "$OUT" || [[ ${R%% *} == *i* ]] || { echo "$path" >>"$list" && on_bare chattr +i "$path"; }
          } || note unsealed "chattr +i fails on $path, so a container could write there while its volume is away."
          done
          }
          on_bare() {
          give_way
          run unshare -m sh -ec 'mount --make-rslave /; mount --bind / "$0"; [ ! -e "$0$3" ] || "$1" "$2" "$0$3"' "$VOLATILE" "$@"
          }
          sort_units() {
          local unit
          TRIGGERS=() CONTAINERS=() SERVICES=()
          each "$1" unit
          for unit in "${ITEMS[@]}"; do
          case $unit in
          docker:* | podman:*) CONTAINERS+=("$unit") ;;
          *.socket | *.timer | *.path) TRIGGERS+=("$unit") ;;
          *.mount | *.automount) ;;
          *) SERVICES+=("$unit") ;;
          esac
          done
          }
          budget() {
          local left
          after "$1"
          [[ $STOP_BY ]] || return 0
          left=$((((STOP_BY - BEGAN_AT) * 1000 - NOW) / ${2:-1}))
          ((left > 2000)) || left=2000
          ((R < NOW + left)) || R=$((NOW + left))
          }
          stop_units() {
          local until engine
          sort_units stop
          budget "$STOP_LIMIT"
          until=$R STOP_LIMIT=$(((R - NOW) / 1000))
          stop_systemd_units "$until" "${TRIGGERS[@]}"
          for engine in docker podman; do
          containers_of $engine
          [[ ${NAMES[0]} ]] && engine_is_up $engine || continue
          give_way
          before "$until" && run timeout $(((until - NOW) / 1000 + 1)) $engine stop "${NAMES[@]}" ||
          confirm_stopped "${NAMES[@]/#/$engine:}"
          done
          stop_systemd_units "$until" "${SERVICES[@]}"
          }
          containers_of() {
          local unit
          NAMES=()
          for unit in "${CONTAINERS[@]}"; do
          [[ $unit != "$1":* ]] || NAMES+=("${unit#*:}")
          done
          }
          stop_systemd_units() {
          (($# == 1)) || await "$1" systemctl stop -- "${@:2}" || confirm_stopped "${@:2}"
          }
          confirm_stopped() {
          local unit
          show_units "$@"
          for unit; do
          is_active "$unit" || continue
          flush_all
          fail_with_unit_log stop-failed "$unit has not stopped within $STOP_LIMIT s." "$unit"
          done
          }
          flush_all() {
          after 20
          await "$R" sync
          }
          fail_with_unit_log() {
          SUBJECT=$3
          if is_container "$3"; then
          run timeout 10 "${3%%:*}" logs --tail 20 "${3#*:}"
          else
          run timeout 10 journalctl --no-pager -qb -o cat -n 20 -u "${3//\\/\\\\}"
          fi
          fail_with_log "$1" "$2"
          }
          hook() {
          local id paths file=/etc/ebs-handoff/hooks/$1
          [[ -e $file || -L $file ]] || return 0
          for id in $OUR_MOUNTS; do
          paths+=${paths:+$'\n'}${M_PATH[id]}
          done
          await "$2" env "EBS_HANDOFF_VOLUMES=$VOLUMES" "EBS_HANDOFF_MOUNTS=$paths" "$file"
          }
          must_hook() {
          budget "$2" 3
          hook "$1" "$R" || fail_with_log hook-failed "The $1 hook ended with status $?."
          }
          end_strays() {
          local signal pid unit units targets until
          each end unit
          units=("${ITEMS[@]}")
          [[ ${units[0]} ]] || return 0
          for signal in TERM KILL KILL; do
          show_units "${units[@]}"
          read_mounts
          find_process_holders
          name_holders
          targets=
          for pid in "${!P_VOLUMES[@]}"; do
          unit=${P_UNIT[pid]}
          has "${units[*]}" "$unit" && ! has "1 $$ ${UNIT[$unit MainPID]}" "$pid" && targets+=" $pid"
          done
          [[ $targets ]] || return 0
          give_way
          kill -$signal $targets 2>/dev/null
          budget $((STOP_LIMIT < 10 ? STOP_LIMIT : 10))
          until=$R
          for pid in $targets; do
          while [[ -e /proc/$pid/cwd ]] && pause "$until"; do :; done
          done
          done
          }
          unmount_all() {
          local id next tried
          while read_mounts; do
          next=
          for id in $OUR_MOUNTS $DEAD_MOUNTS; do
          [[ ${M_PATH[id]} && ! ${M_CHILDREN[id]} ]] && ! has "$tried" "$id" && mount_at "${M_PATH[id]}" &&
          ((MOUNT == id)) && next=$id
          done
          [[ $next ]] || return 0
          tried+=" $next"
          give_way
          run umount -- "${M_PATH[next]}" && stop_automount "${M_PARENT[next]}" "${M_PATH[next]}"
          done
          }
          stop_automount() {
          [[ ${M_TYPE[$1]} == autofs && ${M_PATH[$1]} == "$2" ]] || return 0
          run systemctl stop -- "$(systemd-escape --path --suffix=automount "$2")"
          }
          find_leftovers() {
          local path paths line
          [[ $VOLUMES ]] || return 0
          each guard paths
          paths=("${ITEMS[@]}")
          each drop text
          for line in "${ITEMS[@]}"; do
          parse_fstab_line "$line" && resolve "$E_PATH" && paths+=("$R")
          done
          for path in "${paths[@]}"; do
          mount_at "$path" || continue
          stop_automount "$MOUNT" "$path"
          ((${#NO_DISK[@]})) && is_dead "$MOUNT" && DEAD_MOUNTS+=" $MOUNT"
          done
          }
          close_layers() {
          local device layers uuid
          for device in $DEVICES; do
          ! is_layer "$device" || layers="$device $layers"
          [[ -e $VOLATILE/read-only.$device ]] && ! has_superblock "$device" && run blockdev --setrw "/dev/$device" &&
          run rm "$VOLATILE/read-only.$device"
          done
          [[ $layers ]] || return 0
          hide_from_udev
          for device in $layers; do
          [[ -e $BLOCK/$device ]] && ! has_superblock "$device" || continue
          give_way
          kind_of "$device"
          case $R in
          lvm)
          first_line "$BLOCK/$device/dm/uuid"
          uuid=${R:4:6}-${R:10:4}-${R:14:4}-${R:18:4}-${R:22:4}-${R:26:4}-${R:30:6}
          run vgchange -an --select "vg_uuid=$uuid"
          ;;
          luks) first_line "$BLOCK/$device/dm/name" && run dmsetup remove "$R" ;;
          raid) run mdadm --stop "/dev/$device" ;;
          esac
          done
          run udevadm settle --timeout=10
          find_devices
          }
          hide_from_udev() {
          local volume file disk
          [[ -d /run/udev/rules.d ]] || run mkdir -p /run/udev/rules.d
          for volume in "${!DISK[@]}"; do
          file=/run/udev/rules.d/63-ebs-handoff-$volume.rules disk=${DISK[$volume]}
          printf '%s=="%s", ACTION=="%s", %s\n' KERNELS "$disk" change 'ENV{ID_FS_USAGE}=="raid", ENV{ID_FS_TYPE}=""' \
          KERNEL "$disk" remove "RUN+=\"/bin/rm -f $file\"" >"$file"
          done
          run udevadm control --reload
          }
          remove_made_dirs() {
          local dirs index
          [[ -e $STATE/made.$1 ]] || return 0
          mapfile -t dirs <"$STATE/made.$1"
          for ((index = ${#dirs[@]} - 1; index >= 0; index--)); do
          run rmdir -- "${dirs[index]}"
          done
          run rm "$STATE/made.$1"
          }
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
          for device in $DEVICES; do
          ! is_leaf "$device" || has_superblock "$device" || search=1
          done
          [[ ! $OUR_MOUNTS || ${ORDER[skip-hook]} ]] || must_hook before-release "$STOP_LIMIT"
          configure
          [[ ! $VOLUMES${ORDER[guard]} ]] || guard_containers leaving
          mark aside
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
          after 3
          until=$R
          while let_go "$search"; [[ $HELD ]] && pause "$until" 0.05; do :; done
          conclude
          }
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
