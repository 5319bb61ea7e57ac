//! Looks at whole groups, in a number of calls that hardly grows with their size.

use std::collections::BTreeSet;

use super::{Stack, ledger};
use crate::aws::Aws;
use crate::model::tags::{SCALING_GROUP, Tags};
use crate::model::{Cloud, Instance, InstanceId, Leases, Result, Survey, note_roles};

/// One instance and its volumes, however large its group is.
pub async fn of_instance(aws: &Aws, stack: &Stack, instance: Instance) -> Result<Survey> {
    let volumes = instance.attachments.iter().map(|at| at.volume.clone()).collect();
    let scope = Leases { volumes, instances: [instance.id.clone()].into() };
    let mut volumes = aws.volumes(&scope.volumes).await?;
    let records = ledger::records(aws, &stack.table, &scope).await?;
    note_roles(&mut volumes, &records);
    let cloud = Cloud { volumes, instances: [(instance.id.clone(), instance)].into() };
    Ok(Survey { cloud, records, ..Survey::default() })
}

/// One group, or all that the stack serves. The ledger is read after EC2, so that it knows of every run that EC2
/// shows the effects of.
pub async fn take(aws: &Aws, stack: &Stack, group: Option<&str>) -> Result<Survey> {
    let (mut volumes, mut instances) = futures::try_join!(aws.enrolled_volumes(group), aws.enrolled_instances(group))?;
    volumes.retain(|_, volume| stack.serves(&volume.tags));
    instances.retain(|_, instance| stack.serves(&instance.tags));
    let scope = Leases { volumes: volumes.keys().cloned().collect(), instances: instances.keys().cloned().collect() };
    let grouped: Vec<&InstanceId> =
        instances.values().filter(|instance| instance.tags.has(SCALING_GROUP)).map(|instance| &instance.id).collect();
    let (known, members) = futures::try_join!(ledger::survey(aws, &stack.table, &scope), aws.memberships(&grouped))?;
    let records = &known.records;
    note_roles(&mut volumes, records);
    // An instance that has lost its tag is not gone. It is not ours to touch either.
    let hosts = volumes.values().filter_map(|volume| volume.place().cloned().or(records.volume(&volume.id).host));
    let missing: BTreeSet<InstanceId> = hosts.filter(|id| !instances.contains_key(id)).collect();
    for (id, mut instance) in aws.instances(&missing).await? {
        instance.tags = Tags::default();
        instances.insert(id, instance);
    }
    Ok(Survey { cloud: Cloud { volumes, instances }, members, ..known })
}
