//! `status`: what EC2 and the ledger say of each volume. No guest is asked, and the calls grow only by pages.

use std::collections::{BTreeMap, BTreeSet};

use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};
use serde::Serialize;

use super::session::{Answer, Session};
use super::{follow, names};
use crate::model::typed::OrNone;
use crate::model::{
    Cloud, Code, Device, Findings, InstanceId, Leases, MountPoint, Outcome, Power, ReleaseKind, Result, Role, RunId,
    Time, Unit, Volume, VolumeId, VolumeRecord, list, note_roles, printable, sets_of,
};
use crate::ops::{kin, ledger};
use crate::plan::checks;

#[derive(Serialize)]
struct Status {
    volumes: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    volume: VolumeId,
    name: Option<String>,
    group: String,
    set: Option<String>,
    members: Vec<VolumeId>,
    role: &'static str,
    zone: String,
    state: String,
    now: OrNone<InstanceId>,
    instance_name: Option<String>,
    instance_state: Option<Power>,
    device: Option<Device>,
    mount: Option<MountPoint>,
    services: Vec<Unit>,
    lease: Option<RunId>,
    quarantine: Option<RunId>,
    orphan: Option<Orphaned>,
    replaced_by: Option<VolumeId>,
    last: Option<Last>,
}

#[derive(Serialize)]
struct Orphaned {
    #[serde(serialize_with = "as_text")]
    since: Time,
    release: ReleaseKind,
}

#[derive(Serialize)]
struct Last {
    run: RunId,
    outcome: Outcome,
    #[serde(serialize_with = "as_text")]
    at: Time,
}

fn as_text<S: serde::Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

pub async fn run(session: &Session<'_>, texts: &[String]) -> Answer<u8> {
    let (stack, mut cloud) = futures::try_join!(async { Ok(session.stack().await?) }, look(session, texts))?;
    if !texts.is_empty()
        && let Some(volume) = cloud.volumes.values().find(|volume| !stack.serves(&volume.tags))
    {
        let message = format!("{} is in a group that this stack does not serve. Use the stack that does.", volume.id);
        return Err(Code::WrongGroup.because(message).into());
    }
    cloud.volumes.retain(|_, volume| stack.serves(&volume.tags));
    let of = Leases::of_volumes(cloud.volumes.keys().cloned());
    let (known, records) = if texts.is_empty() {
        let records = ledger::records(session.aws, &stack.table, &of).await?;
        note_roles(&mut cloud.volumes, &records);
        (std::mem::take(&mut cloud.volumes), records)
    } else {
        let kin = kin::gather(session.aws, &stack.table, of.volumes.clone()).await?;
        (kin.volumes, kin.records)
    };
    let mut sets: Vec<Vec<Row>> = Vec::new();
    for set in sets_of(&known, &records, &[]) {
        let members: Vec<VolumeId> = set.iter().map(|volume| volume.id.clone()).collect();
        let shown = set.iter().filter(|volume| of.volumes.contains(&volume.id));
        sets.push(shown.map(|volume| row(volume, &members, records.volume(&volume.id), &cloud)).collect());
    }
    let order = |row: &Row| (row.group.clone(), row.set.clone(), row.name.clone());
    sets.iter_mut().for_each(|set| set.sort_by_cached_key(order));
    sets.sort_by_cached_key(|set| set.first().map(order));
    let volumes = sets.into_iter().flatten().collect();
    session.show(&Status { volumes }, |status| in_words(session, &status.volumes));
    Ok(0)
}

async fn look(session: &Session<'_>, texts: &[String]) -> Answer<Cloud> {
    let aws = session.aws;
    if texts.is_empty() {
        let (volumes, instances) = futures::try_join!(aws.enrolled_volumes(None), aws.enrolled_instances(None))?;
        return Ok(Cloud { volumes, instances });
    }
    let ids: BTreeSet<VolumeId> = names::volumes(session, texts).await?.into_iter().collect();
    let volumes: BTreeMap<VolumeId, Volume> = aws.volumes(&ids).await?;
    let mut found = Findings::default();
    for id in &ids {
        checks::enrolled(id, volumes.get(id).map(|volume| &volume.tags), "GROUP", &mut found);
    }
    if !found.refusals.is_empty() {
        return Err(found.refusals.into());
    }
    let instances = aws.instances(&volumes.values().filter_map(Volume::place).cloned().collect()).await?;
    Ok(Cloud { volumes, instances })
}

fn row(volume: &Volume, members: &[VolumeId], record: VolumeRecord, cloud: &Cloud) -> Row {
    let instance = volume.place().and_then(|id| cloud.instances.get(id));
    Row {
        volume: volume.id.clone(),
        name: volume.tags.0.get("Name").cloned(),
        group: volume.tags.group().unwrap_or_default().to_owned(),
        set: volume.tags.set(),
        members: members.to_vec(),
        role: match volume.role {
            Role::Retired { .. } => "retired",
            Role::Stranger { .. } => "stranger",
            Role::Current if record.rescue && volume.attachment.is_some() => "rescue",
            Role::Current if record.parked => "parked",
            Role::Current => "current",
        },
        zone: volume.zone.clone(),
        state: state(volume, &record),
        now: OrNone(volume.place().cloned()),
        instance_name: instance.and_then(|instance| instance.tags.0.get("Name").cloned()),
        instance_state: instance.map(|instance| instance.power),
        device: volume.attachment.as_ref().map(|at| at.device.clone()),
        mount: record.layout.mount_point().cloned(),
        services: record.layout.units().cloned().collect(),
        lease: record.lease,
        quarantine: record.quarantine,
        orphan: record.orphan.map(|orphan| Orphaned { since: orphan.since, release: orphan.release }),
        replaced_by: record.successor.map(|successor| successor.volume),
        last: record.last.map(|last| Last { run: last.run, outcome: last.outcome, at: last.at }),
    }
}

/// The one word that matters most.
fn state(volume: &Volume, record: &VolumeRecord) -> String {
    match &volume.attachment {
        _ if record.lease.is_some() => "busy".into(),
        _ if record.quarantine.is_some() => "stuck".into(),
        _ if record.orphan.is_some() => "orphaned".into(),
        Some(_) if record.rescue => "rescue".into(),
        Some(at) if record.unmounted && record.host.as_ref() == Some(&at.instance) => "not-mounted".into(),
        Some(at) => at.link.to_string(),
        None if record.successor.as_ref().is_some_and(|successor| !successor.swapped) => "replaced".into(),
        None if record.parked => "parked".into(),
        None => "detached".into(),
    }
}

fn in_words(session: &Session<'_>, rows: &[Row]) {
    let console = session.console;
    if rows.is_empty() {
        return console.say("No volume is enrolled. Run: ebs-handoff enroll --group GROUP ID...");
    }
    console.print(&table(rows, console.terminal.width, session.aws.now()));
    let mut sets: Vec<&Vec<VolumeId>> = rows.iter().map(|row| &row.members).filter(|set| set.len() > 1).collect();
    sets.dedup();
    if !sets.is_empty() {
        console.print("");
    }
    sets.into_iter().for_each(|set| console.say(&format!("One set: {}", list(set))));
    for (words, commands) in rows.iter().filter_map(|row| advice(session, row)) {
        console.print("");
        console.say(&words);
        commands.iter().for_each(|command| console.print(&format!("    {command}")));
    }
}

/// A pipe gets one line for each volume. Two ids leave a terminal little room, so there the cells are stacked in pairs.
fn table(rows: &[Row], width: Option<u16>, now: Time) -> String {
    let arrange = |cells: [String; 8]| -> Vec<String> {
        let mut cells =
            cells.map(|cell| if cell.is_empty() { "-".into() } else { printable(&cell).replace('\n', "?") });
        if width.is_none() {
            return cells.into();
        }
        cells[1] = format!("  {}", shortened(&cells[1]));
        cells[3] = shortened(&cells[3]);
        cells.chunks(2).map(|pair| pair.join("\n")).collect()
    };
    let mut table = Table::new();
    let header = ["VOLUME", "NAME", "INSTANCE", "NAME", "MOUNT", "SERVICES", "STATE", "LAST RUN"];
    table.force_no_tty().load_preset(presets::NOTHING).set_header(arrange(header.map(String::from)));
    for row in rows {
        let services: Vec<&str> = row.services.iter().map(|unit| unit.as_str().trim_end_matches(".service")).collect();
        let off = row.instance_state.filter(|power| *power != Power::Running && row.state == "attached");
        table.add_row(arrange([
            row.volume.to_string(),
            row.name.clone().unwrap_or_default(),
            row.now.to_string(),
            row.instance_name.clone().unwrap_or_default(),
            row.mount.clone().unwrap_or_default().to_string(),
            services.join(","),
            match (off, row.role, row.state.as_str()) {
                (Some(power), ..) => format!("on-{power}"),
                (_, "retired" | "stranger", "attached" | "detached" | "parked") => row.role.to_owned(),
                _ => row.state.clone(),
            },
            row.last.as_ref().map_or(String::new(), |last| format!("{} {}", last.outcome, ago(last.at, now))),
        ]));
    }
    let last = table.column_count() - 1;
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, if index == last { 0 } else { 2 }));
    }
    if let Some(width) = width {
        // An id is never broken to make room for the other columns.
        let ids = [23, 21].map(|columns| ColumnConstraint::Absolute(comfy_table::Width::Fixed(columns)));
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width).set_constraints(ids);
    }
    table.trim_fmt()
}

/// To the width of an instance's id.
fn shortened(name: &str) -> String {
    if name.chars().count() <= 19 { name.to_owned() } else { format!("{name:.16}...") }
}

fn ago(then: Time, now: Time) -> String {
    let seconds = now.since(then).as_secs();
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1, 's'));
    format!("{}{unit} ago", seconds / size)
}

/// What has happened to a volume that needs a look, and the commands to run.
fn advice(session: &Session<'_>, row: &Row) -> Option<(String, Vec<String>)> {
    let id = &row.volume;
    let suggest = |commands: &[String]| commands.iter().map(|command| session.suggest(command)).collect();
    let history = format!("ebs-handoff history {id} --last 1");
    if let Some(run) = &row.lease {
        Some((format!("{id} is held by a run. To watch it:"), vec![follow::command(session, run)]))
    } else if row.quarantine.is_some() {
        let words = format!(
            "{id} is stuck, and its services may be down. See why, fix that, and recover with --back, --forward or --accept:"
        );
        Some((words, suggest(&[history, format!("ebs-handoff recover {id} --back")])))
    } else {
        let Orphaned { since, release } = row.orphan.as_ref()?;
        let words = format!(
            "{id} lost its instance at {since} (release: {release}), and no standby has taken it. Start one in {}, or move it:",
            row.zone
        );
        Some((words, suggest(&[format!("ebs-handoff move {id} --to INSTANCE")])))
    }
}
