//! What a person types at a calm moment, through the real command line.

use std::cell::RefCell;
use std::io::{Cursor, Write};
use std::rc::Rc;

use ebs_handoff::cli::{self, Console, Terminal};
use ebs_handoff::model::Outcome;
use serde_json::Value;

use super::asks::Verb;
use super::script::Script;
use crate::judge;
use crate::world::{context, to_place};

#[derive(Clone, Default)]
struct Output(Rc<RefCell<Vec<u8>>>);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Script {
    /// Returns the exit code and the result.
    pub(super) async fn run(&mut self, line: &str, input: &str) -> (u8, Value) {
        self.note(format!("$ ebs-handoff {line} {input}"));
        let words = line.split_whitespace().chain(["--json"]);
        self.drawn
            .extend(words.clone().take(1).chain(words.clone().filter(|word| word.starts_with("--"))).map(Into::into));
        let out = Output::default();
        let console = Console::new(Cursor::new(input.to_owned()), out.clone(), std::io::sink(), Terminal::default());
        let aws = context(&self.world, "user", self.rng.u64(..), Vec::new()).aws;
        let arguments = ["ebs-handoff"].into_iter().chain(words).map(Into::into).collect();
        let code = Box::pin(cli::run(arguments, &console, Some(&aws))).await;
        self.failures.add_if(matches!(code, 1 | 2), || format!("{line} had no result"));
        (code, serde_json::from_slice(&out.0.take()).unwrap_or_default())
    }

    pub(super) async fn command(&mut self) {
        let n = self.any_app();
        if let Some(line) = self.slip(n) {
            self.run(&line, "").await;
            return;
        }
        let (verb, request) = self.request(n);
        let mut line = command_line(verb, &request);
        let first = request["moves"][0]["volume"].as_str().expect("a move names its volume");
        let name = self.world.tags(first).remove("Name").filter(|_| self.apps[n].current.contains(first));
        if let Some(name) = name.filter(|_| verb == Verb::Move && self.apps[n].host.is_some() && self.one_in(3)) {
            let (code, status) = self.run(&format!("status {name}"), "").await;
            let is_current = status["volumes"].as_array().into_iter().flatten().any(|row| row["volume"] == first);
            let has_clone = self.apps[n].given_up.iter().any(|volume| self.world.exists(volume));
            self.failures
                .add_if((code != 0 || !is_current) && !has_clone, || format!("the Name {name} does not mean {first}"));
            line = if has_clone { line } else { line.replace(first, &name) };
        }
        let input = if verb == Verb::File { request.to_string() } else { String::new() };
        self.run(&line, &input).await;
    }

    /// Now and then, a mistake that must do no harm.
    fn slip(&mut self, n: usize) -> Option<String> {
        let flag = ["--mount /dta", "--services="].get(self.rng.usize(..30))?;
        self.apps[n].host.as_ref()?;
        let (volume, to) = (self.pick(self.apps[n].current.clone())?, self.host());
        Some(format!("move {volume} --to {to} {flag}"))
    }

    pub(super) async fn recover(&mut self) {
        let Some(n) = self.apps.iter().position(|app| app.quarantined) else { return };
        let way = ["--back", "--back", "--forward", "--forward", "--accept"][self.rng.usize(..5)];
        let volume = self.pick(self.apps[n].current.clone()).expect("it has a volume");
        for app in self.apps.iter_mut().filter(|app| app.quarantined) {
            // The run that is recovered may have been asked for anything.
            (app.asked.down, app.asked.swap) = (true, true);
            app.unknown |= way == "--accept";
        }
        self.run(&format!("recover {volume} {way} --yes"), "").await;
    }

    /// The commands that only look must agree with the world.
    pub(super) async fn look(&mut self) {
        let (_, status) = self.run("status", "").await;
        for row in status["volumes"].as_array().into_iter().flatten().filter(|row| row["lease"].is_null()) {
            let holder = self.world.holder(row["volume"].as_str().expect("a row names its volume"));
            self.failures
                .add_if(row["now"] != holder.as_deref().unwrap_or("none"), || format!("status is wrong: {row}"));
        }
        let (code, _) = self.run("doctor --group g", "").await;
        let exist = |volumes: &std::collections::BTreeSet<String>| volumes.iter().any(|id| self.world.exists(id));
        let down =
            self.apps.iter().find(|app| app.host.is_none() && !app.parked && !app.unknown && exist(&app.current));
        if let Some(app) = down {
            self.failures.add_if(code == 0, || format!("doctor passes, though {} runs nowhere", app.name));
        }
        if let Some(row) = status["volumes"].as_array().into_iter().flatten().find(|row| !row["last"].is_null()) {
            for command in ["history --last 3", "follow"] {
                self.run(&format!("{command} {}", row["volume"].as_str().unwrap_or_default()), "").await;
            }
        }
    }

    /// Promise 7.
    pub(super) async fn ask_again(&mut self) {
        let serving = self.apps.iter().filter(|app| !app.quarantined);
        let Some((volume, host)) = serving.into_iter().find_map(|app| Some((app.current.first()?, app.host.as_ref()?)))
        else {
            return;
        };
        let run = self.world.machine.run(&to_place(volume, host)).await;
        let again = judge::report(&run).map(|report| report.outcome);
        self.failures.add_if(again != Some(Outcome::Unchanged), || {
            format!("7: asking again for {volume} on {host} was {again:?}")
        });
    }
}

fn command_line(verb: Verb, request: &Value) -> String {
    let text = |value: &Value| match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(","),
        value => value.as_str().map_or(value.to_string(), Into::into),
    };
    let flags = |object: &Value, except: &[&str]| -> String {
        let fields = object.as_object().into_iter().flatten().filter(|(field, _)| !except.contains(&field.as_str()));
        let flag = |(field, value): (&String, &Value)| match value {
            Value::Null | Value::Bool(false) => String::new(),
            Value::Bool(true) => format!(" --{}", field.replace('_', "-")),
            value => format!(" --{} {}", field.replace('_', "-"), text(value)),
        };
        fields.map(flag).collect()
    };
    let moves = request["moves"].as_array().expect("a request has moves");
    let (first, volume) = (&moves[0], text(&moves[0]["volume"]));
    let command = match verb {
        Verb::File => return "move --file -".to_owned(),
        Verb::Move => format!("move {volume}{}", flags(first, &["volume"])),
        Verb::Detach => format!("detach {volume}"),
        Verb::Swap => {
            format!("swap {volume}={}{}", text(&moves[1]["volume"]), flags(&moves[1], &["volume", "to", "device"]))
        }
        Verb::Restore => {
            let pair = |entry: &Value| format!("{}={}", text(&entry["volume"]), text(&entry["snapshot"]));
            format!("restore {} --to {}", moves.iter().map(pair).collect::<Vec<_>>().join(" "), text(&first["to"]))
        }
    };
    command + &flags(request, &["moves"])
}
