//! The modules `stack` and `standby`.

use sandbox::serve::{GuestKind, write_bootstrap};

use super::{Tofu, assert_serves, kept_instance, kept_volume};
use crate::deployed::account::{Account, app, eventually, run};
use crate::deployed::roles;

#[test]
fn the_stack_module_installs_a_stack_that_an_attachment_can_use_to_the_end() {
    let account = Account::open(GuestKind::Model);
    let (fleet, tofu) = (&account.fleet, Tofu::new(&account.sandbox));
    for function in roles::functions() {
        let directory = tofu.directory.join("lambda").join(function);
        write_bootstrap(&tofu.paths, &directory).unwrap();
        let mut zip = account.sandbox.command(tofu.paths.tool("emulator", "python"));
        run(zip.args(["-m", "zipfile", "-c", "bootstrap.zip", "bootstrap"]).current_dir(directory)).exits(0);
    }
    account.disable_rules();
    account.aws(&["s3api", "create-bucket", "--bucket", "artifacts"]);
    let (host, data) = (kept_instance(fleet), kept_volume(fleet));
    let configuration = |days: u32| {
        format!(
            r#"module "stack" {{
              source        = "./repo/infra/terraform/stack"
              stack_name    = "other"
              bucket        = "artifacts"
              functions_dir = "lambda"
              parameters    = {{ LogRetentionDays = {days} }}
            }}
            module "data" {{
              source      = "./repo/infra/terraform/attachment"
              stack_name  = module.stack.stack_name
              instance_id = {host:?}
              volumes     = [{{ volume = {data:?}, mount = "/data", services = ["app"] }}]
            }}"#
        )
    };

    tofu.write(&[&configuration(7)]).apply(&[]);
    assert_serves(fleet, &data, &host);
    assert!(fleet.changes().iter().any(|call| call.params["DocumentName"] == "guest-other-acquire"));

    let before = fleet.changes().len();
    tofu.write(&[&configuration(14)]).apply(&[]);
    assert_eq!(fleet.changes().len(), before, "an update of the stack moves nothing");

    tofu.destroy();
    assert_eq!(fleet.holder(&data), None);
}

#[test]
fn the_standby_module_makes_a_group_hand_its_volume_on() {
    let account = Account::open(GuestKind::Model);
    let (fleet, tofu) = (&account.fleet, Tofu::new(&account.sandbox));
    fleet.group("web").prepare(|guest| guest.add_service(app())).size(0).create();
    let standby = r#"module "standby" {
      source                 = "./repo/infra/terraform/standby"
      autoscaling_group_name = "web"
      group                  = "app"
    }"#;
    tofu.write(&[standby]).apply(&[]);

    let in_service = |other_than: &str| {
        let is_it = |(id, state): &(String, String)| id != other_than && state == "InService";
        eventually("a member in service", || fleet.members("web").into_iter().find(is_it)).0
    };
    fleet.resize("web", 1);
    let (first, data) = (in_service(""), kept_volume(fleet));
    account.handoff(&["move", &data, "--to", &first, "--mount=/data", "--services=app"]).exits(0);
    fleet.replace(&first);
    let second = in_service(&first);
    eventually("the handover", || fleet.guest(&second, |guest| guest.is_running("app")).then_some(()));

    assert_serves(fleet, &data, &second);
    let results: Vec<_> = fleet.lifecycle_actions().into_iter().map(|action| action.result).collect();
    assert_eq!(results, [Some("CONTINUE"); 3]);
    tofu.destroy();
}

#[test]
fn the_modules_are_formatted_and_valid() {
    let account = Account::open(GuestKind::Model);
    let tofu = Tofu::new(&account.sandbox);
    tofu.run(&["fmt", "-check", "-diff", "-recursive", "repo/infra/terraform"]).exits(0);
    for module in ["attachment", "stack", "standby"] {
        tofu.run(&[&format!("-chdir=repo/infra/terraform/{module}"), "validate"]).exits(0);
    }
}
