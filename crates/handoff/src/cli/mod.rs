//! The `ebs-handoff` command.

mod args;
mod console;
mod doctor;
mod enroll;
mod file;
mod follow;
mod guests;
mod history;
mod jobs;
mod names;
mod restore;
mod self_test;
mod session;
mod status;
mod submit;
mod swap;

use std::ffi::OsString;

use args::{Cli, Command, Local, Remote};
use clap::error::ErrorKind;
use session::{Answer, CliError, FAILED, INTERRUPTED, Session};

use crate::aws::Aws;
use crate::model::{Outcome, Report, bad_request, request_schema};

pub use console::{Console, Terminal};

pub async fn main() -> ! {
    let console = Console::of_process();
    let code = run(std::env::args_os().collect(), &console, None).await;
    // Returning would wait for a read of standard input that Ctrl-C has abandoned.
    std::process::exit(code.into())
}

/// Returns the exit code. Without `aws`, it connects as the environment says and listens for signals.
pub async fn run(arguments: Vec<OsString>, console: &Console, aws: Option<&Aws>) -> u8 {
    let json = arguments.iter().any(|argument| argument == "--json");
    let error = match obey(arguments, console, aws).await {
        Ok(code) => return code,
        Err(error) => error,
    };
    let complain = |text: &str| console.aside(&format!("ebs-handoff: {}", text.replace('\n', " ")));
    match error {
        CliError::Aws(error) => {
            complain(&session::explain(&error));
            return FAILED;
        }
        CliError::Refused(reasons) if json => console.json(&Report::refusal(reasons)),
        CliError::Refused(reasons) => reasons.iter().for_each(|reason| complain(&reason.message)),
    }
    Outcome::Refused.exit_code()
}

async fn obey(arguments: Vec<OsString>, console: &Console, aws: Option<&Aws>) -> Answer<u8> {
    let Cli { common, command } = match Cli::read(arguments) {
        Ok(cli) => cli,
        Err(error) => return misuse(&error, console),
    };
    let command = match command {
        Command::Local(command) => return Ok(local(command, console)),
        Command::Remote(command) => *command,
    };
    let connected;
    let aws = match aws {
        Some(aws) => aws,
        None => {
            connected = session::connect(&common).await?;
            console.listen(matches!(command, Remote::SelfTest(_)));
            &connected
        }
    };
    let session = Session::new(aws, console, &common);
    // It has something to clean up first.
    if let Remote::SelfTest(options) = &command {
        return self_test::run(&session, options).await;
    }
    tokio::select! {
        code = remote(&session, command) => code,
        () = console.interrupt.notified() => {
            console.aside(&format!("\n{}", follow::farewell(&session)));
            Ok(INTERRUPTED)
        }
    }
}

fn misuse(error: &clap::Error, console: &Console) -> Answer<u8> {
    let text = error.to_string();
    // A value that cannot be read is a malformed request, however it arrives.
    if error.kind() == ErrorKind::ValueValidation {
        return Err(bad_request(text.lines().next().unwrap_or_default().trim_start_matches("error: ")).into());
    }
    if error.use_stderr() {
        console.aside(text.trim_end());
    } else {
        console.verbatim(&text);
    }
    Ok(error.exit_code() as u8)
}

fn local(command: Local, console: &Console) -> u8 {
    match command {
        Local::Schema => console.json(&request_schema()),
        Local::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::grammar(), "ebs-handoff", &mut script);
            // For Bash, clap_complete spells a hyphenated command in two ways, and so would complete no flag.
            console.verbatim(&String::from_utf8_lossy(&script).replace("ebs__subcmd__handoff", "ebs__handoff"));
        }
    }
    0
}

async fn remote(session: &Session<'_>, command: Remote) -> Answer<u8> {
    let (job, yes) = match command {
        Remote::Status { volumes } => return status::run(session, &volumes).await,
        Remote::History { volume, last } => return history::run(session, &volume, last.into()).await,
        Remote::Doctor { group } => return doctor::run(session, group.as_deref().map(str::trim)).await,
        Remote::Follow { run } => return follow::run(session, &run).await,
        Remote::Enroll(asked) => return enroll::enroll(session, &asked).await,
        Remote::Unenroll { ids, dry_run } => return enroll::unenroll(session, &ids, dry_run).await,
        Remote::SelfTest(_) => unreachable!("the self-test is run apart"),
        Remote::Move(asked) => (jobs::moving(session, &asked).await?, asked.options.going.yes),
        Remote::Detach(asked) => (jobs::detaching(session, &asked).await?, asked.options.going.yes),
        Remote::Swap(asked) => (swap::job(session, &asked).await?, asked.options.going.yes),
        Remote::Restore(asked) => (restore::job(session, &asked).await?, asked.options.going.yes),
        Remote::Recover(asked) => (jobs::recovering(session, &asked).await?, asked.going.yes),
    };
    submit::with_consent(session, &job, yes).await
}
