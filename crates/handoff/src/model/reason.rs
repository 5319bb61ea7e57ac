//! Why a run was refused or failed, and what it warns of. The codes are stable, and `docs/reasons.md` lists them all.

use serde::{Deserialize, Serialize};

use super::typed::keywords;
use super::{Resource, Result, add_new};

keywords! {
    Code {
        BadRequest,
        BadTag,
        TooManyMoves,
        PlanChanged,
        ContradictoryMoves,
        AmbiguousSwap,
        AmbiguousName,
        NotFound,
        NotEnrolled,
        WrongGroup,
        WrongZone,
        NotOnSource,
        InstanceState,
        VolumeState,
        SnapshotState,
        RootVolume,
        MultiAttach,
        ManagedVolume,
        ProductCode,
        Hibernated,
        KmsKey,
        NoSlot,
        DeviceTaken,
        Busy,
        Quarantined,
        NoAgent,
        StillBooting,
        Held,
        TooManyHolders,
        StopUnsafe,
        DiskNotFound,
        ForeignMount,
        IncompleteSet,
        Retired,
        MountChanged,
        StaleGuard,
        UnsupportedLayout,
        TargetLacks,
        DuplicateUuid,
        MountConflict,
        MountForbidden,
        NoMountPoint,
        NoFilesystem,
        ServiceForbidden,
        ServiceMissing,
        ServiceDisabled,
        UidMismatch,
        HookFailed,
        StopFailed,
        InstanceStopFailed,
        InstanceStartFailed,
        DetachFailed,
        AttachFailed,
        CopyFailed,
        VolumeTaken,
        ActivateFailed,
        NotBlank,
        WrongFilesystem,
        FilesystemDamaged,
        MountFailed,
        MountLost,
        ServiceFailed,
        Unhealthy,
        GuestFailed,
        AwsError,
        FunctionFailed,
        Interrupted,
        LedgerLost,
        NeedsRecovery,
        NothingToRecover,
        Superseded,
        Replaced,
        ComesAlong,
        EmptyVolume,
        NewVolume,
        LeftBehind,
        OtherDevice,
        NotMounted,
        HiddenFiles,
        FstabReplaced,
        CanGrow,
        ServiceLeft,
        SourceUntouched,
        LeftStopped,
        AddressChanges,
        NotClean,
        GuestNote,
        Terraform,
        ReportCut,
    }
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Reason {
        Reason { code: self, message: message.into(), about: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    pub code: Code,
    /// Names the resource, the cause and what to do.
    pub message: String,
    /// What a warning is about, where the report's volumes do not tell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub about: Vec<Resource>,
}

impl Reason {
    pub fn about(mut self, resource: impl Into<Resource>) -> Self {
        self.about.push(resource.into());
        self
    }
}

/// Shortens a text that quotes a user's value, which may be of any length. The cause is at one end or the other.
pub fn abridged(text: &str) -> String {
    const EACH_END: usize = 200;
    if text.len() <= 2 * EACH_END {
        return text.to_owned();
    }
    let (head, tail) = (text.floor_char_boundary(EACH_END), text.ceil_char_boundary(text.len() - EACH_END));
    format!("{}...{}", &text[..head], &text[tail..])
}

/// What a round of checks found.
#[derive(Debug, Default)]
pub struct Findings {
    pub refusals: Vec<Reason>,
    pub warnings: Vec<Reason>,
}

impl Findings {
    pub fn refuse(&mut self, code: Code, message: String) {
        add_new(&mut self.refusals, [code.because(message)]);
    }

    pub fn warn(&mut self, code: Code, message: String) {
        add_new(&mut self.warnings, [code.because(message)]);
    }

    /// The value, with a failure noted as a refusal.
    pub fn take<T: Default>(&mut self, result: Result<T, Reason>) -> T {
        result.unwrap_or_else(|reason| {
            self.refuse(reason.code, reason.message);
            T::default()
        })
    }
}
