//! The fstab lines that we write.

use super::record::{escape, unescape};
use crate::model::{Content, Line, Mount};

/// With this, a host boots whether or not the disk is there. systemd's own wait for the disk is left as it is: a
/// shorter one would keep the service down after a slow boot.
const SAFE_BOOT: &str = "nofail";

/// The line for a mount. A `link` to its device stands in for a UUID that two disks share.
pub fn line(mount: &Mount, link: Option<&str>) -> Line {
    let (source, kind, options) = match &mount.content {
        Content::Filesystem(fs) => (
            link.map_or_else(|| format!("UUID={}", fs.uuid), str::to_owned),
            fs.kind.as_str(),
            mount.options.with(SAFE_BOOT),
        ),
        Content::Bind { source } => (source.to_string(), "none", mount.options.with("nofail")),
        Content::Unknown { .. } => unreachable!("the planner defers a mount whose file system is unknown"),
    };
    let fields = [&source, mount.path.as_str(), kind, &options.0].map(field).join(" ");
    Line { number: 0, escaped: escape(&format!("{fields} 0 {}", mount.pass)) }
}

/// A line turned into a comment, in its place.
pub fn set_aside(line: &Line) -> Line {
    Line { number: line.number, escaped: escape("# set aside by ebs-handoff: ") + &line.escaped }
}

pub fn text(line: &Line) -> String {
    unescape(&line.escaped)
}

/// fstab has no quotes. Blanks and backslashes are written in octal.
fn field(text: &str) -> String {
    let octal = |c: char| c == ' ' || c == '\\' || c.is_ascii_control();
    text.chars().map(|c| if octal(c) { format!("\\{:03o}", c as u32) } else { c.to_string() }).collect()
}
