#!/bin/bash
# Runs as pid 1 of new pid and mount namespaces, in a temporary directory that has inspect.sh. All that it starts and mounts
# ends with it.
set -euo pipefail
PATH=$PWD/bin:$PATH:/usr/sbin:/sbin

truncate -s 256M disk
mkfs.ext4 -q disk
mkdir bin data dev other
mount -o loop disk data
loop=$(findmnt -no SOURCE "$PWD/data")

# A /dev in which the loop device is a Xen disk, and the machine's own disks are not to be seen.
mount -t tmpfs dev dev
cp -a /dev/{null,zero,fd} "$loop" dev
ln -s "$loop" dev/xvdf
mount --move dev /dev
mount -t tmpfs run /run
[[ ! -e /etc/fstab ]] || mount --bind /dev/null /etc/fstab

# No systemd runs in here. This one answers that no unit exists.
cat >bin/systemctl <<'END'
#!/bin/sh
[ "$1" = show ] || exit 0
shift 5
echo LoadState=not-found
for _; do printf '\nLoadState=not-found\n'; done
END
chmod +x bin/systemctl

# Every process has 50 files of its own open. Every second one has them on the disk.
for process in {1..2000}; do
    ((process % 2)) && directory=data || directory=other
    (
        # shellcheck disable=SC2034
        for file in {1..50}; do exec {fd}>"$directory/$process.$file"; done
        exec sleep infinity
    ) &
done
until [[ $(cat /proc/[0-9]*/comm 2>/dev/null | grep -cx sleep) -ge 2000 ]]; do sleep 1; done

ORDERS=$(printf 'volume id=vol-0a device=/dev/sdf size=268435456 xen=1\npath path=%s\n' "$PWD/data" | base64 -w0)
export ORDERS
TIMEFORMAT='%2R s, of which %2U s user and %2S s system'
for _ in {1..5}; do
    time bash inspect.sh >reply
    grep -q '^holder .* count=1000$' reply || { cat reply && exit 1; }
done
echo "The reply has $(wc -c <reply) bytes."
