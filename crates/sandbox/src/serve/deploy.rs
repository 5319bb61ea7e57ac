//! Deploys `infra/template.yaml` as `sam deploy` would, but in a fraction of the time.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use regex_lite::Regex;
use serde_yaml_ng::Value;

use super::environment::{quoted, write_script};
use super::ministack::Ministack;
use super::paths::required;
use super::{Paths, documents};
use crate::iam::{Roles, Template};

pub const STACK: &str = "ebs-handoff";
pub(super) const BUCKET: &str = "sandbox-artifacts";

/// Returns the state machine's ARN.
pub(super) fn deploy(paths: &Paths, directory: &Path, ministack: &Ministack) -> Result<String> {
    ministack.put(BUCKET, Vec::new())?;
    let infra = paths.root.join("infra");
    let mut template: Value = serde_yaml_ng::from_str(&fs::read_to_string(infra.join("template.yaml"))?)?;
    let upload = |local: Option<&mut Value>, read: &dyn Fn(&Path) -> Result<Vec<u8>>| -> Result<()> {
        let Some(Value::String(local)) = local else { return Ok(()) };
        let path = format!("{BUCKET}/{}", local.trim_start_matches("../"));
        ministack.put(&path, read(&infra.join(&*local)).with_context(|| format!("cannot package {local}"))?)?;
        *local = format!("s3://{path}");
        Ok(())
    };
    for properties in resources(&mut template).filter_map(|resource| resource.get_mut("Properties")) {
        upload(properties.get_mut("CodeUri"), &|code| function_zip(paths, directory, code))?;
        upload(properties.get_mut("DefinitionUri"), &|file| Ok(fs::read(file)?))?;
        let include = ["Content", "Fn::Transform", "Parameters", "Location"];
        upload(include.iter().try_fold(properties, |value, key| value.get_mut(key)), &|file| Ok(fs::read(file)?))?;
    }

    let body = serde_yaml_ng::to_string(&template)?;
    let mut create = request("CreateStack");
    create.push(("TemplateBody".into(), body));
    create.push(("Capabilities.member.1".into(), "CAPABILITY_IAM".into()));
    create.push(("Capabilities.member.2".into(), "CAPABILITY_AUTO_EXPAND".into()));
    documents::lift(&mut create, ministack)?;
    ministack.cloudformation(&create)?;
    wait_for_stack(ministack)
}

/// The functions' roles, for a stack of any name and with any keys, since `sam deploy` may make another.
pub(super) fn roles(paths: &Paths) -> Result<Roles> {
    let names = [
        ("InspectDocument", "*-inspect"),
        ("ReleaseDocument", "*-release"),
        ("AcquireDocument", "*-acquire"),
        ("KmsKeyArns", "*"),
    ];
    let template = Template::parse(&fs::read_to_string(paths.root.join("infra/template.yaml"))?)?;
    Ok(template.roles(&names.map(|(name, pattern)| (name, vec![pattern.to_owned()])).into()))
}

pub(super) fn resources(template: &mut Value) -> impl Iterator<Item = &mut Value> {
    template.get_mut("Resources").and_then(Value::as_mapping_mut).into_iter().flat_map(|all| all.values_mut())
}

/// Writes into `directory` a `bootstrap` that runs the binary of the directory's name, which is too large to zip
/// quickly. The function's name becomes its access key, so that the fleet's log shows who made each call.
pub fn write_bootstrap(paths: &Paths, directory: &Path) -> Result<()> {
    let name = directory.file_name().context("a function's directory has no name")?.to_string_lossy();
    let binary = quoted(&required(paths.binary(&name))?);
    fs::create_dir_all(directory)?;
    write_script(&directory.join("bootstrap"), &format!("export AWS_ACCESS_KEY_ID={name}\nexec {binary} \"$@\""))
}

fn function_zip(paths: &Paths, directory: &Path, code_uri: &Path) -> Result<Vec<u8>> {
    let staging = directory.join("functions").join(code_uri.file_name().context("CodeUri names no directory")?);
    write_bootstrap(paths, &staging)?;
    let mut zip = Command::new(paths.tool("emulator", "python"));
    let status =
        zip.args(["-I", "-S", "-m", "zipfile", "-c", "code.zip", "bootstrap"]).current_dir(&staging).status()?;
    ensure!(status.success(), "zipfile failed");
    Ok(fs::read(staging.join("code.zip"))?)
}

fn request(action: &str) -> Vec<(String, String)> {
    vec![("Action".into(), action.into()), ("StackName".into(), STACK.into())]
}

fn wait_for_stack(ministack: &Ministack) -> Result<String> {
    loop {
        let stack = ministack.cloudformation(&request("DescribeStacks"))?;
        match texts(&stack, "<StackStatus>")?.concat().as_str() {
            "CREATE_IN_PROGRESS" => sleep(Duration::from_millis(50)),
            "CREATE_COMPLETE" => {
                let arn = texts(&stack, r"StateMachineArn</OutputKey>\s*<OutputValue>")?.pop();
                return arn.context("the stack has no output StateMachineArn");
            }
            status => {
                let events = ministack.cloudformation(&request("DescribeStackEvents"))?;
                bail!("the stack is {status}: {}", texts(&events, "<ResourceStatusReason>")?.join("; "));
            }
        }
    }
}

/// The text that follows each match of `opening`.
fn texts(xml: &str, opening: &str) -> Result<Vec<String>> {
    Ok(Regex::new(&format!("{opening}([^<]+)"))?.captures_iter(xml).map(|found| found[1].to_owned()).collect())
}
