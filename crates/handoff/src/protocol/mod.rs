//! The text that passes between the functions and a guest, as `docs/guest-protocol.md` defines it.

pub mod fstab;
mod orders;
mod record;
mod reply;

pub use orders::{Fence, MAX_BYTES, fits, write_orders, write_question};
pub use reply::read_reply;
