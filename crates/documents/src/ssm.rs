//! Writes the contents of the three SSM documents, which the template includes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::bundle::bundle;

const DOCUMENTS: [(&str, &str); 3] = [
    ("inspect", "Reports disks, mounts, holders and units to ebs-handoff. It changes nothing."),
    ("release", "Stops services and unmounts volumes for ebs-handoff."),
    ("acquire", "Mounts volumes and starts services for ebs-handoff."),
];

pub fn write(root: &Path) -> Result<()> {
    for (name, description) in DOCUMENTS {
        fs::write(file(root, name), content(root, name, description))?;
    }
    Ok(())
}

fn file(root: &Path, name: &str) -> PathBuf {
    root.join(format!("infra/documents/{name}.yaml"))
}

/// SSM pastes `Orders` in as it is, so only its pattern keeps it from being run as code.
fn content(root: &Path, name: &str, description: &str) -> String {
    let script: String = bundle(&root.join("guest"), name).lines().map(|line| format!("          {line}\n")).collect();
    format!(
        r#"# Written by `cargo xtask generate` from guest/{name}.sh. Do not edit.
schemaVersion: "2.2"
description: {description}
parameters:
  Orders:
    type: String
    description: The orders, in base64.
    allowedPattern: "^[A-Za-z0-9+/]*={{0,2}}$"
mainSteps:
  - name: {name}
    action: aws:runShellScript
    precondition:
      StringEquals: [platformType, Linux]
    inputs:
      timeoutSeconds: "14400"
      runCommand:
        - |
          #!/bin/bash
          ORDERS='{{{{ Orders }}}}'
{script}"#
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_documents_are_fresh() {
        let root = crate::repository();
        for (name, description) in DOCUMENTS {
            let written = fs::read_to_string(file(&root, name)).unwrap();
            assert!(written == content(&root, name, description), "{name} is stale. Run `cargo xtask generate`.");
        }
    }

    #[test]
    fn each_script_reaches_the_guest_unchanged() {
        let root = crate::repository();
        for (name, description) in DOCUMENTS {
            let script = bundle(&root.join("guest"), name);
            assert!(!script.contains("{{"), "SSM and CloudFormation would take `{{{{` in {name} for a reference");
            let document: serde_yaml_ng::Value = serde_yaml_ng::from_str(&content(&root, name, description)).unwrap();
            let expected = format!("#!/bin/bash\nORDERS='{{{{ Orders }}}}'\n{script}");
            assert!(document["mainSteps"][0]["inputs"]["runCommand"][0] == expected, "YAML changes {name}");
        }
    }
}
