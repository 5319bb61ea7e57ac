//! The stored forms of layouts, orders and journals.

use std::collections::BTreeSet;

use super::convert::{As, Storable, stored_enums, stored_structs};
use crate::model::{
    Account, Content, Device, Disk, Filesystem, Format, Formatting, Guard, GuardChange, Journal, Layout, Line, Mount,
    MountPoint, Mounting, Options, Orders, Question, Service, StopUnit, Unit, VolumeId,
};

stored_structs! {
    Layout as StoredLayout {
        mounts: Vec<Mount> = "mounts",
        services: Vec<Service> = "services",
        members: Vec<VolumeId> = "members",
        needs: Vec<String> = "needs",
    }

    Mount as StoredMount {
        path: MountPoint = "path",
        content: Content = "content",
        options: Options = "options",
        pass: u32 = "pass",
        idle: bool = "idle",
    }

    Filesystem as StoredFilesystem {
        uuid: String = "uuid",
        kind: String = "kind",
        volumes: Vec<VolumeId> = "volumes",
    }

    Service as StoredService {
        unit: Unit = "unit",
        ran: bool = "ran",
        named: bool = "named",
        user: Option<Account> = "user",
        triggers: Vec<Unit> = "triggers",
        travels: bool = "travels",
    }

    Account as StoredAccount {
        name: String = "name",
        uid: Option<u32> = "uid",
    }

    Disk as StoredDisk {
        volume: VolumeId = "volume",
        device: Device = "device",
        bytes: u64 = "bytes",
        xen: bool = "xen",
    }

    Question as StoredQuestion {
        disks: Vec<Disk> = "disks",
        paths: BTreeSet<MountPoint> = "paths",
        units: BTreeSet<Unit> = "units",
        uuids: BTreeSet<String> = "uuids",
        needs: BTreeSet<String> = "needs",
    }

    Orders as StoredOrders {
        disks: Vec<Disk> = "disks",
        skip_hook: bool = "skip_hook",
        guards: Vec<GuardChange> = "guards",
        drop: Vec<Line> = "drop",
        add: Vec<Line> = "add",
        shelve: Vec<Unit> = "shelve",
        unshelve: Vec<Unit> = "unshelve",
        stop: Vec<StopUnit> = "stop",
        end: Vec<Unit> = "end",
        format: Vec<Formatting> = "format",
        mount: Vec<Mounting> = "mount",
        start: Vec<Unit> = "start",
    }

    Line as StoredLine {
        number: u64 = "number",
        escaped: String = "escaped",
    }

    Guard as StoredGuard {
        unit: Unit = "unit",
        volume: VolumeId = "volume",
        paths: Vec<MountPoint> = "paths",
    }

    GuardChange as StoredGuardChange {
        guard: Guard = "guard",
        was: Vec<MountPoint> = "was",
    }

    StopUnit as StoredStopUnit {
        unit: Unit = "unit",
        revive: bool = "revive",
    }

    Formatting as StoredFormatting {
        volume: VolumeId = "volume",
        kind: Format = "kind",
        uuid: String = "uuid",
        may_be_random: bool = "noisy",
    }

    Mounting as StoredMounting {
        mount: Mount = "mount",
        check: bool = "check",
        read_only: bool = "read_only",
    }

    Journal as StoredJournal {
        dropped: Vec<Line> = "dropped",
        added: Vec<Line> = "added",
        shelved: Vec<Unit> = "shelved",
        guards: Vec<Guard> = "guards",
        stopped: Vec<Unit> = "stopped",
        started: Vec<Unit> = "started",
    }
}

stored_enums! {
    Content as StoredContent {
        Filesystem(value: Filesystem) = "filesystem",
        Bind { source: MountPoint = "source", } = "bind",
        Unknown { like: Option<String> = "like", } = "unknown",
    }
}

impl Storable for Options {
    type Stored = String;

    fn store(&self) -> String {
        self.0.clone()
    }

    fn open(stored: String) -> Self {
        Self(stored)
    }
}
