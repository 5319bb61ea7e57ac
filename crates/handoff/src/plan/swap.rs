//! Which incoming volume replaces which outgoing one.
//!
//! A wrong guess would mount one volume in another's place, so nothing is paired by position.

use std::collections::BTreeMap;

use crate::model::{Code, Findings, Layout, MountPoint, list};
use crate::run::Transfer;

/// For each move's index, the index of the move whose volume it replaces. `own` is each volume's own layout.
pub fn pairs(moves: &[Transfer], own: &[Layout], found: &mut Findings) -> BTreeMap<usize, usize> {
    let mut pairs: BTreeMap<usize, usize> = BTreeMap::new();
    let arrives = |new: usize| moves[new].target().is_some() && moves[new].target() != moves[new].source();
    // A volume that goes to another instance takes its services along, so they are not there to inherit.
    let may_replace = |new: usize, old: usize| {
        arrives(new) && moves[old].source() == moves[new].target() && moves[old].target().is_none()
    };
    let asked = |new: usize| -> Option<&MountPoint> { moves[new].request.mount.as_ref()?.0.as_ref() };
    let same_device = |new: usize, old: usize| {
        moves[new]
            .request
            .device
            .as_ref()
            .zip(moves[old].source_attachment.as_ref())
            .is_some_and(|(device, at)| device.same_slot(&at.device))
    };
    let same_mount = |new: usize, old: usize| {
        asked(new).or(own[new].mount_point()).is_some_and(|path| Some(path) == own[old].mount_point())
    };
    let open = |pairs: &BTreeMap<usize, usize>| -> Vec<(usize, usize)> {
        let all = (0..moves.len()).flat_map(|new| (0..moves.len()).map(move |old| (new, old)));
        all.filter(|&(new, old)| {
            may_replace(new, old) && !pairs.contains_key(&new) && !pairs.values().any(|&taken| taken == old)
        })
        .collect()
    };
    for clue in [&same_device as &dyn Fn(usize, usize) -> bool, &same_mount] {
        while let Some((new, old)) = open(&pairs).into_iter().find(|&(new, old)| clue(new, old)) {
            pairs.insert(new, old);
        }
    }
    let mut rest = open(&pairs);
    rest.retain(|&(new, old)| asked(new).is_none() || own[old].mounts.is_empty());
    for &(new, old) in &rest {
        let rivals: Vec<usize> =
            rest.iter().filter(|other| other.0 == new || other.1 == old).map(|other| other.1).collect();
        if rivals.len() == 1 {
            pairs.insert(new, old);
        } else if moves[new].request.mount.is_none() && own[new].mounts.is_empty() && !own[old].mounts.is_empty() {
            let olds = list(rest.iter().filter(|other| other.0 == new).map(|other| moves[other.1].volume()));
            let message = format!(
                "It is not clear whether {} replaces {olds}. Give it the mount or the device of the volume that it replaces, or use ebs-handoff swap.",
                moves[new].volume()
            );
            found.refuse(Code::AmbiguousSwap, message);
        }
    }
    pairs
}
