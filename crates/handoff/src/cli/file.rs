//! Reads a request from a file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde_json::Value;

use super::names;
use super::session::{Answer, CliError, Session};
use crate::model::{Code, Job, MAX_MOVES, Reason, Request, bad_request, read_json};

/// As much as Step Functions takes for an execution's input.
const MAX_BYTES: u64 = 256 * 1024;

pub async fn request(session: &Session<'_>, path: &Path) -> Answer<Request> {
    let (source, bytes) = match path.to_str() {
        Some("-") => ("standard input".to_owned(), session.console.read_up_to(MAX_BYTES + 1).await),
        _ => (path.display().to_string(), read(path)),
    };
    let bytes =
        bytes.map_err(|error| Code::BadRequest.because(format!("{source} cannot be read: {error}. Check --file.")))?;
    let in_source = |reason: Reason| {
        let advice = if reason.code == Code::BadRequest { " Correct it; see ebs-handoff schema." } else { "" };
        reason.code.because(format!("{source}: {}{advice}", reason.message))
    };
    parse(session, &bytes).await.map_err(|error| match error {
        CliError::Refused(reasons) => CliError::Refused(reasons.into_iter().map(in_source).collect()),
        error => error,
    })
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

async fn parse(session: &Session<'_>, bytes: &[u8]) -> Answer<Request> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(bad_request("it is larger than 256 KiB").into());
    }
    // This goes by a byte order mark, so it also reads the UTF-16 that Windows PowerShell writes.
    let (text, _, garbled) = encoding_rs::UTF_8.decode(bytes);
    if garbled {
        return Err(bad_request("it is not saved as UTF-8").into());
    }
    let mut input = read_json(&text)?;
    // Editors find the schema by this key.
    if let Some(fields) = input.as_object_mut() {
        fields.remove("$schema");
    }
    // Too many moves are refused below, without looking up their names.
    let moves = input.get_mut("moves").and_then(Value::as_array_mut).filter(|moves| moves.len() <= MAX_MOVES);
    for entry in moves.into_iter().flatten() {
        if let Some(Value::String(text)) = entry.get_mut("volume") {
            *text = names::volume(session, text).await?.to_string();
        }
        for field in ["to", "from"] {
            if let Some(Value::String(text)) = entry.get_mut(field) {
                *text = names::place(session.aws, text).await?.to_string();
            }
        }
    }
    match Job::parse(&input)? {
        Job::Handoff(request) => Ok(request),
        _ => Err(bad_request("it must be a JSON object with a list of moves").into()),
    }
}
