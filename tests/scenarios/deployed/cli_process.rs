//! What only the real process and the real stack can show: the environment, signals, and the stack's outputs.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use sandbox::serve::GuestKind;
use sandbox::{Calls, Fault};

use super::account::{Account, app, eventually, run};

#[test]
fn a_missing_region_or_missing_credentials_get_one_line() {
    let account = Account::open(GuestKind::Model);
    let without = |variables: [&str; 2], options: &[&str]| {
        let mut command = account.sandbox.command("ebs-handoff");
        // Otherwise the SDK would go on to ask the metadata address.
        assert!(command.get_envs().any(|pair| pair == ("AWS_EC2_METADATA_DISABLED".as_ref(), Some("true".as_ref()))));
        run(command.env_remove(variables[0]).env_remove(variables[1]).arg("status").args(options)).exits(1).stderr
    };
    let keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];

    assert_eq!(
        without(["AWS_REGION", "AWS_DEFAULT_REGION"], &[]),
        "ebs-handoff: No AWS region is set. Pass --region, or set AWS_REGION.\n"
    );
    assert_eq!(
        without(keys, &[]),
        "ebs-handoff: No AWS credentials were found. Run aws configure, or pass --profile.\n"
    );
    let unknown = without(keys, &["--profile", "nobody"]);
    assert!(unknown.lines().count() == 1 && unknown.contains("nobody"), "{unknown}");

    // A profile that is named wins over the keys in the environment.
    let file = account.sandbox.directory().join("profiles");
    std::fs::write(&file, "[other]\naws_access_key_id = other\naws_secret_access_key = dummy\n").unwrap();
    let status = |profile| {
        let mut command = account.sandbox.command("ebs-handoff");
        run(command.env("AWS_SHARED_CREDENTIALS_FILE", &file).args(["status", "--profile", profile]))
    };
    status("other").exits(0);
    assert!(account.fleet.calls().iter().any(|call| call.caller == "other"));
    assert!(status("nobody").exits(1).stderr.contains("nobody"));
}

#[test]
fn sigint_leaves_the_run_going_and_follow_status_and_history_find_it() {
    let account = Account::open(GuestKind::Model);
    let pair = account.pair(app());
    account.enroll(&pair);
    account.fleet.inject(Calls::to("DetachVolume"), Fault::HungDetach);
    let mut command = account.sandbox.command("ebs-handoff");
    command.args(["move", &pair.volume, "--to", &pair.target]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // The run cannot end, so this line is live progress.
    let mut steps = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(steps.any(|line| line.unwrap().contains("detach vol-")));

    run(Command::new("sh").args(["-c", "kill -INT $0", &child.id().to_string()])).exits(0);

    let mut said = String::new();
    child.stderr.take().unwrap().read_to_string(&mut said).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130), "{said}");
    let status = || account.handoff(&["status", "--json"]).exits(0).json()["volumes"][0].clone();
    assert_eq!(status()["state"], "busy");
    account.fleet.heal();
    let follow: Vec<&str> = said.lines().last().unwrap().split_whitespace().skip(1).collect();
    assert!(account.handoff(&follow).exits(0).stdout.contains("done, with an outage"));
    assert_eq!(status()["now"], pair.target);
    assert!(account.handoff(&["history", &pair.volume]).exits(0).stdout.contains(follow[1]));
}

#[test]
fn the_commands_that_doctor_gives_fix_what_it_found() {
    let account = Account::open(GuestKind::Model);
    let pair = account.pair(app());
    account.enroll(&pair);
    let doctor = || account.handoff(&["doctor", "--json"]).json()["findings"].as_array().unwrap().clone();
    eventually("the adoption", || account.fleet.guest(&pair.source, |guest| guest.is_guarded("app")).then_some(()));
    account.fleet.group("my web").launch_hook(std::time::Duration::from_secs(60)).size(0).create();
    account.fleet.join("my web", &pair.source);
    account.fleet.delete_on_termination(&pair.volume);

    let findings = doctor();

    // The sweep may be first to turn DeleteOnTermination off.
    assert!(findings.len() >= 4, "{findings:#?}");
    for finding in findings {
        run(account.sandbox.command("bash").args(["-c", finding["command"].as_str().unwrap()])).exits(0);
    }
    assert_eq!(doctor(), [""; 0]);
}
