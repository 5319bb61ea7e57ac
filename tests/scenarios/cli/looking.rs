//! `status`, `history` and the help.

use insta::assert_snapshot;
use sandbox::{Calls, Fault};
use serde_json::json;
use simulation::world::{GROUP, World, app, pass, to_place};

use super::desk::{MANUAL, named, pipe, terminal};

/// One volume in each state that needs a look, and one that does not.
async fn troubled() -> World {
    let world = World::new();
    world.listen().await;
    let usual = |name: &str, on_target| {
        let (volume, a, b) = world.usual_with(world.host(), on_target);
        world.tag(&volume, "Name", name);
        (volume, a, b)
    };
    let (fine, _, b) = usual("a-fine", app());
    world.tag(&b, "Name", "web-2");
    world.send(&fine, &b).await;

    let (parked, ..) = usual("b-parked", app());
    world.send(&parked, "none").await;

    let (stuck, a, b) = usual("c-stuck", app().fails_on_start());
    world.guest(&a, |guest| guest.fail_mounts());
    world.send(&stuck, &b).await;

    let (orphan, _, b) = usual("d-orphan-with-a-name-longer-than-an-id", app());
    world.send(&orphan, &b).await;
    world.crash(&b);
    let (busy, _, b) = usual("e-busy", app());
    pass(3700).await;

    world.inject(Calls::to("DetachVolume"), Fault::HungDetach);
    let (reached, desk) = (world.until("Verify"), pipe(&world));
    desk.interrupted(&format!("move {busy} --to {b}"), reached).await.exits(130);
    world
}

#[tokio::test(start_paused = true)]
async fn status_says_what_needs_a_person_and_what_to_run() {
    let world = troubled().await;

    assert_snapshot!("status_on_a_terminal", terminal(&world).run("status").await.exits(0).shown());
    assert_snapshot!("status_in_a_pipe", pipe(&world).run("status").await.exits(0).shown());
    let all = pipe(&world).run("status --json").await.exits(0).json();
    let states: Vec<_> = all["volumes"].as_array().unwrap().iter().map(|row| &row["state"]).collect();
    assert_eq!(states, ["attached", "parked", "stuck", "orphaned", "busy"]);
}

#[tokio::test(start_paused = true)]
async fn status_of_one_volume_in_json() {
    let world = World::new();
    named(&world, world.usual());
    world.disk().create();
    pipe(&world).run("move db --to new").await.exits(0);

    assert_snapshot!(pipe(&world).run("status db --json").await.exits(0).shown());
}

#[tokio::test(start_paused = true)]
async fn status_makes_no_call_for_each_volume() {
    let world = World::new();
    (0..600).for_each(|_| drop(world.disk().create()));

    let ran = pipe(&world).run("status").await.exits(0);

    assert_eq!(ran.out.lines().count(), 601);
    let mut actions: Vec<String> = world.calls().into_iter().map(|call| call.action).collect();
    actions.sort();
    assert_eq!(actions, ["DescribeInstances", "DescribeStacks", "DescribeVolumes", "DescribeVolumes", "Query"]);
}

#[tokio::test(start_paused = true)]
async fn a_tag_cannot_steer_the_terminal() {
    let world = World::new();
    world.volume().tag(GROUP, "g").tag("Name", "a\u{9b}2Jb\nc").create();

    assert!(terminal(&world).run("status").await.exits(0).out.contains("a?2Jb?c"));
}

#[tokio::test(start_paused = true)]
async fn history_lists_the_runs_with_their_steps() {
    let world = World::new();
    let (volume, a, _) = named(&world, world.usual());
    assert!(pipe(&world).run("history db").await.exits(0).out.contains("has had no run"));
    pipe(&world).run("move db --to new").await.exits(0);
    pipe(&world).run("detach db").await.exits(0);

    assert_snapshot!(terminal(&world).run("history db").await.exits(0).shown());

    world.inject(Calls::to("AttachVolume"), Fault::HungAttach);
    world.machine.start(&to_place(&volume, &a));
    world.until("Attach").await;
    let runs = &pipe(&world).run("history db --last 2 --json").await.exits(0).json()["runs"];
    assert_eq!(
        [&runs[0]["report"]["outcome"], &runs[1]["report"], &runs[2]],
        [&json!("done"), &json!(null), &json!(null)]
    );
    assert_eq!(runs[1]["purpose"], format!("move {volume} to {a}"));
}

#[tokio::test(start_paused = true)]
async fn every_help_fits_80_columns_and_every_command_is_in_the_manual() {
    let world = World::new();
    let help = pipe(&world).run("--help").await.exits(0).out;
    assert_snapshot!(help);
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    for command in listed.filter_map(|line| line.split_whitespace().next()).filter(|command| *command != "help") {
        assert!(MANUAL.contains(&format!("ebs-handoff {command}")), "{command}");
        let own = pipe(&world).run(&format!("{command} --help")).await.exits(0).out;
        assert_eq!(own.lines().chain(help.lines()).find(|line| line.len() > 80), None);
        for flag in own.split_whitespace().filter(|word| word.starts_with("--") && *word != "--help") {
            assert!(MANUAL.contains(flag.split('|').next().unwrap()), "{command} {flag}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn bash_completes_commands_and_their_flags() {
    let script = pipe(&World::new()).run("completions bash").await.exits(0).out;
    let tab = r#"COMP_WORDS=(ebs-handoff "$@") COMP_CWORD=$#
        _ebs__handoff ebs-handoff "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;

    for (typed, offered) in [("hi", "history"), ("move db --esc", "--escalate"), ("self-test --cl", "--clean-up")] {
        let mut bash = std::process::Command::new("bash");
        let output = bash.args(["-c", &format!("{script}\n{tab}"), "bash"]).args(typed.split(' ')).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), offered);
    }
}

#[tokio::test(start_paused = true)]
async fn status_tells_a_volume_that_is_only_attached() {
    let world = World::new();
    named(&world, world.usual());
    for (command, state) in [("move db --to new --mount none", "not-mounted"), ("move db --to new", "attached")] {
        pipe(&world).run(command).await.exits(0);
        assert_eq!(pipe(&world).run("status db --json").await.exits(0).json()["volumes"][0]["state"], state);
    }
}

#[tokio::test(start_paused = true)]
async fn history_has_an_interrupted_run_and_its_recovery() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    let run = world.machine.start(&to_place(&volume, &b));
    world.until("Verify").await;
    world.machine.abort(&run);
    pipe(&world).run(&format!("recover {volume} --back")).await.exits(0);

    let history = pipe(&world).run(&format!("history {volume} --json")).await.exits(0).json();

    assert_eq!(history["runs"][0]["execution"], run);
    assert_eq!(history["runs"][0]["heir"], history["runs"][1]["run"]);
}

#[tokio::test(start_paused = true)]
async fn following_a_volume_whose_last_run_was_interrupted_shows_the_recovery() {
    let world = World::new();
    let (volume, a, _) = world.usual();
    world.listen().await;
    let run = world.machine.start(&json!({"adopt": {"instance": a}}));
    pass(2).await;
    world.machine.abort(&run);
    pass(200).await;

    let ran = pipe(&world).run(&format!("follow {volume}")).await.exits(0);

    assert!(ran.err.contains("Following the run recover-"), "{}", ran.err);
}
