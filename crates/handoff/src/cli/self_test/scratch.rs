//! The self-test's instances and volumes. They are tagged as they are made, so that none can be lost track of.

use std::time::Duration;

use crate::aws::{Aws, Launch};
use crate::model::tags::{self, Tags};
use crate::model::{Error, InstanceId, Resource, Result, VolumeId, add_new, minutes, seconds};

/// A group of its own, so that no real standby can take its volumes.
pub const GROUP: &str = "ebs-handoff-self-test";
/// Its value tells one test from another.
const MARK: &str = "ebs-handoff-self-test";
pub const VOLUMES: usize = 2;
const PATIENCE: Duration = minutes(10);
/// For this long, a resource that EC2 does not know may only be too new.
const TOO_NEW: Duration = seconds(30);

#[derive(Default)]
pub struct Scratch {
    token: Option<String>,
    pub left: Vec<Resource>,
    pub removed: Vec<Resource>,
}

impl Scratch {
    pub fn new(aws: &Aws) -> Self {
        Self { token: Some(format!("{:016x}", aws.random())), ..Self::default() }
    }

    pub fn of_any_test() -> Self {
        Self::default()
    }

    fn token(&self) -> &str {
        self.token.as_deref().unwrap_or_default()
    }

    pub fn tags(&self) -> Tags {
        let tags = [(tags::GROUP, GROUP), (MARK, self.token()), ("Name", MARK)];
        Tags(tags.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    pub async fn make(&mut self, aws: &Aws, launch: &Launch) -> Result<(Vec<VolumeId>, [InstanceId; 2])> {
        let (instances, zone) = aws.launch_pair(launch, &self.tags(), self.token()).await?;
        self.left.extend(instances.iter().cloned().map(Resource::Instance));
        let mut volumes = Vec::new();
        for number in 0..VOLUMES {
            let volume = aws.create_small_volume(&zone, &self.tags(), &format!("{}-{number}", self.token())).await?;
            self.left.push(Resource::Volume(volume.clone()));
            volumes.push(volume);
        }
        let pair = instances.try_into().map_err(|_| Error::Setup("EC2 did not launch two instances.".into()))?;
        Ok((volumes, pair))
    }

    /// One that cannot be removed does not keep the others.
    pub async fn remove(&mut self, aws: &Aws) -> Result<()> {
        // A call whose replies were all lost may still have made something.
        let mut failure = self.find(aws).await.err();
        for resource in self.left.clone() {
            match remove(aws, &resource).await {
                Ok(()) => self.removed.extend(self.left.extract_if(.., |other| *other == resource)),
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(()), Err)
    }

    async fn find(&mut self, aws: &Aws) -> Result<()> {
        let token = self.token.as_deref();
        let (instances, volumes) =
            futures::try_join!(aws.instances_tagged(MARK, token), aws.volumes_tagged(MARK, token))?;
        add_new(&mut self.left, instances.into_iter().map(Resource::Instance));
        add_new(&mut self.left, volumes.into_iter().map(Resource::Volume));
        // A volume is free only once its instance has ended.
        self.left.sort_by_key(|resource| matches!(resource, Resource::Volume(_)));
        Ok(())
    }
}

async fn remove(aws: &Aws, resource: &Resource) -> Result<()> {
    let began = aws.now();
    loop {
        let result = match resource {
            Resource::Instance(id) => aws.terminate(id).await,
            Resource::Volume(id) => aws.delete_volume(id).await,
            Resource::Snapshot(id) => aws.delete_snapshot(id).await,
        };
        let (Err(error), waited) = (result, aws.now().since(began)) else { return Ok(()) };
        let unknown = error.is("InvalidInstanceID.NotFound") || error.is("InvalidVolume.NotFound");
        if unknown && waited > TOO_NEW {
            return Ok(());
        }
        let passing = unknown || error.is("VolumeInUse") || error.is("IncorrectState") || error.is_transient();
        if !passing || waited > PATIENCE {
            return Err(error);
        }
        tokio::time::sleep(seconds(3)).await;
    }
}
