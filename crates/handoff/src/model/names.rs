//! Names of things on a guest: mount points and units.

use std::path::Path;
use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::typed::words;
use super::{Result, add_new};

const LONGEST_NAME: usize = 255;

/// An absolute path on a guest, with no `.`, `..` or repeated slash.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
pub struct MountPoint(String);

impl MountPoint {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn reported(path: &str) -> Self {
        Self(path.to_owned())
    }

    /// Whether this is `directory` or lies under it.
    pub fn is_within(&self, directory: &Self) -> bool {
        Path::new(&self.0).starts_with(&directory.0)
    }

    /// Where this path is once `from` has moved to `to`.
    pub fn rebased(&self, from: &Self, to: &Self) -> Self {
        match Path::new(&self.0).strip_prefix(&from.0) {
            Ok(rest) if rest.as_os_str().is_empty() => to.clone(),
            Ok(rest) => Self(Path::new(&to.0).join(rest).display().to_string()),
            Err(_) => self.clone(),
        }
    }
}

impl FromStr for MountPoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = text.trim();
        let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let fault = if !path.starts_with('/') {
            "start it with /"
        } else if parts.contains(&"..") {
            "write it without .."
        } else if path.chars().any(char::is_control) {
            "write it without control characters"
        } else if path.len() > LONGEST_NAME {
            "keep it within 255 bytes"
        } else {
            return Ok(Self(format!("/{}", parts.join("/"))));
        };
        Err(format!("{text:?} is not a mount point: {fault}"))
    }
}

/// A systemd unit's full name, or a container as `docker:NAME` or `podman:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
pub struct Unit(String);

impl Unit {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn reported(name: &str) -> Self {
        Self(name.to_owned())
    }

    pub fn is_container(&self) -> bool {
        self.0.starts_with("docker:") || self.0.starts_with("podman:")
    }

    pub fn is_timer(&self) -> bool {
        self.0.ends_with(".timer")
    }

    pub fn is_service(&self) -> bool {
        self.is_container() || self.0.ends_with(".service")
    }
}

impl FromStr for Unit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const OTHER_TYPES: [&str; 10] =
            ["socket", "timer", "path", "target", "mount", "automount", "swap", "device", "slice", "scope"];
        let unit = Self(text.trim().to_owned());
        let legal = unit.0.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && unit.0.chars().all(|c| c.is_ascii_alphanumeric() || ":-_.@\\".contains(c))
            && !unit.0.ends_with(':')
            && unit.0.len() <= LONGEST_NAME - ".service".len();
        if !legal {
            return Err(format!("{text:?} is not a unit name: use letters, digits and :-_.@"));
        }
        if unit.is_service() {
            return Ok(unit);
        }
        if unit.0.rsplit_once('.').is_some_and(|(_, kind)| OTHER_TYPES.contains(&kind)) {
            return Err(format!("{text:?} is not a service: name the service, and its sockets and timers follow it"));
        }
        Ok(Self(format!("{unit}.service")))
    }
}

/// The services that a user named, as a list or as one text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Typed")]
pub struct Services(pub Vec<Unit>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of unit names")]
enum Typed {
    List(Vec<String>),
    Text(String),
}

impl TryFrom<Typed> for Services {
    type Error = String;

    fn try_from(typed: Typed) -> Result<Self, String> {
        match typed {
            Typed::List(names) if names.is_empty() => Ok(Self::default()),
            Typed::List(names) => names.join(" ").parse(),
            Typed::Text(text) => text.parse(),
        }
    }
}

impl FromStr for Services {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const MOST: usize = 32;
        let mut units = Vec::new();
        // An unset variable must not leave a service behind.
        if words(text).next().is_none() {
            return Err(format!("{text:?} names no service: name one, or write \"none\""));
        }
        if !text.trim().eq_ignore_ascii_case("none") {
            for word in words(text) {
                add_new(&mut units, [word.parse::<Unit>()?]);
                if units.len() > MOST {
                    return Err(format!("more than {MOST} services are named"));
                }
            }
        }
        Ok(Self(units))
    }
}
