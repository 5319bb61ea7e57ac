//! The environment in which the sandbox is AWS, and in which the user's own account cannot be reached by accident.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use serde_json::json;

use super::Paths;
use crate::REGION;

/// The access key, and so the caller's name in the fleet's log, of everything but the functions.
pub(super) const USER: &str = "user";

pub(super) struct Environment {
    variables: Vec<(&'static str, OsString)>,
}

impl Environment {
    pub fn create(paths: &Paths, directory: &Path, front: SocketAddr) -> Result<Self> {
        // Links, because the directories themselves hold programs such as `python` and `stop` that would hide the user's.
        let links = directory.join("bin");
        fs::create_dir(&links)?;
        symlink(paths.binary("ebs-handoff"), links.join("ebs-handoff"))?;
        for name in ["sam", "cargo-lambda"] {
            symlink(paths.tool("clients", name), links.join(name))?;
        }
        // For SQS and a few more, this aws ignores AWS_ENDPOINT_URL and goes to the real service unless told outright.
        let aws = quoted(&paths.tool("clients", "aws"));
        write_script(&links.join("aws"), &format!("exec {aws} --endpoint-url http://{front} \"$@\""))?;
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([links].into_iter().chain(env::split_paths(&inherited)))?;

        // sam would otherwise ask PyPI for its newest version.
        let sam_state = json!({"lastVersionCheck": UNIX_EPOCH.elapsed()?.as_secs_f64()});
        fs::write(directory.join("metadata.json"), sam_state.to_string())?;

        // They exist because the SDK warns of a missing file in every function's log.
        let empty = |name| fs::write(directory.join(name), "").map(|()| directory.join(name).into_os_string());
        let variables = vec![
            ("PATH", path),
            ("AWS_ENDPOINT_URL", format!("http://{front}").into()),
            ("AWS_ACCESS_KEY_ID", USER.into()),
            ("AWS_SECRET_ACCESS_KEY", "sandbox".into()),
            ("AWS_REGION", REGION.into()),
            ("AWS_DEFAULT_REGION", REGION.into()),
            ("AWS_CONFIG_FILE", empty("aws-config")?),
            ("AWS_SHARED_CREDENTIALS_FILE", empty("aws-credentials")?),
            ("BOTO_CONFIG", empty("boto-config")?),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("AWS_PAGER", "".into()),
            ("NO_PROXY", no_proxy("NO_PROXY")),
            ("no_proxy", no_proxy("no_proxy")),
            ("SAM_CLI_TELEMETRY", "0".into()),
            ("__SAM_CLI_APP_DIR", directory.into()),
            ("CARGO_ZIGBUILD_PYTHON_PATH", paths.tool("clients", "python").into()),
        ];
        Ok(Self { variables })
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_")) {
            command.env_remove(name);
        }
        command.envs(self.variables.iter().cloned());
        command
    }
}

pub(super) fn write_script(path: &Path, body: &str) -> Result<()> {
    fs::write(path, format!("#!/bin/sh\n{body}\n"))?;
    Ok(fs::set_permissions(path, Permissions::from_mode(0o755))?)
}

pub(super) fn quoted(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
}

fn no_proxy(name: &str) -> OsString {
    env::var(name).map_or("127.0.0.1".into(), |hosts| format!("127.0.0.1,{hosts}").into())
}
