# Written by `cargo xtask generate` from guest/acquire.sh. Do not edit.
schemaVersion: "2.2"
description: Mounts volumes and starts services for ebs-handoff.
parameters:
  Orders:
    type: String
    description: The orders, in base64.
    allowedPattern: "^[A-Za-z0-9+/]*={0,2}$"
mainSteps:
  - name: acquire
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
          wait_for_disks() {
          local until
          after 60
          until=$R
          while ! find_disks && pause "$until"; do :; done
          }
          claim_disks() {
          local volume rules=()
          find_disks || fail disk-not-found "${NO_DISK[*]}"
          for volume in $VOLUMES; do
          rules+=(/run/udev/rules.d/*-ebs-handoff-"$volume".rules)
          done
          [[ ! ${rules[0]} ]] || { run rm -f "${rules[@]}" && run udevadm control --reload; }
          }
          wait_for_udev() {
          local until device known=
          after 30
          until=$R
          find_devices
          while [[ $known != "$DEVICES" ]]; do
          known=$DEVICES
          for device in $DEVICES; do
          while first_line "$BLOCK/$device/dev" && [[ -d /run/udev/data && ! -e /run/udev/data/b$R ]] &&
          pause "$until"; do :; done
          done
          find_devices
          done
          }
          open_layers() {
          local device opened again=1
          while [[ $again ]]; do
          again=
          wait_for_udev
          probe_devices
          for device in $DEVICES; do
          has "$opened" "$device" && continue
          case ${PROBE[$device TYPE]} in
          linux_raid_member) open_raid "$device" ;;
          LVM2_member) open_lvm "$device" ;;
          crypto_LUKS) open_luks "$device" ;;
          *) continue ;;
          esac
          opened+=" $device" again=1
          done
          [[ ! $again ]] || settle
          done
          }
          settle() {
          give_way
          run udevadm settle --timeout=30
          }
          array_of() {
          local array=("$BLOCK/$1"/holders/md*) state degraded
          first_line "${array[0]}/md/array_state"
          state=$R
          first_line "${array[0]}/md/degraded"
          degraded=$R R=${array[0]##*/}
          [[ $state && $state != inactive && $state != clear ]] && ((degraded == 0))
          }
          open_raid() {
          local device members=() uuid=${PROBE[$1 UUID]}
          settle
          array_of "$1" && return
          for device in $DEVICES; do
          [[ ${PROBE[$device UUID]} == "$uuid" ]] || continue
          members+=("/dev/$device")
          run mdadm --incremental "/dev/$device"
          done
          array_of "$1" && return
          [[ ! $R ]] || run mdadm --stop "/dev/$R"
          run mdadm --assemble --no-degraded "/dev/md/${uuid%%-*}" "${members[@]}"
          array_of "$1" || fail_with_log activate-failed "The RAID array on ${VOLUMES_OF[$1]} does not start with all its members."
          }
          open_lvm() {
          local device message="The LVM group on ${VOLUMES_OF[$1]} cannot be activated."
          if [[ -e /etc/lvm/devices/system.devices ]]; then
          for device in $DEVICES; do
          [[ ${PROBE[$device TYPE]} != LVM2_member ]] || act activate-failed "$message" lvmdevices -y --adddev "/dev/$device"
          done
          fi
          act activate-failed "$message" pvs --noheadings -o vg_uuid "/dev/$1"
          first_line "$OUT"
          [[ ! $R ]] || has "$ACTIVE_GROUPS" "$R" && return
          ACTIVE_GROUPS+=" $R"
          act activate-failed "$message" vgchange -ay --activationmode complete --select "vg_uuid=$R"
          }
          open_luks() {
          local unit message="The LUKS device on ${VOLUMES_OF[$1]} cannot be opened."
          is_leaf "$1" || return 0
          if ! crypttab_entry "${PROBE[$1 UUID]}"; then
          each mount volumes
          ! has "${ITEMS[*]}" "${VOLUMES_OF[$1]%% *}" || fail activate-failed "$message No entry in /etc/crypttab has its key."
          note luks-closed "$message No entry in /etc/crypttab has its key."
          return
          fi
          unit=systemd-cryptsetup@$(systemd-escape -- "$C_NAME").service
          show_units "$unit"
          [[ ${UNIT[$unit LoadState]} == loaded ]] || act systemd-failed "systemd does not reload." systemctl daemon-reload
          [[ ${UNIT[$unit ActiveState]} != active ]] || ! is_leaf "$1" || run systemctl stop -- "$unit"
          after 60
          await "$R" systemctl --no-ask-password start -- "$unit"
          ! is_leaf "$1" && return
          run systemctl stop --no-block -- "$unit"
          fail_with_unit_log activate-failed "$message" "$unit"
          }
          MOUNT_DEVICE=() MOUNT_PEERS=()
          format_disks() {
          local order volume type uuid disk any flags
          for order in ${ORDER[format]}; do
          fields "$order" volume type uuid
          disk=${DISK[${volume:--}]}
          [[ $disk && $uuid =~ ^[0-9a-f-]{36}$ ]] || fail bad-orders "The order to format $volume lacks a disk or a UUID."
          case $type in
          ext4) flags=(-F -U "$uuid" -E nodiscard) ;;
          xfs) flags=(-K -m "uuid=$uuid") ;;
          *) fail bad-orders "$type is neither ext4 nor xfs." ;;
          esac
          probe "$disk"
          [[ ${PROBE[$disk UUID]} != "$uuid" ]] || continue
          { is_unsigned "$disk" &&
          { has_zero_ends "$disk" || { [[ ${FIELD[$order.random]} ]] && has_random_ends "$disk"; }; }; } ||
          fail not-blank "$volume is not provably blank, so it was not formatted."
          act write-failed "$STATE cannot be written." touch "$STATE/unfilled.$uuid.$EPOCH"
          act format-failed "$volume cannot be formatted." "mkfs.$type" -q "${flags[@]}" "/dev/$disk"
          echo change >"$BLOCK/$disk/uevent"
          probe "$disk"
          any=1
          done
          [[ ! $any ]] || settle
          }
          find_filesystems() {
          local order uuid type path source check read_only volume device found subs checked
          for order in ${ORDER[mount]}; do
          fields "$order" uuid type path source check read_only
          [[ ! $source ]] || continue
          SUBJECT=$path
          items "${FIELD[$order.volumes]}"
          found=() subs=
          for device in $DEVICES; do
          is_filesystem "$device" && [[ $uuid && ${PROBE[$device UUID]} == "$uuid" ]] || continue
          for volume in "${ITEMS[@]}"; do
          has "${VOLUMES_OF[$device]}" "$volume" && found+=("$device") subs+=" ${PROBE[$device UUID_SUB]}" && break
          done
          done
          device=${found[0]}
          [[ $device && ${PROBE[$device TYPE]} == "${type:-${PROBE[$device TYPE]}}" ]] ||
          fail wrong-filesystem "${ITEMS[*]} has no $type file system with the UUID $uuid."
          union "$subs"
          split "$R"
          ((${#found[@]} == 1 || ${#found[@]} == ${#WORDS[@]})) ||
          fail wrong-filesystem "More than one file system on ${ITEMS[*]} has the UUID $uuid."
          if [[ ${PROBE[$device TYPE]} == btrfs ]]; then
          [[ ! -e /sys/fs/btrfs/$uuid ]] || has_superblock "$device" ||
          fail wrong-filesystem "Another btrfs with the UUID $uuid is mounted."
          printf -v "MOUNT_PEERS[$order]" ,device=/dev/%s "${found[@]}"
          fi
          MOUNT_DEVICE[order]=$device
          if [[ $read_only ]]; then
          for device in "${found[@]}"; do
          has_superblock "$device" && continue
          : >"$VOLATILE/read-only.$device"
          act mount-failed "$device cannot be made read-only." blockdev --setro "/dev/$device"
          done
          elif [[ $check ]] && ! has_superblock "$device" && ! has "$checked" "$device"; then
          check_filesystem "$order"
          checked+=" $device"
          fi
          done
          SUBJECT=
          }
          check_filesystem() {
          local device=${MOUNT_DEVICE[$1]} message
          message="The file system on ${VOLUMES_OF[$device]} is damaged, and was not repaired."
          if [[ ${PROBE[$device TYPE]} == ext[234] ]]; then
          give_way
          run e2fsck -p -E journal_only "/dev/$device" || (($? < 4)) || fail_with_log filesystem-damaged "$message"
          act filesystem-damaged "$message" e2fsck -n "/dev/$device"
          else
          in_private "$1" true || fail_with_log filesystem-damaged "$message"
          fi
          }
          in_private() {
          local device=${MOUNT_DEVICE[$1]} options=rw${MOUNT_PEERS[$1]}
          [[ ${PROBE[$device TYPE]} != xfs ]] || options+=,nouuid
          act write-failed "$VOLATILE cannot be written." mkdir -p "$VOLATILE/private"
          run unshare -m sh -ec 'mount --make-rslave /; mount -t "$1" -o "$2" "$3" "$0"; shift 3; "$@"; umount "$0"' \
          "$VOLATILE/private" "${PROBE[$device TYPE]}" "$options" "/dev/$device" "${@:2}"
          }
          mount_all() {
          local order path source
          for order in ${ORDER[mount]}; do
          fields "$order" path source
          SUBJECT=$path
          resolve "$path"
          [[ $R == "$path" ]] || fail mount-failed "$path is not a plain path: it leads to $R."
          read_mounts
          is_in_place "$order" && continue
          if mount_at "$path" && [[ ${M_TYPE[MOUNT]} != autofs ]]; then
          { is_dead "$MOUNT" && run umount -- "$path"; } || fail mount-failed "${M_SOURCE[MOUNT]} is mounted at $path."
          fi
          if [[ $source ]]; then bind_one "$order"; else mount_one "$order"; fi
          done
          SUBJECT=
          confirm_mounts
          }
          is_in_place() {
          local path source read_only
          fields "$1" path source read_only
          mount_at "$path" && [[ ${M_DEVICE[MOUNT]} ]] || return
          [[ ! $read_only || ${M_OPTIONS[MOUNT]} == ro,* ]] || return
          if [[ $source ]]; then
          [[ $path -ef $source ]]
          else
          [[ ${M_DEVICE[MOUNT]} == "${MOUNT_DEVICE[$1]}" || ${MOUNT_PEERS[$1]}, == */"${M_DEVICE[MOUNT]}",* ]]
          fi
          }
          confirm_mounts() {
          local order path
          read_mounts
          for order in ${ORDER[mount]}; do
          fields "$order" path
          is_in_place "$order" || SUBJECT=$path fail mount-lost "$path was mounted, and then something unmounted it."
          done
          }
          mount_one() {
          local path options uuid read_only device=${MOUNT_DEVICE[$1]} type extra extras=(',rw')
          fields "$1" path options uuid read_only
          type=${PROBE[$device TYPE]}
          make_dir "$1" "$path"
          if [[ -e $STATE/unfilled.$uuid.$EPOCH ]]; then
          in_private "$1" cp -ax -- "$path/." "$VOLATILE/private" ||
          fail_with_log format-failed "The contents of $path cannot be copied to the new file system."
          act write-failed "$STATE cannot be written." rm "$STATE/unfilled.$uuid.$EPOCH"
          fi
          start_automount "$path"
          case $read_only:$type in
          :*) [[ ,$options, != *,ro,* ]] || extras=('') ;;
          *:ext[34]) extras=(',ro,noload') ;;
          *:xfs) extras=(',ro,norecovery,nouuid') ;;
          *:btrfs) extras=(',ro,rescue=nologreplay' ',ro,nologreplay') ;;
          *) extras=(',ro') ;;
          esac
          for extra in "${extras[@]}"; do
          give_way
          [[ $extra == ,rw ]] && R=-w || R=-r
          run mount "$R" -t "$type" -o "${options:-defaults}${MOUNT_PEERS[$1]}$extra" -- "/dev/$device" "$path" && return
          done
          read_mounts
          is_in_place "$1" || fail_with_log mount-failed "${VOLUMES_OF[$device]} cannot be mounted at $path."
          }
          bind_one() {
          local path source options read_only
          fields "$1" path source options read_only
          resolve "$source"
          [[ $R == "$source" && -e $R ]] && device_at "$R" ||
          fail mount-failed "$source, which is to be bound to $path, is not a plain path on the volumes."
          if [[ -d $source ]]; then
          make_dir "$1" "$path"
          elif [[ ! -e $path ]]; then
          make_dir "$1" "${path%/*}"
          act mount-failed "$path cannot be made." touch -- "$path"
          fi
          options=bind${options:+,$options}${read_only:+,ro}
          act mount-failed "$source cannot be bound to $path." mount -o "$options" -- "$source" "$path"
          read_mounts
          mount_at "$path"
          [[ ,$options, != *,ro,* || ${M_OPTIONS[MOUNT]} == ro,* ]] ||
          act mount-failed "$path cannot be made read-only." mount -o remount,bind,ro -- "$source" "$path"
          }
          make_dir() {
          local dir=$2 made
          while [[ $dir && ! -e $dir ]]; do
          made=$dir$'\n'$made dir=${dir%/*}
          done
          [[ $made ]] || return 0
          items "${FIELD[$1.volumes]}"
          device_at "${dir:-/}" || printf %s "$made" >>"$STATE/made.${ITEMS[0]:-${VOLUMES%% *}}"
          [[ -s $STATE/sealed ]] && run grep -xFe "${dir:-/}" "$STATE/sealed" && on_bare chattr -i "$dir"
          act mount-failed "$2 cannot be made." mkdir -p -- "$2"
          }
          start_automount() {
          local line likely=${ORDER[unshelve]} unit
          each add text
          for line in "${ITEMS[@]}"; do
          [[ $line != *x-systemd.automount* ]] || likely=1
          done
          each start unit
          [[ $likely || ${ITEMS[*]} == *.automount* ]] || return 0
          unit=$(systemd-escape --path --suffix=automount "$1")
          show_units "$unit"
          [[ ${UNIT[$unit LoadState]} == loaded ]] || return 0
          [[ ${UNIT[$unit WantedBy]}${UNIT[$unit RequiredBy]} ]] || has "${ITEMS[*]}" "$unit" || return 0
          act mount-failed "$unit does not start." systemctl start -- "$unit"
          }
          start_units() {
          local engine units
          sort_units start
          units=("${TRIGGERS[@]}" "${SERVICES[@]}")
          STARTED=("${units[@]}" "${CONTAINERS[@]}")
          if [[ ${units[0]} ]]; then
          run systemctl reset-failed -- "${units[@]}"
          await "$1" systemctl start -- "${units[@]}" || explain_start "${units[@]}"
          fi
          for engine in docker podman; do
          containers_of $engine
          [[ ! ${NAMES[0]} ]] || await "$1" $engine start "${NAMES[@]}" ||
          fail_with_log service-failed "$engine did not start ${NAMES[*]}."
          done
          }
          explain_start() {
          local unit START_FAILED=1
          show_units "$@"
          for unit; do
          is_well "$unit" || fail_with_unit_log service-failed "$unit did not start: it is ${UNIT[$unit ActiveState]}." "$unit"
          done
          }
          is_well() {
          case ${UNIT[$1 ActiveState]} in
          active | reloading) ;;
          inactive) [[ ${UNIT[$1 Type]}:${UNIT[$1 Result]} == oneshot:success && ! $START_FAILED ]] ;;
          *) return 1 ;;
          esac
          }
          watch_units() {
          local steady
          after 5
          steady=$R
          while [[ ${STARTED[0]} ]] && check_units && pause "$steady" 0.5; do :; done
          until hook healthy "$1"; do
          (($? == 124)) || HEALTH_LOG=$(tail -qc 700 "$OUT" "$ERR" | tr -d '\0')
          pause "$1" 1 || fail unhealthy "The healthy hook did not pass within $START_LIMIT s." "$HEALTH_LOG"
          check_units
          done
          }
          check_units() {
          local unit since
          show_units "${STARTED[@]}"
          for unit in "${STARTED[@]}"; do
          since=${UNIT[$unit ExecMainStartTimestampMonotonic]}
          is_well "$unit" || fail_with_unit_log service-failed "$unit did not stay up: it is ${UNIT[$unit ActiveState]}." "$unit"
          [[ ${UNIT[$unit Type]} == oneshot || ${UNIT[$unit Since]:=$since} == "$since" ]] ||
          fail_with_unit_log service-failed "$unit did not stay up: it was restarted." "$unit"
          done
          }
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
