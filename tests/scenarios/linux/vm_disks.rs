//! Telling disks apart, first use, checks and rescues.

use sandbox::guest::Guest;

use super::host::{Host, ROOT_FSTAB, Volume, escaped};
use super::reply::Reply;
use super::vm_services::WRITER;

fn checksum(volume: &Volume) -> Vec<u8> {
    let output = std::process::Command::new("cksum").arg(&volume.disk.file).output().unwrap();
    assert!(output.status.success());
    output.stdout
}

fn format(volume: &Volume, kind: &str) -> String {
    format!("{}format volume={} type={kind} uuid={}\n", volume.order(), volume.id, volume.uuid)
}

#[test]
fn a_new_volume_takes_over_its_directory_and_leaves_no_trace() {
    let Some(mut host) = Host::take() else { return };
    let (data, wal) = (host.blank(), host.blank());
    host.sh(&format!("install -d -o nobody -m 750 /t/data; echo seed >/t/data/.hidden; {WRITER}"));
    host.inspect(&data.order()).has("disk blank=1 free=1");

    let line = escaped(&data.line("/t/data"));
    let mounts = format!("{}\n{}", data.mount("ext4", "/t/data"), wal.mount("xfs", "/t/new/wal"));
    let orders = format!("{}{}{mounts}\nadd text={line}\n", format(&data, "ext4"), format(&wal, "xfs"));
    host.acquire(&format!("{orders}start unit=t-app.service")).succeeds();
    assert_eq!(
        host.sh("cd /t/data; stat -c '%U %a' .; cat .hidden log; echo changed >.hidden"),
        "nobody 750\nseed\nup\n"
    );
    host.acquire(&orders).succeeds();
    assert_eq!(host.sh("cat /t/data/.hidden; findmnt -no FSTYPE /t/new/wal"), "changed\nxfs\n");

    host.let_go(&[&data, &wal], &format!("drop text={line}\nstop unit=t-app.service"));
    assert_eq!(host.sh("ls -A /t /t/data; cat /etc/fstab"), format!("/t:\ndata\n\n/t/data:\n.hidden\n{ROOT_FSTAB}"));
}

#[test]
fn only_a_provably_blank_disk_is_formatted() {
    let Some(mut host) = Host::take() else { return };
    let volumes = [(); 5].map(|()| host.blank());
    let [table, lvm, raid, luks, noise] = volumes.each_ref().map(|volume| &volume.dev);
    host.sh(&format!(
        "echo 'label: gpt' | sfdisk -q {table}; pvcreate {lvm}
        mdadm -C /dev/md/t -R -e 1.0 -l 1 -n 2 {raid} missing; udevadm settle; mdadm -S /dev/md/t
        echo key | cryptsetup luksFormat -q --type luks1 --pbkdf-force-iterations 1000 {luks}
        echo data | dd of={noise} bs=1M seek=511 conv=fsync; udevadm settle"
    ));
    let seen = host.inspect(&volumes.iter().map(Volume::order).collect::<String>());
    seen.lacks("disk blank=1");
    assert_eq!(seen.all("disk unsigned=1").len(), 1, "{seen}");
    for volume in &volumes {
        let before = checksum(volume);
        host.acquire(&format(volume, "ext4")).has("failed");
        assert_eq!(checksum(volume), before, "{} changed", volume.id);
    }

    let blank = host.blank();
    host.sh("mdadm -Ss; mkdir /t/bin; printf '#!/bin/sh\\nexit 4' >/t/bin/blkid; chmod +x /t/bin/blkid");
    let (before, orders) = (checksum(&blank), host.fence() + &format(&blank, "ext4"));
    let delivery = host.send("PATH=/t/bin:$PATH", "acquire", &orders);
    assert!(host.wait(delivery).stdout.contains("failed code=not-blank"));
    // Without a format order, a disk that reads as zeros is only the wrong one.
    host.acquire(&(blank.order() + &blank.mount("ext4", "/t/data"))).fails("wrong-filesystem");
    assert_eq!(checksum(&blank), before);
}

#[test]
fn a_young_encrypted_volume_is_formatted_only_if_it_reads_as_random_bytes() {
    let Some(mut host) = Host::take() else { return };
    let (unwritten, used) = (host.blank(), host.blank());
    for volume in [&unwritten, &used] {
        let fill = format!("dd if=/dev/urandom of={} bs=1M count=4 conv=fsync", volume.dev);
        host.sh(&format!("{fill}; {fill} seek=508"));
    }
    host.sh(&format!("mkfs.ext4 -qFE nodiscard {}; udevadm settle; mkdir /t/bin", used.dev));
    let format_random = |volume: &Volume| format(volume, "ext4").replace(" type=", " random=1 type=");

    // blkid succeeds and prints nothing where SELinux keeps it from its output. With 2 it has overlooked the signature.
    let before = checksum(&used);
    for status in [0, 2] {
        host.sh(&format!("printf '#!/bin/sh\\nexit {status}' >/t/bin/blkid; chmod +x /t/bin/blkid"));
        let inspecting = host.send("PATH=/t/bin:$PATH", "inspect", &used.order());
        let seen = Reply::new(host.wait(inspecting));
        seen.has("disk blank= random=");
        assert_eq!(seen.all("disk unsigned=1").len(), usize::from(status == 2), "{seen}");
        let orders = host.fence() + &format_random(&used);
        let acquiring = host.send("PATH=/t/bin:$PATH", "acquire", &orders);
        Reply::new(host.wait(acquiring)).fails("not-blank");
        assert_eq!(checksum(&used), before);
    }

    host.inspect(&unwritten.order()).has("disk blank= random=1");
    host.acquire(&format(&unwritten, "ext4")).fails("not-blank");
    host.acquire(&format_random(&unwritten)).succeeds();
}

#[test]
fn the_serial_decides_which_disk_a_volume_is() {
    let Some(mut host) = Host::take() else { return };
    let (one, two, gone) = (host.ext4(), host.ext4(), host.unplugged());
    let name = host.inspect(&one.order()).has("disk").text("name");
    host.replug(&[&one, &two]);
    host.sh(&format!("eventually test -e {0}; udevadm settle; ln -sfn $(readlink -f {1}) {0}", one.dev, two.dev));

    let seen = host.inspect(&(one.order() + &two.order() + &gone.order()));
    seen.has(&format!("disk volume={} name={name}", two.id));
    let link = seen.has(&format!("filesystem volumes={} uuid={}", one.id, one.uuid)).text("link");
    assert_ne!(link, one.dev);
    seen.has(&format!("nodisk volume={}", gone.id));
    host.let_go(&[&gone], "");

    // Linux admits no second controller with one serial, so the other disk's is overlaid.
    let serial = one.id.replace('-', "");
    host.sh(&format!("echo {serial} >/t/serial; mount --bind /t/serial /sys/block/{name}/device/serial"));
    host.inspect(&one.order()).says("nodisk", "message", "More than one");
    host.release(&one.order()).fails("disk-not-found").lacks("released");
    host.sh(&format!("umount /sys/block/{name}/device/serial"));
}

#[test]
fn on_xen_the_name_and_the_size_decide() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.ext4();
    host.vm().set_xen(true);
    host.replug(&[&volume]);
    let order = |size: u64| format!("volume id={} device=/dev/sdf size={size} xen=1\n", volume.id);
    host.acquire(&(order(volume.disk.bytes) + &volume.mount("ext4", "/t/data"))).succeeds();
    assert!(host.is_live(&volume));

    host.inspect(&order(1 << 30)).has("nodisk");
    host.release(&order(1 << 30)).fails("disk-not-found").lacks("released");
    host.release(&order(volume.disk.bytes)).succeeds().has("released");
    assert!(!host.is_live(&volume));
}

#[test]
fn a_clone_is_never_mistaken_for_its_original() {
    let Some(mut host) = Host::take() else { return };
    let (original, mut clone) = (host.mounted("/t/original"), host.blank());
    clone.uuid = original.uuid.clone();
    host.sh(&format!("mkfs.ext4 -qU {} {}; touch /t/original/original", clone.uuid, clone.dev));

    let seen = host.inspect(&format!("{}uuid uuid={}", clone.order(), clone.uuid));
    seen.has(&format!("twin uuid={} pinned=", clone.uuid));
    seen.has("entry path=/t/original fs=");
    seen.has(&format!("filesystem link={}", clone.dev));
    host.inspect(&original.order()).says("entry path=/t/original", "fs", "nvme");

    host.acquire(&(clone.order() + &clone.mount("ext4", "/t/original"))).fails("mount-failed");
    host.acquire(&(clone.order() + &clone.mount("ext4", "/t/clone"))).succeeds();
    assert_eq!(host.sh("ls /t/clone"), "lost+found\n");
    host.let_go(&[&clone], "");
    assert!(host.is_live(&original));
}

#[test]
fn after_an_unclean_release_a_rescue_writes_nothing_and_a_check_replays_the_journal() {
    let Some(mut host) = Host::take() else { return };
    let (ext4, xfs) = (host.mounted("/t/a"), host.blank());
    host.sh(&format!(
        "mkfs.xfs -q -m uuid={} {1}; mkdir /t/b; mount {1} /t/b
        for at in a b; do echo kept | dd of=/t/$at/file conv=fsync; done",
        xfs.uuid, xfs.dev
    ));
    host.vm().unplug(&ext4.id);
    host.vm().unplug(&xfs.id);
    let guard = format!("guard unit=t-app.service volume={} paths=/t/a,/t/b\n", xfs.id);
    host.let_go(&[&ext4, &xfs], &format!("{guard}drop text={}", escaped(&ext4.line("/t/a"))));
    host.sh("if grep /t/ /proc/mounts; then exit 1; fi");

    let before = (checksum(&ext4), checksum(&xfs));
    host.replug(&[&ext4, &xfs]);
    let orders = |flag: &str| {
        let (a, b) = (ext4.mount("ext4", "/t/a"), xfs.mount("xfs", "/t/b"));
        format!("{}{}{a} {flag}=1\n{b} {flag}=1", ext4.order(), xfs.order())
    };
    host.acquire(&orders("read_only")).succeeds();
    host.let_go(&[&ext4, &xfs], "");
    assert_eq!((checksum(&ext4), checksum(&xfs)), before);

    host.acquire(&orders("check")).succeeds();
    assert_eq!(host.sh("cat /t/{a,b}/file; touch /t/{a,b}/more"), "kept\nkept\n");
}

#[test]
fn damage_is_reported_and_not_repaired() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.ext4();
    host.sh(&format!("printf '%s\\n' 'mkdir lost' 'clri lost' 'ssv state 2' | debugfs -wf - {}", volume.dev));
    let orders = format!("{}{} check=1", volume.order(), volume.mount("ext4", "/t/data"));
    host.acquire(&orders).fails("filesystem-damaged").says("failed", "log", "lost");
    assert!(!host.is_live(&volume));
    host.sh(&format!("debugfs -R ls {} | grep -w 'lost '", volume.dev));
}

#[test]
fn a_volume_larger_than_its_file_system_comes_with_the_command_that_grows_it() {
    let Some(mut host) = Host::take() else { return };
    let volumes = [(); 3].map(|()| host.blank());
    let [ext4, xfs, btrfs] = volumes.each_ref().map(|volume| &volume.dev);
    host.sh(&format!(
        "mkfs.ext4 -q {ext4} 400M; mkfs.xfs -qd size=400m {xfs}; mkfs.btrfs -qb 400M {btrfs}
        mkdir /t/{{a,b}}; mount {xfs} /t/a; mount {btrfs} /t/b"
    ));
    let orders: String = volumes.iter().map(Volume::order).collect();
    let commands: Vec<_> = host.inspect(&orders).all("filesystem").iter().map(|fs| fs.text("grow")).collect();
    assert!(commands.len() == 3 && !commands.contains(&String::new()), "{commands:?}");
    host.sh(&format!("e2fsck -fp {ext4}\n{}\numount /t/a /t/b", commands.join("\n")));
    assert_eq!(host.inspect(&orders).all("filesystem grow=").len(), 3);
}
