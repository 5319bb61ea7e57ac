//! The lines of a plan, of the progress and of a report.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::typed::keywords;

keywords! {
    /// What a run is busy with. All but `copy` and `tidy` have a Lambda function of the same name.
    Step { Prepare, Stage, Quiesce, Stop, Detach, Verify, Attach, Resume, Copy, Tidy, Finish }
}

keywords! {
    /// Those that a guest carries out are in the order in which it does so.
    ActionKind {
        Enroll,
        KeepOnTermination,
        StartInstance,
        Snapshot,
        CreateVolume,
        BeforeReleaseHook,
        StopUnit,
        EndProcesses,
        Unmount,
        StopInstance,
        Detach,
        AwaitFree,
        Force,
        Attach,
        Configure,
        Format,
        Mount,
        AfterAcquireHook,
        StartUnit,
        Delete,
        Unenroll,
    }
}

/// One thing that a run did, or that a dry run would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub step: Step,
    /// `None` in what release 0.1.0 has stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<ActionKind>,
    /// The volume, instance, unit or mount point that it acts on.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub subject: String,
    /// The same in words, for people only.
    pub action: String,
    /// When its step ended, from the start of the run. A dry run has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// Something else failed while it was under way, so it may or may not have happened.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
}

impl Step {
    pub fn action(self, kind: ActionKind, subject: impl Display, words: String) -> Action {
        Action {
            step: self,
            kind: Some(kind),
            subject: subject.to_string(),
            action: words,
            at_ms: None,
            failed: false,
            interrupted: false,
        }
    }
}

impl Action {
    /// Merges the actions of one kind that ended together and in the same way, such as 32 detaches, into the first of
    /// them. One that failed stays as it is.
    pub fn condense(actions: Vec<Self>) -> Vec<Self> {
        let key = |action: &Self| (action.step, action.kind, action.at_ms, action.interrupted);
        let mut groups: Vec<(Self, usize)> = Vec::new();
        for action in actions {
            let alike = |first: &Self| !first.failed && !action.failed && key(first) == key(&action);
            match groups.iter_mut().find(|(first, _)| alike(first)) {
                Some((_, others)) => *others += 1,
                None => groups.push((action, 0)),
            }
        }
        let merge = |(mut first, others): (Self, usize)| {
            if others > 0 {
                first.action += &format!(", and {others} more like it");
            }
            first
        };
        groups.into_iter().map(merge).collect()
    }
}
