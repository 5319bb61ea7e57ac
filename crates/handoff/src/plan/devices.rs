//! Chooses device names.

use crate::model::{Device, Instance};

/// The first of `preferred`, and then of the usual names, that suits the instance and is not `taken`.
pub fn choose(instance: &Instance, preferred: &[Device], taken: &[Device]) -> Option<Device> {
    // b to e are left to instance store.
    let single = ('f'..='z').map(|letter| format!("sd{letter}"));
    let double = ['b', 'c'].into_iter().flat_map(|first| ('a'..='z').map(move |second| format!("xvd{first}{second}")));
    let usual = single.chain(double).map(|name| Device::reported(&name));
    let suits = |device: &Device| {
        let on_windows = matches!(device.slot().as_bytes(), [b'f'..=b'z'] | [b'b', b'b'..=b'z']);
        device.spelt_for(false).as_str().parse::<Device>().is_ok() && (on_windows || !instance.windows)
    };
    let free = |device: &Device| !taken.iter().chain(&instance.root).any(|other| other.same_slot(device));
    preferred
        .iter()
        .cloned()
        .chain(usual)
        .find(|device| suits(device) && free(device))
        .map(|device| device.spelt_for(instance.windows))
}
