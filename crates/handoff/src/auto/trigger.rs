//! An event, as far as it matters.

use crate::model::{InstanceId, RunId, Time, VolumeId};

#[derive(Clone, Debug, PartialEq)]
pub enum Trigger {
    Sweep,
    /// `may_start_run` is whether a tag that can start a handoff has changed.
    VolumeTags {
        volume: VolumeId,
        may_start_run: bool,
        at: Time,
    },
    Instance(InstanceId),
    Launching(InstanceId),
    Terminating(InstanceId),
    /// EC2 has no API that shows the warning, so this event is the only source of it.
    SpotWarning {
        instance: InstanceId,
        at: Time,
    },
    Closed(RunId),
}
