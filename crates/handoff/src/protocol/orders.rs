//! Writes what a guest is asked and told.

use super::record::Writer;
use crate::model::{Content, Disk, GuardChange, InstanceId, Limits, Mounting, Orders, Question, Time, VolumeId};

/// Puts a changing command in its place among all others, however late or often it is delivered.
pub struct Fence {
    pub instance: InstanceId,
    pub volumes: Vec<VolumeId>,
    pub epoch: u64,
    pub sequence: u64,
    /// By the guest's clock.
    pub deadline: Time,
    /// When the services must have stopped on an instance that is about to end, also by the guest's clock.
    pub stop_by: Option<Time>,
}

/// A document and its parameter may take 64 KB together, and the parameter is base64.
pub const MAX_BYTES: usize = 15_500;

/// Whether orders leave room for the longest fence.
pub fn fits(orders: &Orders) -> bool {
    let mut out = Writer::default();
    write_body(&mut out, orders);
    out.finish().len() + 1000 <= MAX_BYTES
}

pub fn write_question(question: &Question) -> String {
    let mut out = Writer::default();
    disks(&mut out, &question.disks);
    out.each("path", "path", &question.paths);
    out.each("unit", "name", &question.units);
    out.each("uuid", "uuid", &question.uuids);
    out.each("need", "name", &question.needs);
    out.finish()
}

pub fn write_orders(fence: &Fence, limits: &Limits, orders: &Orders) -> String {
    let mut out = Writer::default();
    out.record("fence").text("instance", &fence.instance).list("volumes", &fence.volumes);
    out.text("epoch", fence.epoch).text("sequence", fence.sequence).text("deadline", fence.deadline.0 / 1000);
    if orders.is_empty() {
        return out.finish();
    }
    out.record("limit").text("stop", limits.stop_timeout.0.as_secs()).text("start", limits.start_timeout.0.as_secs());
    if let Some(stop_by) = fence.stop_by {
        out.text("stop_by", stop_by.0 / 1000);
    }
    write_body(&mut out, orders);
    out.finish()
}

fn write_body(out: &mut Writer, orders: &Orders) {
    disks(out, &orders.disks);
    if orders.skip_hook {
        out.record("skip-hook");
    }
    for GuardChange { guard, .. } in &orders.guards {
        out.record("guard").text("unit", &guard.unit).text("volume", &guard.volume).list("paths", &guard.paths);
    }
    for line in &orders.drop {
        out.record("drop").escaped("text", &line.escaped);
    }
    for line in &orders.add {
        out.record("add").escaped("text", &line.escaped);
        if line.number > 0 {
            out.text("number", line.number);
        }
    }
    out.each("shelve", "unit", &orders.shelve);
    out.each("unshelve", "unit", &orders.unshelve);
    out.each("stop", "unit", orders.stop.iter().map(|stop| &stop.unit));
    out.each("end", "unit", &orders.end);
    for format in &orders.format {
        out.record("format")
            .text("volume", &format.volume)
            .text("type", format.kind)
            .text("uuid", &format.uuid)
            .flag("random", format.may_be_random);
    }
    for Mounting { mount, check, read_only } in &orders.mount {
        out.record("mount").text("path", &mount.path).text("options", &mount.options.0);
        match &mount.content {
            Content::Filesystem(fs) => out.list("volumes", &fs.volumes).text("uuid", &fs.uuid).text("type", &fs.kind),
            Content::Bind { source } => out.text("source", source),
            Content::Unknown { .. } => unreachable!("the planner defers a mount whose file system is unknown"),
        };
        out.flag("check", *check).flag("read_only", *read_only);
    }
    out.each("start", "unit", &orders.start);
}

fn disks(out: &mut Writer, disks: &[Disk]) {
    for disk in disks {
        out.record("volume")
            .text("id", &disk.volume)
            .text("device", &disk.device)
            .text("size", disk.bytes)
            .flag("xen", disk.xen);
    }
}
