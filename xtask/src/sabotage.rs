//! `cargo xtask sabotage`: shows that the simulation can fail, by taking one safeguard at a time out of a copy of the code.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::check::UNOPTIMIZED;

const SEEDS: &str = "5000";

struct Sabotage {
    name: &'static str,
    file: &'static str,
    sound: &'static str,
    broken: &'static str,
}

const ALL: [Sabotage; 9] = [
    Sabotage {
        name: "the ledger forgets which volumes share a service",
        file: "crates/handoff/src/run/succession.rs",
        sound: "record.mates = kept",
        broken: "record.mates = kept.split_off(kept.len())",
    },
    Sabotage {
        name: "a retired volume may be put into service",
        file: "crates/handoff/src/plan/roles.rs",
        sound: "is_writable && is_as_before &&",
        broken: "is_writable && is_as_before && false &&",
    },
    Sabotage {
        name: "a restored backup's tags are trusted",
        file: "crates/handoff/src/model/sets.rs",
        sound: "if volume.is_a_copy() =>",
        broken: "if volume.is_a_copy() && false =>",
    },
    Sabotage {
        name: "no guard until a volume moves",
        file: "crates/handoff/src/run/remember_hosts.rs",
        sound: "is_here && transfer.member.lacks_guards",
        broken: "false",
    },
    Sabotage {
        name: "no release proof",
        file: "crates/handoff/src/run/ladder.rs",
        sound: "let Some(failure) = &facts.failure else { return check_proof(run, instance, facts, sent, now) };",
        broken: "let Some(failure) = facts.failure.as_ref().filter(|_| false) else {
            let facts = Facts { released: release_of(run, instance).volumes.clone(), ..facts.clone() };
            return check_proof(run, instance, &facts, sent, now);
        };",
    },
    // The simulation's guests are models. The tests on vm guests hold the Bash to the same rule.
    Sabotage {
        name: "no fence check",
        file: "crates/sandbox/src/guest/model/job.rs",
        sound: "is_some_and(|(rank, _)| *rank > job.rank)",
        broken: "is_some_and(|_| false)",
    },
    Sabotage {
        name: "a detach without the instance id",
        file: "crates/handoff/src/aws/ec2.rs",
        sound: ".instance_id(instance.as_str())\n            .set_force",
        broken: ".set_force",
    },
    Sabotage {
        name: "no lease",
        file: "crates/handoff/src/run/lease.rs",
        sound: "held.into_iter().next()",
        broken: "held.into_iter().find(|_| false)",
    },
    Sabotage {
        name: "rollback skips the step that failed",
        file: "crates/handoff/src/run/state.rs",
        sound: "self.record_unfinished(Some(&failure), now);",
        broken: "if matches!(self.step, Step::Quiesce | Step::Resume) {
            for task in self.plan.ready_tasks() {
                if let Resource::Instance(id) = &task.id.subject {
                    self.handoff.host(id).journal = Default::default();
                }
            }
        }
        self.record_unfinished(Some(&failure), now);",
    },
];

pub fn run(shell: &Shell, target: &Path) -> Result<()> {
    let copy = target.join("sabotage");
    shell.remove_path(&copy)?;
    let files = cmd!(shell, "git ls-files").read()?;
    let (files, copy) = (files.lines(), shell.create_dir(copy)?);
    cmd!(shell, "cp --parents --target-directory {copy} {files...}").quiet().run()?;
    let _there = shell.push_dir(&copy);
    // Cargo keeps what it builds through a wrapper apart. It would otherwise take the broken crates for the checkout's.
    let _apart = shell.push_env("RUSTC_WORKSPACE_WRAPPER", "env");
    // Optimizing so many builds takes longer than the few hundred seeds that they run.
    let build =
        || cmd!(shell, "cargo build --quiet --workspace --bin simulate {UNOPTIMIZED...}").quiet().ignore_stderr().run();
    build()?;
    shell.copy_file(target.join("debug/simulate"), "sound")?;
    for Sabotage { name, file, sound, broken } in ALL {
        let text = shell.read_file(file)?;
        ensure!(text.matches(sound).count() == 1, "{file} no longer has the code for: {name}");
        shell.write_file(file, text.replace(sound, broken))?;
        build()?;
        shell.write_file(file, text)?;
        let told = cmd!(shell, "{target}/debug/simulate --fail-fast --seeds {SEEDS}").quiet().ignore_status().read()?;
        let caught = told.lines().find_map(|line| line.strip_prefix("seed ")?.split_once(": "));
        let (seed, failure) = caught.with_context(|| format!("{SEEDS} seeds did not catch: {name}"))?;
        let control = cmd!(shell, "{copy}/sound --first-seed {seed} --seeds 1").quiet().ignore_stdout().run();
        control.with_context(|| format!("seed {seed} fails on the sound code too"))?;
        println!("{name}: seed {seed}: {failure}");
    }
    // The next build puts the sound one back.
    Ok(shell.remove_path(target.join("debug/simulate"))?)
}
