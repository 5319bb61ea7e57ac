//! The other ways to move a volume. Each has the guests do the same work over SSM, and makes no checks of its own.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ebs_handoff::aws::{Aws, Invocation, Manner};
use ebs_handoff::model::{Device, Link, Slot, Volume, VolumeId};
use sandbox::serve::{STACK, Sandbox};
use tokio::time::sleep;

use crate::draw::Track;
use crate::race::{Contender, output, tofu};

const DEVICE: &str = "/dev/sdf";
const SECOND: Duration = Duration::from_secs(1);

pub const PEERS: [Contender; 4] = [
    Contender {
        name: "tight-script",
        is_ours: false,
        set_up: |_, _| Ok(()),
        run: |sandbox, track| script(sandbox, track, 1.0),
    },
    Contender {
        name: "csi-schedule",
        is_ours: false,
        set_up: |_, _| Ok(()),
        run: |sandbox, track| script(sandbox, track, 1.8),
    },
    Contender {
        name: "terraform",
        is_ours: false,
        set_up: |sandbox, track| {
            let id = format!("{DEVICE}:{}:{}", track.volume, track.source);
            tofu(
                sandbox,
                track,
                Some(&attachment(track, &track.source)?),
                &["import", "aws_volume_attachment.data", &id],
            )
        },
        run: |sandbox, track| {
            tofu(sandbox, track, Some(&attachment(track, &track.target)?), &["apply", "-auto-approve"])
        },
    },
    Contender { name: "aws-cli", is_ours: false, set_up: |_, _| Ok(()), run: aws_cli },
];

/// One command to a guest.
#[derive(clap::Args)]
pub struct Errand {
    #[arg(value_parser = ["release", "acquire"])]
    document: String,
    instance: String,
    volume: String,
    uuid: String,
}

impl Errand {
    fn pair(track: &Track) -> [Self; 2] {
        [("release", &track.source), ("acquire", &track.target)].map(|(document, instance)| Self {
            document: document.into(),
            instance: instance.clone(),
            volume: track.volume.clone(),
            uuid: track.uuid.clone(),
        })
    }

    fn document(&self) -> String {
        format!("guest-{STACK}-{}", self.document)
    }

    fn orders(&self) -> String {
        let Self { instance, volume, uuid, .. } = self;
        let work = match self.document.as_str() {
            "release" => "stop unit=app.service".to_owned(),
            _ => format!("mount volumes={volume} uuid={uuid} type=ext4 path=/data\nstart unit=app.service"),
        };
        format!(
            "fence instance={instance} volumes={volume} epoch=1 sequence=1 deadline=99999999999\nvolume id={volume}\n{work}\n"
        )
    }

    /// Asks for the result every second.
    async fn run(&self, aws: &Aws) -> Result<()> {
        let instance = self.instance.parse().map_err(|why: String| anyhow!(why))?;
        let command = aws.send_command(&instance, &self.document(), &self.orders(), "").await?;
        loop {
            sleep(SECOND).await;
            if let Invocation::Ended { output, .. } = aws.invocation(&instance, &command).await? {
                ensure!(!output.contains("failed "), "{output}");
                return Ok(());
            }
        }
    }
}

pub fn run_errand(errand: &Errand) -> Result<()> {
    with_aws(&std::env::var("AWS_ENDPOINT_URL")?, async |aws: &Aws| errand.run(aws).await)
}

pub fn with_aws<T>(endpoint: &str, work: impl AsyncFnOnce(&Aws) -> Result<T>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let config = simulation::world::sdk_config().endpoint_url(endpoint).build();
        work(&Aws::new(&config, 0)).await
    })
}

/// Polls EC2 after a second, and then at intervals that grow by this factor.
fn script(sandbox: &Sandbox, track: &Track, growth: f64) -> Result<()> {
    let (Ok(volume), Ok(source), Ok(target)) = (track.volume.parse(), track.source.parse(), track.target.parse())
    else {
        bail!("the fleet's ids cannot be read");
    };
    let [release, acquire] = Errand::pair(track);
    with_aws(sandbox.endpoint(), async |aws: &Aws| {
        release.run(aws).await?;
        aws.detach(&volume, &source, Manner::Plain).await?;
        poll(aws, &volume, growth, Volume::is_free).await?;
        aws.attach(&volume, &Slot { instance: target, device: Device::reported(DEVICE) }).await?;
        poll(aws, &volume, growth, |seen| seen.attachment.as_ref().is_some_and(|at| at.link == Link::Attached)).await?;
        acquire.run(aws).await
    })
}

async fn poll(aws: &Aws, volume: &VolumeId, growth: f64, done: fn(&Volume) -> bool) -> Result<()> {
    let mut pause = SECOND;
    loop {
        sleep(pause).await;
        if aws.volumes(&[volume.clone()].into()).await?.values().any(done) {
            return Ok(());
        }
        pause = pause.mul_f64(growth);
    }
}

fn aws_cli(sandbox: &Sandbox, track: &Track) -> Result<()> {
    let aws = |line: String| output(sandbox.command("aws").args(line.split(' ')));
    let tell = |errand: &Errand| {
        let (instance, document, orders) =
            (&errand.instance, errand.document(), BASE64_STANDARD.encode(errand.orders()));
        let command = aws(format!(
            "ssm send-command --instance-ids {instance} --document-name {document} --parameters {{\"Orders\":[\"{orders}\"]}} --query Command.CommandId --output text"
        ))?;
        aws(format!("ssm wait command-executed --instance-id {instance} --command-id {command}"))
    };
    let ([release, acquire], Track { volume, source, target, .. }) = (Errand::pair(track), track);
    tell(&release)?;
    aws(format!("ec2 detach-volume --volume-id {volume} --instance-id {source}"))?;
    aws(format!("ec2 wait volume-available --volume-ids {volume}"))?;
    aws(format!("ec2 attach-volume --volume-id {volume} --instance-id {target} --device {DEVICE}"))?;
    // A volume is `in-use` while it is still attaching.
    aws(format!("ec2 wait volume-in-use --volume-ids {volume} --filters Name=attachment.status,Values=attached"))?;
    tell(&acquire).map(drop)
}

/// With provisioners, so that Terraform's start and its plan are no part of the outage.
fn attachment(track: &Track, instance: &str) -> Result<String> {
    let (bench, Track { volume, uuid, .. }) = (std::env::current_exe()?, track);
    let errand = |document| {
        format!("{:?}", format!("'{}' guest {document} ${{self.instance_id}} {volume} {uuid}", bench.display()))
    };
    Ok(format!(
        r#"resource "aws_volume_attachment" "data" {{
          device_name = "{DEVICE}"
          volume_id   = "{volume}"
          instance_id = "{instance}"
          provisioner "local-exec" {{
            when    = destroy
            command = {}
          }}
          provisioner "local-exec" {{
            command = {}
          }}
        }}"#,
        errand("release"),
        errand("acquire")
    ))
}
