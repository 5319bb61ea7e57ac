//! The stored form of a plan. What each task waits for is worked out again when it is opened.

use std::collections::BTreeMap;

use super::convert::{As, Storable, stored_enums, stored_structs};
use crate::model::{Attachment, Device, InstanceId, MountPoint, Orders, Rung, Slot, Time, Unit, VolumeId};
use crate::run::task::{
    Acquire, Attach, Attempt, AwaitFree, Detach, KeepOnTermination, LookAgain, Need, Release, ReleaseState, Replace,
    Start, Stop, Task, Wake, WarmUp,
};
use crate::run::{Plan, TaskState};

stored_structs! {
    KeepOnTermination as StoredKeepOnTermination {
        attachment: Attachment = "attachment",
    }

    Wake as StoredWake {
        instance: InstanceId = "instance",
    }

    WarmUp as StoredWarmUp {
        original: VolumeId = "original",
    }

    Release as StoredRelease {
        instance: InstanceId = "instance",
        volumes: Vec<VolumeId> = "volumes",
        orders: Orders = "orders",
        state: ReleaseState = "state",
        expected_rung: Option<Rung> = "expected_rung",
        stop_harm: Option<String> = "stop_harm",
        may_be_absent: Vec<VolumeId> = "may_be_absent",
        running: Vec<Unit> = "running",
        mounts: BTreeMap<VolumeId, Vec<MountPoint>> = "mounts",
        blocked_since: Option<Time> = "blocked_since",
        lapses: u32 = "lapses",
    }

    Stop as StoredStop {
        instance: InstanceId = "instance",
        asked: Option<Time> = "asked",
        forced: Option<Time> = "forced",
    }

    Detach as StoredDetach {
        from: Attachment = "from",
        intended: Option<Time> = "intended",
    }

    AwaitFree as StoredAwaitFree {
        from: Attachment = "from",
        first_sent: Option<Time> = "first_sent",
        last_sent: Option<Time> = "last_sent",
        forced: Option<Time> = "forced",
        gone_since: Option<Time> = "gone_since",
    }

    Attach as StoredAttach {
        volume: VolumeId = "volume",
        to: Slot = "to",
        earlier: Option<Time> = "earlier",
        attempt: Option<Attempt> = "attempt",
        failed_names: Vec<Device> = "failed_names",
    }

    Start as StoredStart {
        instance: InstanceId = "instance",
    }

    Acquire as StoredAcquire {
        instance: InstanceId = "instance",
        orders: Orders = "orders",
        need: Need = "need",
        sent_ahead: Option<Time> = "sent_ahead",
    }

    Replace as StoredReplace {
        original: VolumeId = "original",
    }

    LookAgain as StoredLookAgain {
        instance: InstanceId = "instance",
    }

    Slot as StoredSlot {
        instance: InstanceId = "instance",
        device: Device = "device",
    }
}

stored_enums! {
    Task as StoredTask {
        KeepOnTermination(task: KeepOnTermination) = "keep-on-termination",
        Wake(task: Wake) = "wake",
        WarmUp(task: WarmUp) = "warm-up",
        Release(task: Release) = "release",
        Stop(task: Stop) = "stop",
        Detach(task: Detach) = "detach",
        AwaitFree(task: AwaitFree) = "await-free",
        Attach(task: Attach) = "attach",
        Start(task: Start) = "start",
        Acquire(task: Acquire) = "acquire",
        Replace(task: Replace) = "replace",
        LookAgain(task: LookAgain) = "look-again",
    }

    TaskState as StoredTaskState {
        Pending = "pending",
        Done = "done",
        Recorded = "recorded",
    }

    ReleaseState as StoredReleaseState {
        Asking = "asking",
        Proven { boot: String = "boot", at: Time = "at", } = "proven",
        Stopping = "stopping",
        Stopped { checked: Option<Time> = "checked", } = "stopped",
        Forcing { asked: Option<Time> = "asked", } = "forcing",
        Terminating = "terminating",
        Unneeded = "unneeded",
    }

    Attempt as StoredAttempt {
        Sent(value: Time) = "sent",
        Accepted(value: Time) = "accepted",
        Undoing = "undoing",
    }

    Need as StoredNeed {
        Essential = "essential",
        BestEffort = "best-effort",
    }
}

impl Storable for Plan {
    type Stored = Vec<(StoredTask, StoredTaskState)>;

    fn store(&self) -> Self::Stored {
        self.tasks().iter().map(|planned| (planned.task.store(), planned.state.store())).collect()
    }

    fn open(stored: Self::Stored) -> Self {
        let mut plan = Self::default();
        for (task, state) in stored {
            plan.add_in_state(Task::open(task), TaskState::open(state));
        }
        plan
    }
}
