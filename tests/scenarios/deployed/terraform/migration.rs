//! The ways in that `docs/terraform.md` describes, and what they get away from.

use sandbox::serve::{GuestKind, Sandbox};

use super::{Tofu, assert_serves, instance, kept_instance, kept_volume, module, put_in_service, quoted, volume};
use crate::deployed::account::{Account, changes, eventually};

fn plain_attachment(volume: &str, instance: &str) -> String {
    format!(
        r#"resource "aws_volume_attachment" "data" {{
          device_name = "/dev/sdf"
          volume_id   = {volume:?}
          instance_id = {instance}
        }}"#
    )
}

#[test]
fn destroying_a_plain_attachment_detaches_under_a_live_file_system() {
    let sandbox = Sandbox::start(GuestKind::Model).unwrap();
    let (fleet, tofu) = (sandbox.fleet(), Tofu::new(&sandbox));
    let data = kept_volume(fleet);
    tofu.write(&[&instance(""), &plain_attachment(&data, "aws_instance.app.id")]).try_apply(&[]).exits(0);
    put_in_service(fleet, &data, &tofu.id("aws_instance", "app"));
    assert_eq!(fleet.verdict().broken, []);

    tofu.destroy();

    let broken = fleet.verdict().broken;
    assert!(broken.iter().any(|promise| promise.to_string().contains(&data)), "{broken:?}");
}

#[test]
fn taking_over_from_a_plain_attachment_changes_nothing() {
    let account = Account::open(GuestKind::Model);
    let (fleet, tofu) = (&account.fleet, Tofu::new(&account.sandbox));
    let (host, data) = (kept_instance(fleet), kept_volume(fleet));
    tofu.write(&[&plain_attachment(&data, &quoted(&host))]).try_apply(&[]).exits(0);
    put_in_service(fleet, &data, &host);
    let before = changes(fleet).len();

    let forget = "removed {\n from = aws_volume_attachment.data\n lifecycle { destroy = false }\n}";
    let entry = format!(r#"{{ volume = {data:?}, mount = "/data", services = ["app"] }}"#);
    tofu.write(&[forget, &module(&quoted(&host), &entry)]).apply(&[]);

    assert_eq!(changes(fleet).len(), before, "{:#?}", changes(fleet));
    assert_serves(fleet, &data, &host);
    tofu.destroy();
    assert_eq!(fleet.holder(&data), None);
}

#[test]
fn an_inline_volume_is_taken_over_with_no_detach_and_no_new_instance() {
    let account = Account::open(GuestKind::Model);
    let (fleet, tofu) = (&account.fleet, Tofu::new(&account.sandbox));
    let inline = "ebs_block_device {\n device_name = \"/dev/sdf\"\n volume_size = 1\n}";
    tofu.write(&[&instance(inline)]).try_apply(&[]).exits(0);
    let host = tofu.id("aws_instance", "app");
    let found = account.aws(&["ec2", "describe-volumes", "--filters", "Name=attachment.device,Values=/dev/sdf"]);
    let data = found["Volumes"][0]["VolumeId"].as_str().unwrap();
    let enrolled = account.handoff(&["enroll", "--group", "app", data, "--json"]).exits(0).stdout;
    assert!(enrolled.contains("ebs_block_device") && enrolled.contains("removes tags"), "{enrolled}");
    account.handoff(&["move", data, "--to", &host, "--format=ext4", "--mount=/data", "--services=app"]).exits(0);
    eventually("DeleteOnTermination to be off", || (!fleet.deletes_on_termination(data)).then_some(()));

    fleet.attach(&kept_volume(fleet), &host, "/dev/sdg");
    let trap = tofu.plan().exits(2).stdout;
    assert!(trap.contains("aws_instance.app must be replaced"), "{trap}");

    let import = format!("import {{\n to = aws_ebs_volume.data\n id = {data:?}\n}}");
    let attachment = module("aws_instance.app.id", "{ volume = aws_ebs_volume.data.id }");
    let before = changes(fleet).len();
    tofu.write(&[&instance(""), &import, &volume("data"), &attachment]).apply(&[]);

    assert_eq!(changes(fleet).len(), before, "{:#?}", changes(fleet));
    assert_serves(fleet, data, &host);
}
