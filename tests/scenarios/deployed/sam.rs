//! `sam deploy`, with the repository's own template and samconfig.toml.

use std::fs;
use std::path::{Path, PathBuf};

use sandbox::serve::{GuestKind, Paths, write_bootstrap};

use super::account::{Account, Pair, Ran, app, run};
use super::roles;

/// A copy of what `sam deploy` reads, with the debug binaries where `cargo lambda build` would put its own.
fn checkout(account: &Account) -> PathBuf {
    let (paths, copy) = (Paths::find().unwrap(), account.sandbox.directory().join("checkout"));
    for function in roles::functions() {
        write_bootstrap(&paths, &copy.join("target/lambda").join(function)).unwrap();
    }
    let sources = ["infra", "statemachine", "samconfig.toml"].map(|name| paths.root.join(name));
    run(account.sandbox.command("cp").arg("-R").args(sources).arg(&copy)).exits(0);
    copy
}

fn sam_deploy(account: &Account, checkout: &Path, arguments: &[&str]) -> Ran {
    let mut sam = account.sandbox.command("sam");
    run(sam.arg("deploy").args(arguments).current_dir(checkout).env("SAM_CLI_POLL_DELAY", "0.2"))
}

#[test]
fn a_new_stack_with_keys_moves_a_volume() {
    let account = Account::open(GuestKind::Model);
    let keys = "KmsKeyArns=arn:aws:kms:us-east-1:123456789012:key/one,arn:aws:kms:us-east-1:123456789012:key/two";
    account.disable_rules();

    let deployed = sam_deploy(&account, &checkout(&account), &["--stack-name", "other", "--parameter-overrides", keys]);

    assert!(deployed.exits(0).stdout.contains("KeyUserRoleArns"));
    let pair = account.pair(app());
    account.enroll(&pair);
    account.handoff(&["move", &pair.volume, "--to", &pair.target, "--stack", "other"]).exits(0);
    assert_eq!(account.fleet.holder(&pair.volume), Some(pair.target));
    let sent = account.fleet.calls().into_iter().find(|call| call.action == "SendCommand").unwrap();
    assert_eq!(sent.params["DocumentName"], "guest-other-inspect");
}

#[test]
fn an_update_keeps_the_ledger_and_brings_a_changed_document() {
    let account = Account::open(GuestKind::Model);
    let pair = account.pair(app());
    account.enroll(&pair);
    let Pair { volume, target, .. } = &pair;
    account.handoff(&["detach", volume]).exits(0);
    let checkout = checkout(&account);
    let document = checkout.join("infra/documents/inspect.yaml");
    let stricter = fs::read_to_string(&document).unwrap().replace("^[A-Za-z0-9+/]*", "^[A-Za-z0-9+/]{8}[A-Za-z0-9+/]*");
    fs::write(document, stricter).unwrap();
    let send_short_orders = || {
        let send =
            ["ssm", "send-command", "--document-name", "guest-ebs-handoff-inspect", "--parameters", "Orders=Cg=="];
        run(account.sandbox.command("aws").args(send).args(["--document-version", "$LATEST", "--instance-ids", target]))
    };
    send_short_orders().exits(0);

    sam_deploy(&account, &checkout, &[]).exits(0);

    assert!(send_short_orders().stderr.contains("InvalidParameters"));
    account.handoff(&["move", volume, "--to", target]).exits(0);
    assert!(account.fleet.guest(target, |guest| guest.is_running("app")));
}

#[test]
fn the_archive_of_xtask_dist_deploys_by_itself() {
    let account = Account::open(GuestKind::Model);
    let (paths, directory) = (Paths::find().unwrap(), account.sandbox.directory().join("dist"));
    for binary in roles::functions().map(String::as_str).chain(["ebs-handoff"]) {
        write_bootstrap(&paths, &directory.join("built").join(binary)).unwrap();
    }
    let in_directory = |program: &Path, arguments: &[&str]| {
        run(account.sandbox.command(program).args(arguments).current_dir(&directory)).exits(0).stdout
    };
    let archive = in_directory(&paths.binary("xtask"), &["dist", "--built", "built", "--out", "."]);
    fs::remove_dir_all(directory.join("built")).unwrap();
    in_directory(Path::new("tar"), &["-xzf", archive.trim(), "--strip-components", "1"]);

    sam_deploy(&account, &directory, &["--stack-name", "other"]).exits(0);

    let pair = account.pair(app());
    account.enroll(&pair);
    in_directory(&directory.join("bin/ebs-handoff"), &["move", &pair.volume, "--to", &pair.target, "--stack", "other"]);
    assert_eq!(account.fleet.holder(&pair.volume), Some(pair.target));
}
