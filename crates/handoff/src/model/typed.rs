//! Reading values as people type them, in requests, flags and tags alike.

use std::fmt::Display;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{Result, list};

/// An enum whose values are words: `RolledBack` is written `rolled-back`, and read in any case.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident $variants:tt) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::VariantArray)]
        #[derive(serde_with::SerializeDisplay, serde_with::DeserializeFromStr)]
        #[strum(serialize_all = "kebab-case")]
        pub enum $name $variants

        impl $name {
            pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $crate::model::typed::one_of(Self::ALL, text)
            }
        }
    };
}

pub(crate) use keywords;

pub fn one_of<T: Copy + Display>(all: &[T], text: &str) -> Result<T, String> {
    let found = all.iter().find(|word| word.to_string().eq_ignore_ascii_case(text.trim()));
    found.copied().ok_or_else(|| format!("{text:?} is not one of {}", list(all)))
}

/// A value, or the word `none`.
#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct OrNone<T>(pub Option<T>);

impl<T: FromStr<Err = String>> FromStr for OrNone<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(Self(None));
        }
        text.parse().map(|value| Self(Some(value))).map_err(|why| format!("{why}, or \"none\""))
    }
}

impl<T: Display> Display for OrNone<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.0 {
            Some(value) => value.fmt(f),
            None => f.pad("none"),
        }
    }
}

pub fn flag(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "1" => Ok(true),
        "false" | "no" | "0" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty())
}
