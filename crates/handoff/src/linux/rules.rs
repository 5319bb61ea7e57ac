//! What a request may never do on a guest. Whoever can ask for a move must not gain control of the host by it.

use crate::model::{MountPoint, Unit};

/// A volume's files on or above any of these would run as root.
const SYSTEM_DIRECTORIES: [&str; 28] = [
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/proc",
    "/root",
    "/run",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
    "/opt/aws",
    "/var/cache/apt",
    "/var/cache/dnf",
    "/var/cache/yum",
    "/var/lib/amazon",
    "/var/lib/cloud",
    "/var/lib/dpkg",
    "/var/lib/ebs-handoff",
    "/var/lib/rpm",
    "/var/lib/snapd",
    "/var/lib/systemd",
    "/var/spool/at",
    "/var/spool/cron",
];

/// Many users' work runs in these, and we may be running in one.
const SHARED_UNITS: [&str; 27] = [
    "NetworkManager",
    "amazon-ssm-agent",
    "anacron",
    "atd",
    "cloud-config",
    "cloud-final",
    "cloud-init",
    "cloud-init-local",
    "cloud-init-main",
    "cron",
    "crond",
    "cronie",
    "dbus",
    "dbus-broker",
    "debug-shell",
    "emergency",
    "getty",
    "networking",
    "polkit",
    "qemu-guest-agent",
    "rc-local",
    "rescue",
    "serial-getty",
    "snap.amazon-ssm-agent.amazon-ssm-agent",
    "ssh",
    "sshd",
    "user",
];

pub fn controls_host(path: &MountPoint) -> bool {
    let parts: Vec<&str> = path.as_str().split('/').skip(1).collect();
    // A home directory holds its user's SSH keys.
    let personal = matches!(parts[..], ["home"] | ["home", _] | ["tmp"] | ["var", "tmp"]) || parts.contains(&".ssh");
    personal
        || SYSTEM_DIRECTORIES
            .map(MountPoint::reported)
            .iter()
            .any(|directory| path.is_within(directory) || directory.is_within(path))
}

pub fn is_shared(unit: &Unit) -> bool {
    let name = unit.as_str().trim_end_matches(".service");
    let name = name.split_once('@').map_or(name, |(template, _)| template);
    // A machine under systemd-nspawn is a container like any other.
    SHARED_UNITS.contains(&name) || (name.starts_with("systemd-") && name != "systemd-nspawn")
}
