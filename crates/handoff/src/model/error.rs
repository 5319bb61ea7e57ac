//! What can go wrong in talking to AWS and the ledger. A failed handoff is not an error: it has reasons.

/// What a failed call says about its effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It had no effect, and may work later.
    Throttled,
    /// It may have had its effect.
    Unsure,
    /// It had no effect. A tag that another tool has stripped for a moment looks like this too.
    Denied,
    /// It had no effect.
    Rejected,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{action} failed: {code}: {message}")]
    Aws { action: &'static str, fault: Fault, code: String, message: String },
    #[error("the ledger changed since it was read")]
    Conflict,
    #[error("the ledger cannot be used: {0}")]
    Ledger(String),
    #[error("{0}")]
    Setup(String),
}

impl Error {
    pub fn fault(&self) -> Option<Fault> {
        match self {
            Self::Aws { fault, .. } => Some(*fault),
            _ => None,
        }
    }

    pub fn is(&self, wanted: &str) -> bool {
        matches!(self, Self::Aws { code, .. } if code == wanted)
    }

    /// The same call may well work in a moment.
    pub fn is_transient(&self) -> bool {
        matches!(self.fault(), Some(Fault::Throttled | Fault::Unsure))
    }

    pub fn had_no_effect(&self) -> bool {
        self.fault().is_some_and(|fault| fault != Fault::Unsure)
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
