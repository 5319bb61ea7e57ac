//! Joins the files in `guest/` into the one script that an SSM document carries.

use std::fs;
use std::path::Path;

/// The script for `entry`, such as `release.sh` or `release`, less the shebang and the `ORDERS` line.
///
/// Comments and indentation are dropped, since a document and its parameter share 64 KB.
///
/// # Panics
///
/// If a file cannot be read: they are part of the source tree.
pub fn bundle(guest_dir: &Path, entry: &str) -> String {
    let path = guest_dir.join(entry).with_extension("sh");
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
    let mut script = String::new();
    for line in text.lines() {
        let code = line.trim_start();
        if let Some(name) = line.strip_prefix("source ./") {
            script += &bundle(guest_dir, name);
        } else if !code.is_empty() && !code.starts_with('#') {
            script += code;
            script.push('\n');
        }
    }
    script
}
