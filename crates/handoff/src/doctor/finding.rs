//! One thing that `doctor` has found.

use std::fmt::Display;

use serde::Serialize;

use crate::model::Reason;
use crate::model::typed::keywords;

keywords! {
    Severity {
        /// A handoff would fail, or data or a boot is at risk.
        Problem,
        /// Only some handoffs would fail, or it may be meant.
        Warning,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub code: String,
    pub resource: String,
    /// Names the cause and the fix.
    pub message: String,
    /// The fix, where it is one command on the operator's machine.
    pub command: Option<String>,
}

impl Finding {
    pub fn unchecked(resource: &impl Display, what: &str, why: &str) -> Self {
        Severity::Warning.of(resource, "unchecked", format!("The {what} of {resource} was not checked: {why}"))
    }

    pub fn empty_group(group: &str) -> Self {
        let message =
            format!("Nothing that this stack serves is in the group {group:?}. Check its spelling and its case.");
        Severity::Problem.of(&group, "empty-group", message)
    }

    pub fn shared_group(stack: &str, groups: &str) -> Self {
        let message = format!(
            "The stack {stack} serves {groups} too, and the two would act on the same volumes without knowing of each other. List different groups in their Groups parameters."
        );
        Severity::Problem.of(&stack, "shared-group", message)
    }

    pub(super) fn fixed_by(self, command: String) -> Self {
        Self { command: Some(command), ..self }
    }
}

impl Severity {
    pub(super) fn of(self, resource: &impl Display, code: impl Display, message: String) -> Finding {
        Finding { severity: self, code: code.to_string(), resource: resource.to_string(), message, command: None }
    }

    pub(super) fn each(self, resource: &impl Display, reasons: impl IntoIterator<Item = Reason>) -> Vec<Finding> {
        reasons.into_iter().map(|reason| self.of(resource, reason.code, reason.message)).collect()
    }
}
