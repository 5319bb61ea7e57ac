# Guards are systemd drop-ins. The first line of each is its own record, behind a comment sign.
#
# They name paths and no volume or instance, so one that was baked into an AMI keeps its unit off the bare directory, and
# lets it start once any volume is mounted there.

SYSTEM=/etc/systemd/system

# Sets G_UNIT, G_VOLUME, G_PATHS (an escaped list) and G_POLICY (a container's own restart policy) from a guard's file.
read_guard() {
    G_POLICY=
    first_line "$1" && [[ $R =~ ^#\ guard\ unit=([^ ]+)\ volume=([^ ]+)\ paths=([^ ]+)(\ policy=([^ ]+))?$ ]] || return
    unescape G_UNIT "${BASH_REMATCH[1]}"
    G_VOLUME=${BASH_REMATCH[2]} G_PATHS=${BASH_REMATCH[3]} G_POLICY=${BASH_REMATCH[5]}
}
