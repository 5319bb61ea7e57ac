//! Random fstab files, read and edited by the real Bash and judged by `findmnt`. It all happens in temporary files.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use documents::bundle;
use fastrand::Rng;
use sandbox::guest::Exit;
use serde_json::Value;
use tempfile::TempDir;

use super::host::{escaped, guest_dir, script};
use super::reply::Reply;

/// Edits the file as ordered, then lists its entries.
const DRIVER: &str = r#"
    FSTAB=$1/fstab TMPDIR=$1 SCRATCH=$1/scratch OUT=$1/scratch.out ERR=$1/scratch.err
    read_orders
    edit_fstab
    read_fstab
    for index in "${!FSTAB_LINES[@]}"; do
        parse_fstab_line "${FSTAB_LINES[index]}" && emit entry "number=$((index + 1))" "text=${FSTAB_LINES[index]}" \
            "source=$E_SOURCE" "target=$E_PATH" "fstype=$E_TYPE" "options=$E_OPTIONS" "passno=$E_PASS"
    done
    finish"#;

fn edit(directory: &Path, orders: &str) -> Reply {
    let parts = ["base", "records", "files", "fstab", "fstab-edit"].map(|name| bundle(&guest_dir(), name));
    let script = script(&(parts.concat() + DRIVER), orders);
    let output = Command::new("bash").args(["-c", &script, "bash"]).arg(directory).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Reply::new(Exit { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) })
}

type Entry = (String, String, String, String, u64);

fn ours(reply: &Reply) -> Vec<Entry> {
    let entries = reply.all("entry").into_iter();
    entries
        .map(|it| (it.text("source"), it.text("target"), it.text("fstype"), it.text("options"), it.number("passno")))
        .collect()
}

fn findmnt(directory: &Path) -> Vec<Entry> {
    let columns = "SOURCE,TARGET,FSTYPE,OPTIONS,PASSNO";
    let output = Command::new("findmnt").args(["-Jlso", columns, "-F"]).arg(directory.join("fstab")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let listing: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let entry = |it: &Value| {
        let text = |key: &str| it[key].as_str().unwrap_or_default().to_owned();
        // findmnt shows a tag as it was written, and mount takes the quotes off.
        let source = text("source").replace(['"', '\''], "");
        (source, text("target"), text("fstype"), text("options"), it["passno"].as_u64().unwrap())
    };
    listing["filesystems"].as_array().into_iter().flatten().map(entry).collect()
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// `number` makes it unlike every other line.
fn entry_line(rng: &mut Rng, number: usize) -> String {
    let sources = ["UUID=0a-1b", "UUID=\"0a-1b\"", "LABEL='a\\040b'", "/dev/xvdf", "host:/a#b", "tmpfs", "/data/www"];
    let paths =
        ["/data", "/data2", "/data/sub", "/a\\040b\\011c", "/a\\134040", "/a\\b\\4", "/$(id)`id`*", "/é%41&", "/\"a'#"];
    let options =
        format!("{},x-n={number}", pick(rng, &["defaults", "noatime,nofail", "context=\"a,b\"", "x-a=b\\040c"]));
    let fields =
        [pick(rng, &sources), pick(rng, &paths), pick(rng, &["ext4", "none"]), &options, "0", pick(rng, &["0", "2"])];
    let count = rng.usize(4..=6);
    let mut line = pick(rng, &["", "", " ", "\t"]).to_owned() + fields[0];
    for field in &fields[1..count] {
        line = line + pick(rng, &[" ", "\t", "  \t "]) + field;
    }
    line + pick(rng, &["", "", " ", if count == 6 { " # why" } else { "" }]) + pick(rng, &["", "", "\r"])
}

fn any_line(rng: &mut Rng, number: usize) -> Vec<u8> {
    let others: [&[u8]; 6] =
        [b"", b" \t", b"\r", b"# caf\xe9 \xff\x01 \\", b"  #/dev/xvdf /data ext4 defaults 0 2", b"#%s\\n"];
    if rng.u8(..3) == 0 { others[rng.usize(..others.len())].to_vec() } else { entry_line(rng, number).into_bytes() }
}

#[test]
fn only_our_lines_change_and_entries_are_read_as_mount_reads_them() {
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let mut lines: Vec<_> = (0..rng.usize(..12)).map(|number| any_line(rng, number)).collect();
        lines.insert(rng.usize(..=lines.len()), b"/dev/root / ext4".to_vec());
        let ending: &[u8] = if rng.bool() || lines.last().unwrap().is_empty() { b"\n" } else { b"" };
        let file = |lines: &[Vec<u8>]| [&lines.join(&b'\n')[..], ending].concat();

        let temporary = TempDir::new().unwrap();
        let (directory, linked) = (temporary.path(), rng.bool());
        let real = directory.join(if linked { "real" } else { "fstab" });
        fs::write(&real, file(&lines)).unwrap();
        fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
        if linked {
            symlink("real", directory.join("fstab")).unwrap();
        }
        let before = edit(directory, "").succeeds();
        assert_eq!(ours(&before), findmnt(directory), "seed {seed}");

        let mut leaving = before.all("entry");
        leaving.retain(|it| it.text("target") != "/" && rng.bool());
        let added = entry_line(rng, 99);
        let mut there = format!("add text={}\n", escaped(&added));
        let mut back = format!("drop text={}\n", escaped(&added));
        let mut expected = lines.clone();
        for entry in &leaving {
            let text = entry.text("text");
            there += &format!("drop text={}\n", escaped(&text));
            back += &format!("add text={} number={}\n", escaped(&text), entry.number("number"));
            expected.retain(|line| line != text.as_bytes());
        }
        expected.push(added.into_bytes());

        for (orders, lines) in [(&there, &expected), (&there, &expected), (&back, &lines)] {
            let reply = edit(directory, orders).succeeds();
            assert_eq!(fs::read(&real).unwrap(), file(lines), "seed {seed}");
            assert_eq!(ours(&reply), findmnt(directory), "seed {seed}");
        }
        assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640, "seed {seed}");
        assert_eq!(directory.join("fstab").is_symlink(), linked, "seed {seed}");
    }
}
