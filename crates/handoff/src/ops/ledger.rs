//! The ledger's items. `docs/architecture.md` describes their format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use futures::future::try_join_all;

use crate::aws::{Aws, Item, Key, MAX_KEYS};
use crate::model::{Baseline, Error, Gate, Leases, Records, Resource, Result, RunId, Stored, Survey, minutes};
use crate::run::Run;
use crate::run::stored::Body;

const VOLUME: &str = "volume";
const INSTANCE: &str = "instance";
const WATCH: &str = "watch";
const STACK: &str = "stack";
const BASELINE: &str = "baseline";
const GATE: &str = "gate";
/// DynamoDB's limit for a transaction.
const MAX_WRITES: usize = 100;
/// Long enough for `history` to show what was done a year ago.
const RUN_LIFE: Duration = minutes(400 * 24 * 60);

fn run_key(id: &RunId) -> Key {
    Key { partition: format!("run#{id}"), sort: "run".to_owned() }
}

fn record_key(kind: &str, id: &impl Display) -> Key {
    Key { partition: kind.to_owned(), sort: id.to_string() }
}

pub async fn run(aws: &Aws, table: &str, id: &RunId) -> Result<Stored<Option<Run>>> {
    let Some(item) = aws.get_items(table, &[run_key(id)]).await?.pop() else { return Ok(Stored::default()) };
    open(&item).map(|Stored { value, revision }| Stored { value: Some(value), revision })
}

pub async fn gate(aws: &Aws, table: &str) -> Result<Stored<Gate>> {
    aws.get_items(table, &[record_key(STACK, &GATE)]).await?.first().map_or_else(|| Ok(Stored::default()), open)
}

pub async fn records(aws: &Aws, table: &str, of: &Leases) -> Result<Records> {
    Items::read(aws, table, vec![keys(VOLUME, &of.volumes), keys(INSTANCE, &of.instances)]).await?.records(of)
}

/// The records that name a run as their leaseholder. It reads them all, so it is only for a run that has lost its own item.
pub async fn leased_by(aws: &Aws, table: &str, run: &RunId) -> Result<Records> {
    fn by_id<Id: FromStr + Ord, T: Body>(items: &[Item]) -> Result<BTreeMap<Id, Stored<T>>> {
        items.iter().filter_map(|item| item.key.sort.parse().ok().map(|id| Ok((id, open(item)?)))).collect()
    }
    let (volumes, instances) = futures::try_join!(aws.query(table, VOLUME), aws.query(table, INSTANCE))?;
    let mut records = Records { volumes: by_id(&volumes)?, instances: by_id(&instances)? };
    records.volumes.retain(|_, stored| stored.value.lease.as_ref() == Some(run));
    records.instances.retain(|_, stored| stored.value.lease.as_ref() == Some(run));
    Ok(records)
}

/// The ledger's part of a survey.
pub async fn survey(aws: &Aws, table: &str, of: &Leases) -> Result<Survey> {
    let volumes = of.volumes.iter().cloned().map(Resource::Volume);
    let watched = volumes.chain(of.instances.iter().cloned().map(Resource::Instance)).collect();
    let baseline = record_key(STACK, &BASELINE);
    let kinds =
        vec![keys(VOLUME, &of.volumes), keys(INSTANCE, &of.instances), keys(WATCH, &watched), vec![baseline.clone()]];
    let items = Items::read(aws, table, kinds).await?;
    Ok(Survey {
        records: items.records(of)?,
        watches: items.each(WATCH, &watched)?,
        baseline: items.0.get(&baseline).map(|item| Ok(open(item)?.value)).transpose()?,
        ..Survey::default()
    })
}

fn keys(kind: &str, ids: &BTreeSet<impl Display>) -> Vec<Key> {
    ids.iter().map(|id| record_key(kind, id)).collect()
}

struct Items(BTreeMap<Key, Item>);

impl Items {
    /// Each list has the keys of one kind. For more of them than fit a batch, a query of the kind takes fewer calls.
    async fn read(aws: &Aws, table: &str, kinds: Vec<Vec<Key>>) -> Result<Self> {
        let (many, few): (Vec<_>, Vec<_>) = kinds.into_iter().partition(|keys| keys.len() > MAX_KEYS);
        let few = few.concat();
        let (queried, batched) = futures::try_join!(
            try_join_all(many.iter().map(|keys| aws.query(table, &keys[0].partition)).collect::<Vec<_>>()),
            try_join_all(few.chunks(MAX_KEYS).map(|keys| aws.get_items(table, keys)).collect::<Vec<_>>())
        )?;
        Ok(Self(queried.into_iter().chain(batched).flatten().map(|item| (item.key.clone(), item)).collect()))
    }

    fn records(&self, of: &Leases) -> Result<Records> {
        Ok(Records { volumes: self.each(VOLUME, &of.volumes)?, instances: self.each(INSTANCE, &of.instances)? })
    }

    fn each<Id, T>(&self, kind: &str, ids: &BTreeSet<Id>) -> Result<BTreeMap<Id, Stored<T>>>
    where
        Id: Display + Clone + Ord,
        T: Body + Default,
    {
        let stored = |id: &Id| self.0.get(&record_key(kind, id)).map_or_else(|| Ok(Stored::default()), open);
        ids.iter().map(|id| Ok((id.clone(), stored(id)?))).collect()
    }
}

pub fn open<T: Body>(item: &Item) -> Result<Stored<T>> {
    let name = format!("{} {}", item.key.partition, item.key.sort);
    if item.format > T::FORMAT {
        return Err(Error::Ledger(format!(
            "{name} has format {}, from a later release. Use that release",
            item.format
        )));
    }
    let value = T::from_json(item.format, &item.body)
        .map_err(|error| Error::Ledger(format!("{name} cannot be read: {error}")))?;
    Ok(Stored { value, revision: item.revision })
}

fn item<T: Body>(key: Key, value: &T, revision: u64) -> Item {
    Item { key, format: T::FORMAT, revision, body: value.to_json(), expires: None }
}

pub fn run_item(run: &Run, revision: u64) -> Item {
    let expires = if run.may_need_recovery() { None } else { Some(run.visit.since + RUN_LIFE) };
    Item { expires, ..item(run_key(&run.id()), run, revision) }
}

pub fn record_items(records: &Records) -> Vec<Item> {
    let volumes =
        records.volumes.iter().map(|(id, stored)| item(record_key(VOLUME, id), &stored.value, stored.revision));
    let instances =
        records.instances.iter().map(|(id, stored)| item(record_key(INSTANCE, id), &stored.value, stored.revision));
    volumes.chain(instances).collect()
}

pub fn baseline_item(baseline: &Baseline) -> Item {
    item(record_key(STACK, &BASELINE), baseline, 0)
}

pub fn gate_item(gate: &Gate, revision: u64) -> Item {
    item(record_key(STACK, &GATE), gate, revision)
}

/// Writes the records and watches that differ from what was read, and advances their revisions.
pub async fn save_changes(aws: &Aws, table: &str, read: &Survey, now: &mut Survey) -> Result<()> {
    let mut items = changes(INSTANCE, &read.records.instances, &mut now.records.instances);
    items.extend(changes(VOLUME, &read.records.volumes, &mut now.records.volumes));
    items.extend(changes(WATCH, &read.watches, &mut now.watches));
    for items in items.chunks(MAX_WRITES) {
        aws.put_items(table, items.to_vec()).await?;
    }
    Ok(())
}

fn changes<Id, T>(kind: &str, read: &BTreeMap<Id, Stored<T>>, now: &mut BTreeMap<Id, Stored<T>>) -> Vec<Item>
where
    Id: Display + Ord,
    T: Body + PartialEq + Default,
{
    let differs = |id: &Id, value: &T| read.get(id).map_or(*value != T::default(), |read| read.value != *value);
    let advance = |(id, stored): (&Id, &mut Stored<T>)| {
        stored.revision += 1;
        item(record_key(kind, id), &stored.value, stored.revision - 1)
    };
    now.iter_mut().filter(|(id, stored)| differs(id, &stored.value)).map(advance).collect()
}

/// The last of the recoveries that have taken over from a run and from each other. That may be the run itself.
pub async fn last_recovery(aws: &Aws, table: &str, id: &RunId) -> Result<Option<Run>> {
    let (mut next, mut last) = (Some(id.clone()), None);
    while let Some(id) = next {
        last = run(aws, table, &id).await?.value;
        next = last.as_ref().and_then(|run| run.recovered_by.clone());
    }
    Ok(last.filter(Run::is_recovery))
}
