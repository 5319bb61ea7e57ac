//! A report in plain words, for a terminal or a notice.

use std::fmt::{Display, Formatter, Result, Write};
use std::time::{Duration, UNIX_EPOCH};

use super::{Action, Outcome, Reason, Report, Step, Time, VolumeReport, list};

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.steps.iter().try_for_each(|step| writeln!(f, "{step}"))?;
        f.write_str(&self.summary())
    }
}

impl Report {
    /// All but the steps.
    pub fn summary(&self) -> String {
        let outage = |lead: &str| match self.outage_ms {
            0 => String::new(),
            ms => format!(", {lead} an outage of {:.1} s", ms as f64 / 1000.0),
        };
        let mut out = match self.outcome {
            Outcome::Done => format!("done{}\n", outage("with")),
            Outcome::Unchanged => "unchanged: it is already so\n".into(),
            Outcome::Planned => "planned: nothing was changed\n".into(),
            Outcome::Refused => "refused: nothing was touched\n".into(),
            Outcome::RolledBack => format!("rolled-back: everything is back in place{}\n", outage("after")),
            Outcome::Stuck => "stuck: a person is needed\n".into(),
        };
        if !matches!(self.outcome, Outcome::Planned | Outcome::Refused) {
            for volume in &self.volumes {
                let _ = writeln!(out, "  {}", place(volume));
            }
        }
        printable(&out) + &self.remarks()
    }

    /// Its reasons and warnings.
    pub fn remarks(&self) -> String {
        let line = |label: &str, reason: &Reason| {
            format!("  {label}[{}] {}\n", reason.code, reason.message.replace('\n', "\n    "))
        };
        let reasons = self.reasons.iter().map(|reason| line("", reason));
        printable(&reasons.chain(self.warnings.iter().map(|warning| line("warning ", warning))).collect::<String>())
    }
}

/// What stands before an action's words. With two ids, the usual actions then just fit 80 columns.
pub fn margin(step: Step, at_ms: Option<u64>) -> String {
    let at = at_ms.map_or(String::new(), |ms| format!("{:>5.1}s", ms as f64 / 1000.0));
    format!("{at}  {step:<7}  ")
}

impl Display for Action {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let ending = match self {
            Self { failed: true, .. } => " (failed)",
            Self { interrupted: true, .. } => " (interrupted)",
            _ => "",
        };
        write!(f, "{}{}{ending}", margin(self.step, self.at_ms), printable(&self.action))
    }
}

/// RFC 3339, in UTC and whole seconds.
impl Display for Time {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(self.0)).fmt(f)
    }
}

fn place(volume: &VolumeReport) -> String {
    if volume.deleted {
        return format!("{} has been deleted", volume.volume);
    }
    let Some((instance, device)) = volume.now.0.as_ref().zip(volume.device.as_ref()) else {
        return format!("{} is detached", volume.volume);
    };
    let mut text = format!("{} is on {instance} as {device}", volume.volume);
    if let Some(mount) = &volume.mount {
        let _ = write!(text, ", at {mount}");
    }
    if !volume.services.is_empty() {
        let _ = write!(text, ", for {}", list(&volume.services));
    }
    text
}

/// Unit names, log lines and tags are written by others, and must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "?")
}

/// One word of a shell command.
pub fn quoted(word: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(word).expect("only a NUL could be refused").into_owned()
}
