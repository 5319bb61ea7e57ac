#!/bin/bash
# The self-test's part on its own instances. A call of one of these functions is appended.
set -euo pipefail

name=ebs-handoff-self-test
# One on each volume.
files=("/mnt/$name/lines" "/mnt/$name-log/lines")
# What was written on this host, kept on the root disk, by which a lost line would show.
copy=/var/tmp/$name.written
broken=/etc/$name.broken

# Installs a service that appends a line to each volume every second, and never syncs.
install_writer() {
    cat >"/usr/local/bin/$name" <<END
#!/bin/bash
if [ -e $broken ]; then echo 'failing, as the self-test asked'; exit 1; fi
exec 3>>${files[0]} 4>>${files[1]} || exit
while line="$1 \$(date +%s%N)"; echo "\$line" >&3 && echo "\$line" >&4; do
    echo "\$line" >>$copy
    sleep 1
done
END
    chmod +x "/usr/local/bin/$name"
    printf '%s\n' '[Service]' "ExecStart=/usr/local/bin/$name" '[Install]' WantedBy=multi-user.target \
        >"/etc/systemd/system/$name.service"
    systemctl enable --quiet "$name"
}

# Makes the service fail from now on, and prints the last line that it wrote here.
break_writer() {
    touch "$broken"
    tail -n 1 "$copy"
}

# Checks that the service runs here, and that each volume has the given line and every line written here.
check_writer() {
    local written file
    systemctl is-active --quiet "$name" || fail 'the service is not running'
    written=$(cat "$copy")
    for file in "${files[@]}"; do
        mountpoint -q "${file%/*}" || fail "${file%/*} is not mounted"
        if grep -qvxFf "$file" <<<"$1"$'\n'"$written"; then fail "a line that was written is not in $file"; fi
    done
}

fail() {
    echo "$1" >&2
    exit 1
}
