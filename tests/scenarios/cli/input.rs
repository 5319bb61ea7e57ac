//! Names, request files, and what is said of bad input.

use insta::assert_snapshot;
use sandbox::{Calls, Fault};
use simulation::world::{GROUP, World, pass};

use super::desk::{named, pipe};

#[tokio::test(start_paused = true)]
async fn a_name_is_taken_exactly_and_a_terminated_namesake_does_not_count() {
    let world = World::new();
    let gone = world.instance().tag("Name", "web*").launch();
    world.terminate(&gone);
    pass(120).await;
    let (meant, other) =
        (world.instance().tag("Name", "web* ").launch(), world.instance().tag("Name", "web-2").launch());

    pipe(&world).run("enroll --group g web*").await.exits(0);
    assert_eq!([&meant, &other].map(|id| world.tags(id).contains_key(GROUP)), [true, false]);

    pipe(&world).run("unenroll web*").await.exits(0);
    assert!(!world.tags(&meant).contains_key(GROUP));
}

#[tokio::test(start_paused = true)]
async fn bad_input_gets_one_line_with_the_cause_and_the_fix() {
    let world = World::new();
    named(&world, world.usual());
    world.host().tag("Name", "new").launch();
    world.volume().tag("Name", "old").create();
    let mut all = String::new();
    for (line, input, code) in [
        ("move db --to new", "", 3),
        ("enroll --group g old", "", 3),
        ("detach bd", "", 3),
        ("detach vol-123", "", 3),
        ("detach db --escalate gently", "", 3),
        ("status old", "", 3),
        ("history vol-0123456789abcdef0", "", 3),
        ("follow nothing", "", 3),
        ("status --stack elsewhere", "", 1),
        ("move --file nowhere.json", "", 3),
        ("move --file -", "", 3),
        ("move --file -", "{\"moves\": [\n{\"volume\": \"db\", \"to\": \"old\"},\n]}", 3),
        ("move --file -", r#"{"moves": [{"volume": "db"}]}"#, 3),
        ("move --file -", r#"{"moves": [{"volume": "db", "to": "old", "mont": "/data"}]}"#, 3),
        ("move --file -", r#"{"unguard": []}"#, 3),
    ] {
        let ran = pipe(&world).typing(input).run(line).await.exits(code);
        assert_eq!((ran.out.as_str(), ran.err.lines().count()), ("", 1), "{}", ran.shown());
        all += &ran.shown();
    }
    for fault in [Fault::Deny, Fault::Error("ExpiredToken")] {
        world.inject(Calls::to("DescribeStacks").times(1), fault);
        all += &pipe(&world).run("doctor").await.exits(1).shown();
    }
    assert_snapshot!(all);
    assert_eq!(world.executions().len(), 0);

    let report = pipe(&world).run("move db --to new --json").await.exits(3).json();
    assert_eq!([&report["outcome"], &report["reasons"][0]["code"]], ["refused", "ambiguous-name"]);
}

#[tokio::test(start_paused = true)]
async fn a_request_file_is_read_as_people_save_it() {
    let world = World::new();
    let (volume, _, b) = named(&world, world.usual());
    let text = "\u{feff}{\"$schema\": \"request.schema.json\",\r\n\"escalate\": \"stop\", \"stop_timeout\": \"1m\",\r\n\
                \"moves\": [{\"volume\": \"db\", \"to\": \"new\", \"mount\": \"/données\"}]}\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();

    for (path, input) in [("-", &utf16[..]), (file.path().to_str().unwrap(), &[])] {
        pipe(&world).typing(input).run(&format!("move --file {path} --dry-run --escalate processes")).await;
        let sent: serde_json::Value = world.executions().last().unwrap().input.parse().unwrap();
        let moves = [serde_json::json!({"volume": volume, "to": b, "mount": "/données"})];
        assert_eq!(
            sent,
            serde_json::json!({"moves": moves, "escalate": "processes", "stop_timeout": "1m", "dry_run": true})
        );
    }
    assert_eq!(world.executions().len(), 2);

    let latin1 = b"{\"moves\": [{\"volume\": \"db\", \"to\": \"new\", \"mount\": \"/donn\xe9es\"}]}";
    assert!(pipe(&world).typing(latin1).run("move --file -").await.exits(3).err.contains("UTF-8"));
    pipe(&world).run("move --file - --mount /elsewhere").await.exits(2);
}

#[tokio::test(start_paused = true)]
async fn a_file_with_a_repeated_key_or_of_absurd_size_is_refused_in_few_words() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    let one = format!(r#"{{"volume": "{volume}", "to": "{b}"}}"#);
    for (file, words) in [
        (format!(r#"{{"moves": [{{"volume": "{volume}", "to": "{b}", "to": "none"}}]}}"#), r#""to" is given twice"#),
        (format!(r#"{{"dry_run": true, "moves": [{one}], "dry_run": false}}"#), r#""dry_run" is given twice"#),
        (format!(r#"{{"moves": {}{}}}"#, "[".repeat(200), "]".repeat(200)), "recursion limit"),
        (format!(r#"{{"moves": [{{"volume": "{}", "to": "none"}}]}}"#, "v".repeat(200_000)), "..."),
        (format!(r#"{{"moves": [{one}], "escalate": "{}"}}"#, "x".repeat(10_000_000)), "256 KiB"),
    ] {
        let ran = pipe(&world).typing(file).run("move --file -").await.exits(3);
        assert!(ran.err.len() < 700 && ran.err.contains(words), "{:.1000}", ran.err);
    }
    assert_eq!(world.executions().len(), 0);
}
