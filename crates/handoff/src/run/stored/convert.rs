//! The means to declare a stored type: a list of its fields, each with its JSON key.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::{
    Action, AutoJob, Device, Format, InstanceId, Job, Link, MountPoint, MoveRequest, Outcome, PlanId, Power, Rate,
    Reason, ReleaseKind, Report, RunId, Rung, SnapshotId, Span, Step, Time, Unit, VolumeId, VolumeState,
};

pub trait Storable: Sized {
    type Stored: Serialize + DeserializeOwned;

    fn store(&self) -> Self::Stored;
    fn open(stored: Self::Stored) -> Self;
}

/// The stored form of a type.
pub type As<T> = <T as Storable>::Stored;

/// `Type as StoredType { field: FieldType = "key", ... }`
macro_rules! stored_structs {
    ($($(#[$all:meta])* $type:ident as $stored:ident {
        $($(#[$one:meta])* $field:ident: $field_type:ty = $key:literal,)+
    })+) => {$(
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$all])*
        pub struct $stored {
            $($(#[$one])* #[serde(rename = $key)] $field: As<$field_type>,)+
        }

        impl Storable for $type {
            type Stored = $stored;

            fn store(&self) -> $stored {
                $stored { $($field: self.$field.store(),)+ }
            }

            fn open(stored: $stored) -> Self {
                Self { $($field: Storable::open(stored.$field),)+ }
            }
        }
    )+};
}

/// `Type as StoredType { Plain = "key", Tuple(name: Type) = "key", Struct { field: Type = "key", } = "key", }`
macro_rules! stored_enums {
    ($($type:ident as $stored:ident {
        $($variant:ident
            $(($value:ident: $value_type:ty))?
            $({ $($field:ident: $field_type:ty = $field_key:literal,)+ })?
            = $key:literal,)+
    })+) => {$(
        #[derive(serde::Serialize, serde::Deserialize)]
        #[allow(clippy::large_enum_variant, reason = "it lives only while an item is read or written")]
        pub enum $stored {
            $(#[serde(rename = $key)]
            $variant $((As<$value_type>))? $({ $(#[serde(rename = $field_key)] $field: As<$field_type>,)+ })?,)+
        }

        impl Storable for $type {
            type Stored = $stored;

            fn store(&self) -> $stored {
                match self {
                    $(Self::$variant $(($value))? $({ $($field,)+ })? =>
                        $stored::$variant $(($value.store()))? $({ $($field: $field.store(),)+ })?,)+
                }
            }

            fn open(stored: $stored) -> Self {
                match stored {
                    $($stored::$variant $(($value))? $({ $($field,)+ })? =>
                        Self::$variant $((Storable::open($value)))? $({ $($field: Storable::open($field),)+ })?,)+
                }
            }
        }
    )+};
}

pub(super) use {stored_enums, stored_structs};

macro_rules! stored_as_they_are {
    ($($type:ty),+) => {$(
        impl Storable for $type {
            type Stored = Self;

            fn store(&self) -> Self {
                self.clone()
            }

            fn open(stored: Self) -> Self {
                stored
            }
        }
    )+};
}

stored_as_they_are!(bool, u32, u64, usize, i64, f32, String, Time);
// The manual fixes the JSON of these, since requests and reports are made of them.
stored_as_they_are!(VolumeId, InstanceId, SnapshotId, RunId, PlanId, Device, MountPoint, Unit, Span, Rate);
stored_as_they_are!(Rung, Format, Outcome, ReleaseKind, Step, Job, AutoJob, MoveRequest, Report, Reason, Action);
// These are EC2's own words.
stored_as_they_are!(Power, Link, VolumeState);

impl<T: Storable> Storable for Option<T> {
    type Stored = Option<As<T>>;

    fn store(&self) -> Self::Stored {
        self.as_ref().map(T::store)
    }

    fn open(stored: Self::Stored) -> Self {
        stored.map(T::open)
    }
}

impl<T: Storable> Storable for Box<T> {
    type Stored = Box<As<T>>;

    fn store(&self) -> Self::Stored {
        Box::new(T::store(self))
    }

    fn open(stored: Self::Stored) -> Self {
        Box::new(T::open(*stored))
    }
}

impl<A: Storable, B: Storable> Storable for (A, B) {
    type Stored = (As<A>, As<B>);

    fn store(&self) -> Self::Stored {
        (self.0.store(), self.1.store())
    }

    fn open((a, b): Self::Stored) -> Self {
        (A::open(a), B::open(b))
    }
}

impl<T: Storable> Storable for Vec<T> {
    type Stored = Vec<As<T>>;

    fn store(&self) -> Self::Stored {
        self.iter().map(T::store).collect()
    }

    fn open(stored: Self::Stored) -> Self {
        stored.into_iter().map(T::open).collect()
    }
}

impl<T: Storable + Ord> Storable for BTreeSet<T> {
    type Stored = Vec<As<T>>;

    fn store(&self) -> Self::Stored {
        self.iter().map(T::store).collect()
    }

    fn open(stored: Self::Stored) -> Self {
        stored.into_iter().map(T::open).collect()
    }
}

impl<Id: Ord + Clone + Serialize + DeserializeOwned, T: Storable> Storable for BTreeMap<Id, T> {
    type Stored = BTreeMap<Id, As<T>>;

    fn store(&self) -> Self::Stored {
        self.iter().map(|(id, value)| (id.clone(), value.store())).collect()
    }

    fn open(stored: Self::Stored) -> Self {
        stored.into_iter().map(|(id, value)| (id, T::open(value))).collect()
    }
}
