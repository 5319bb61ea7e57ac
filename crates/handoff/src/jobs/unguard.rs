//! The job of `unenroll`: finds the instances whose guards are to be removed.

use std::collections::BTreeSet;

use crate::model::{Cloud, Code, Findings, Instance, InstanceId, Resource};
use crate::ops::{PassResult, StepContext};
use crate::plan::checks;

/// With the run itself, this many leases fit one transaction.
const MAX_INSTANCES: usize = 99;

/// The instances that may have guards for these resources. A volume leaves one behind wherever it has been.
pub async fn guarded(
    cx: &StepContext<'_>,
    resources: &[Resource],
    found: &mut Findings,
) -> PassResult<BTreeSet<InstanceId>> {
    let (volumes, mut instances) = Resource::split(resources);
    let cloud = Cloud { volumes: cx.aws.volumes(&volumes).await?, instances: cx.aws.instances(&instances).await? };
    for id in &instances {
        checks::enrolled(id, cloud.instances.get(id).map(|instance| &instance.tags), "GROUP", found);
    }
    let enrolled =
        cloud.volumes.values().filter_map(|volume| checks::enrolled(&volume.id, Some(&volume.tags), "GROUP", found));
    let mut groups: BTreeSet<Option<&str>> = enrolled.map(Some).collect();
    // Nothing says which group a deleted volume was in.
    if cloud.volumes.len() < volumes.len() {
        groups = [None].into();
    }
    for group in groups {
        let members = cx.aws.enrolled_instances(group).await?.into_values();
        let is_ours = |instance: &Instance| !instance.is_gone() && (group.is_some() || cx.stack.serves(&instance.tags));
        instances.extend(members.filter(is_ours).map(|instance| instance.id));
    }
    if instances.len() > MAX_INSTANCES {
        let message = format!(
            "{} instances may have guards, and the limit is {MAX_INSTANCES}. Unenrol instances first, in batches.",
            instances.len()
        );
        found.refuse(Code::TooManyMoves, message);
    }
    Ok(instances)
}
