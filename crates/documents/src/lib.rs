//! Writes the files that are generated from others: the SSM documents, and the diagram of the state machine.

mod bundle;
mod diagram;
mod ssm;

use std::path::Path;

pub use bundle::bundle;

/// Brings every generated file in the repository up to date.
pub fn write_all(root: &Path) -> anyhow::Result<()> {
    ssm::write(root)?;
    diagram::write(root)
}

#[cfg(test)]
fn repository() -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}
