//! The program behind `cargo xtask sandbox`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use sandbox::serve::Paths;

use super::account::{eventually, run};

fn sandbox(script: &str) -> Command {
    let mut command = Command::new(Paths::find().unwrap().binary("sandbox"));
    command.args(["run", "--", "bash", "-euc", script]);
    command
}

#[test]
fn it_exits_as_its_command_does_and_hides_the_users_account() {
    let home = tempfile::tempdir().unwrap();
    fs::create_dir(home.path().join(".aws")).unwrap();
    fs::write(home.path().join(".aws/config"), "[default]\noutput = table\n").unwrap();
    let mut command = sandbox("env | grep '^AWS.*theirs' || aws sts get-caller-identity --query Account; exit 7");
    command.env("HOME", home.path()).envs(["AWS_PROFILE", "AWS_SESSION_TOKEN"].map(|name| (name, "theirs")));

    assert_eq!(run(&mut command).exits(7).stdout, "\"123456789012\"\n");
}

#[test]
fn it_exits_70_after_a_detach_under_a_live_file_system() {
    let ran = run(&mut sandbox(
        r#"
        instance=$(aws ec2 run-instances --image-id ami-12345678 --query 'Instances[0].InstanceId' --output text \
            --tag-specifications 'ResourceType=instance,Tags=[{Key=sandbox:age,Value=2h}]')
        volume=$(aws ec2 create-volume --availability-zone us-east-1a --size 1 --query VolumeId --output text)
        ebs-handoff enroll --group app "$instance" "$volume"
        ebs-handoff move "$volume" --to "$instance" --mount /data --format ext4
        aws ec2 detach-volume --volume-id "$volume"
        "#,
    ));

    assert!(ran.exits(70).stderr.contains("broken promise"));
}

/// The processes that inherited `TMPDIR=directory`, or a directory under it.
#[cfg(target_os = "linux")]
fn processes_under(directory: &std::path::Path) -> usize {
    let mark = format!("TMPDIR={}", directory.display());
    let environments =
        fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("environ")).ok());
    environments.filter(|environment| String::from_utf8_lossy(environment).contains(&mark)).count()
}

#[cfg(target_os = "linux")]
#[test]
fn it_leaves_nothing_behind_however_it_is_ended() {
    for (signal, code) in [("INT", Some(130)), ("KILL", None)] {
        let directory = tempfile::tempdir().unwrap();
        let script = "ebs-handoff detach vol-0123456789abcdef0 >/dev/null 2>&1 || echo functions ran; exec sleep 3600";
        let mut child = sandbox(script).env("TMPDIR", directory.path()).stdout(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(child.stdout.take().unwrap()).lines().next();
        assert_eq!(said.unwrap().unwrap(), "functions ran");
        assert!(processes_under(directory.path()) > 3);

        run(Command::new("sh").args(["-c", &format!("kill -s {signal} {}", child.id())])).exits(0);

        assert_eq!(child.wait().unwrap().code(), code);
        eventually("its processes to end", || (processes_under(directory.path()) == 0).then_some(()));
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
    }
}
