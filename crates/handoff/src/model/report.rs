//! The report that ends every run.

use serde::{Deserialize, Serialize};

use super::typed::{OrNone, keywords};
use super::{Action, Code, Device, InstanceId, MountPoint, PlanId, Reason, Unit, VolumeId};

/// A Fail state's Cause holds 32,768 characters. The margin is for the spacing and escapes of whoever writes the JSON.
const LONGEST: usize = 28_000;

keywords! {
    Outcome {
        Done,
        Unchanged,
        Planned,
        Refused,
        RolledBack,
        Stuck,
    }
}

impl Outcome {
    pub fn is_failure(self) -> bool {
        self.exit_code() != 0
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Done | Self::Unchanged | Self::Planned => 0,
            Self::Refused => 3,
            Self::RolledBack => 4,
            Self::Stuck => 5,
        }
    }
}

keywords! {
    /// How a volume's file system was let go.
    ReleaseKind {
        Clean,
        Stopped,
        Forced,
        Unclean,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub outcome: Outcome,
    pub reasons: Vec<Reason>,
    pub volumes: Vec<VolumeReport>,
    pub outage_ms: u64,
    pub steps: Vec<Action>,
    pub warnings: Vec<Reason>,
    /// Only a dry run has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VolumeReport {
    pub volume: VolumeId,
    pub from: OrNone<InstanceId>,
    pub to: OrNone<InstanceId>,
    pub now: OrNone<InstanceId>,
    pub device: Option<Device>,
    pub mount: Option<MountPoint>,
    pub services: Vec<Unit>,
    pub release: Option<ReleaseKind>,
    /// The new volume that was made to take its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced_by: Option<VolumeId>,
    /// The volume whose place it was made to take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<VolumeId>,
    /// Someone has deleted it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deleted: bool,
}

impl Report {
    pub fn new(outcome: Outcome, reasons: Vec<Reason>) -> Self {
        Self {
            outcome,
            reasons,
            volumes: Vec::new(),
            outage_ms: 0,
            steps: Vec::new(),
            warnings: Vec::new(),
            plan: None,
        }
    }

    pub fn refusal(reasons: Vec<Reason>) -> Self {
        Self::new(Outcome::Refused, reasons)
    }

    /// Makes the report fit a Cause: first by merging steps, and then by cutting what matters least. It always says
    /// where each volume is.
    pub fn fitted(mut self) -> Self {
        if self.width() > LONGEST {
            self.steps = Action::condense(self.steps);
        }
        let cut = Code::ReportCut.because("The report was too long for Step Functions, and has been cut.");
        let mut room = 4096;
        while self.width() > LONGEST && room > 0 {
            room /= 2;
            let entries = room / 8;
            self.steps.truncate(entries / 2);
            self.warnings.retain(|warning| warning.code != Code::ReportCut);
            self.warnings.truncate(entries / 2);
            self.reasons.truncate(entries.max(1));
            let reasons = self.reasons.iter_mut().chain(&mut self.warnings).map(|reason| &mut reason.message);
            for text in reasons.chain(self.steps.iter_mut().map(|step| &mut step.action)) {
                text.truncate(text.floor_char_boundary(room.max(400)));
            }
            self.steps.iter_mut().for_each(|step| step.subject.clear());
            for volume in &mut self.volumes {
                volume.services.truncate(entries);
                if room == 0 {
                    volume.mount = None;
                }
            }
            self.warnings.push(cut.clone());
        }
        self
    }

    /// Its length with everything outside ASCII escaped.
    fn width(&self) -> usize {
        let json = serde_json::to_string(self).unwrap_or_default();
        json.chars().map(|c| if c.is_ascii() { 1 } else { 6 * c.len_utf16() }).sum()
    }
}
