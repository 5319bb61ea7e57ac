//! The modules in `infra/terraform/`, under OpenTofu and the real AWS provider.

mod attachment;
mod install;
mod migration;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use sandbox::Fleet;
use sandbox::serve::{Paths, Sandbox};
use serde_json::Value;

use super::account::{GROUP_TAG, Ran, app, run};

/// A root module in the sandbox's directory, with the repository at `./repo`.
struct Tofu<'a> {
    sandbox: &'a Sandbox,
    paths: Paths,
    directory: PathBuf,
}

impl<'a> Tofu<'a> {
    fn new(sandbox: &'a Sandbox) -> Self {
        let (paths, directory) = (Paths::find().unwrap(), sandbox.directory().join("terraform"));
        fs::create_dir(&directory).unwrap();
        symlink(&paths.root, directory.join("repo")).unwrap();
        fs::write(directory.join("provider.tf"), "provider \"aws\" {\n  s3_use_path_style = true\n}\n").unwrap();
        Self { sandbox, paths, directory }
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        run(self.sandbox.tofu(&self.directory).args(arguments))
    }

    fn write(&self, blocks: &[&str]) -> &Self {
        fs::write(self.directory.join("main.tf"), blocks.join("\n")).unwrap();
        self.run(&["get"]).exits(0);
        self
    }

    fn try_apply(&self, options: &[&str]) -> Ran {
        self.run(&[&["apply", "-auto-approve"], options].concat())
    }

    /// It must work at the first try, and leave an empty plan.
    #[track_caller]
    fn apply(&self, options: &[&str]) {
        self.try_apply(options).exits(0);
        self.plan().exits(0);
    }

    /// Exits with 2 if there is anything to do.
    fn plan(&self) -> Ran {
        self.run(&["plan", "-detailed-exitcode"])
    }

    #[track_caller]
    fn destroy(&self) {
        self.try_apply(&["-destroy"]).exits(0);
    }

    /// The id of a resource of the root module.
    fn id(&self, kind: &str, name: &str) -> String {
        let state: Value =
            serde_json::from_slice(&fs::read(self.directory.join("terraform.tfstate")).unwrap()).unwrap();
        let resources = state["resources"].as_array().unwrap();
        let resource = resources.iter().find(|each| each["type"] == kind && each["name"] == name).unwrap();
        resource["instances"][0]["attributes"]["id"].as_str().unwrap().to_owned()
    }
}

/// `aws_instance.app`, enrolled, whose service `app` writes to /data.
fn instance(more: &str) -> String {
    format!(
        r#"resource "aws_instance" "app" {{
          ami           = "ami-12345678"
          instance_type = "m5.large"
          tags          = {{ "{GROUP_TAG}" = "app", "sandbox:service" = "app:/data" }}
          {more}
        }}"#
    )
}

fn volume(name: &str) -> String {
    format!(
        r#"resource "aws_ebs_volume" "{name}" {{
          availability_zone = "us-east-1a"
          size              = 1
          tags              = {{ "{GROUP_TAG}" = "app" }}
        }}"#
    )
}

/// `module.data`. Both arguments are expressions.
fn module(instance: &str, volumes: &str) -> String {
    format!(
        r#"module "data" {{
          source      = "./repo/infra/terraform/attachment"
          instance_id = {instance}
          volumes     = [{volumes}]
        }}"#
    )
}

fn quoted(id: &str) -> String {
    format!("{id:?}")
}

/// An enrolled volume that Terraform does not manage, and so does not delete.
fn kept_volume(fleet: &Fleet) -> String {
    fleet.volume().ext4().tag(GROUP_TAG, "app").create()
}

/// An enrolled instance that has `app`, which Terraform does not manage.
fn kept_instance(fleet: &Fleet) -> String {
    let instance = fleet.instance().tag(GROUP_TAG, "app").launch();
    fleet.service(&instance, app());
    instance
}

/// As an administrator would, on a volume that is attached.
fn put_in_service(fleet: &Fleet, volume: &str, instance: &str) {
    fleet.mount(volume, instance, "/data");
    assert!(fleet.guest(instance, |guest| guest.start_service("app")));
}

#[track_caller]
fn assert_serves(fleet: &Fleet, volume: &str, instance: &str) {
    assert_eq!(fleet.holder(volume).as_deref(), Some(instance));
    assert_eq!(fleet.guest(instance, |guest| guest.mounted("/data")).as_deref(), Some(volume));
    assert!(fleet.guest(instance, |guest| guest.is_running("app")));
    assert_eq!(fleet.contents(volume).lost(), 0);
}

fn count(fleet: &Fleet, action: &str) -> usize {
    fleet.changes().iter().filter(|call| call.action == action).count()
}
