//! Seeded properties of the parsers and the planners.

use std::collections::BTreeSet;
use std::process::Command;

use ebs_handoff::model::tags::Tags;
use ebs_handoff::model::typed::OrNone;
use ebs_handoff::model::*;
use ebs_handoff::plan::kin::Kin;
use ebs_handoff::plan::members::Sets;
use ebs_handoff::plan::{devices, replacements, requests};
use ebs_handoff::protocol::{fstab, read_reply, write_question};
use ebs_handoff::run::admission;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

pub fn volume_id(n: usize) -> VolumeId {
    format!("vol-{n:017x}").parse().unwrap()
}

pub fn instance_id(n: usize) -> InstanceId {
    format!("i-{n:017x}").parse().unwrap()
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "none|stop|5m|/x|vol-0{8}|i-0{8}|.{0,9}".prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 24, 4, |inner| {
        let key = "moves|volume|to|mount|services|device|escalate|recover|way|owner|request|claim|unguard";
        prop_oneof![vec(inner.clone(), 0..4).prop_map(Value::from), vec((key, inner), 0..4).prop_map(Value::from_iter)]
    })
}

pub fn instance(windows: bool) -> Instance {
    Instance {
        id: instance_id(0),
        zone: String::new(),
        power: Power::Running,
        state_reason: String::new(),
        launched: Time(0),
        kind: String::new(),
        windows,
        hibernated: false,
        root: Some(Device::reported("/dev/sda1")),
        attachments: Vec::new(),
        interfaces: 1,
        spot_request: None,
        borrowed_address: false,
        tags: Tags::default(),
    }
}

pub fn volume(n: usize, set: Option<&str>) -> Volume {
    let tags = [(tags::GROUP, Some("g")), ("ebs-handoff:set", set)]
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned())));
    Volume {
        kind: "gp3".into(),
        iops: None,
        throughput: None,
        trim: None,
        special: None,
        role: Default::default(),
        id: volume_id(n),
        zone: String::new(),
        state: VolumeState::Available,
        bytes: 0,
        created: Time(0),
        attachment: None,
        multi_attach: false,
        manager: None,
        source: None,
        key: None,
        tags: Tags(tags.collect()),
    }
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_input_is_refused_or_survives_the_ledger(input in any_json()) {
        match Job::parse(&input) {
            Ok(job) => prop_assert_eq!(&serde_json::from_value::<Job>(json!(job)).unwrap(), &job),
            Err(reason) => prop_assert_eq!(reason.code, Code::BadRequest),
        }
    }

    #[test]
    fn start_times_keep_their_order_and_never_exceed_the_rate(arrivals in vec((0..4000u64, 1..4u32), 1..60)) {
        let (mut gate, mut now, mut turns) = (Gate::default(), Time(1_000_000), Vec::new());
        for (gap, weight) in arrivals {
            now.0 += gap;
            let turn;
            (turn, gate) = admission::take_slot(&gate, weight, now).unwrap();
            prop_assert!(turn.at >= now);
            turns.push((turn.at, weight));
        }
        for (first, (from, _)) in turns.iter().enumerate() {
            for (last, (to, _)) in turns.iter().enumerate().skip(first) {
                let between: u32 = turns[first..last].iter().map(|(_, weight)| weight).sum();
                prop_assert!(to >= from && u64::from(between) <= 4 + (to.0 - from.0) / 1250);
            }
        }
    }

    #[test]
    fn early_snapshots_come_to_an_end(times in vec(1..40_000u64, 9)) {
        let times: Vec<_> = times.into_iter().map(seconds).collect();
        prop_assert!((1..=8).any(|rounds| !replacements::is_shrinking(&times[..rounds])));
    }

    #[test]
    fn a_rate_is_read_as_typed_and_only_within_its_range(rate in 0..400u16, pad in " {0,2}", unit in "| ?MiB/s| ?mib/s") {
        let expected = (100..=300).contains(&rate).then_some(Rate(rate));
        prop_assert_eq!(format!("{pad}{rate}{unit}{pad}").parse().ok(), expected);
        for value in [json!(rate), json!(f64::from(rate)), json!(format!("{rate}{unit}"))] {
            prop_assert_eq!(serde_json::from_value(value).ok(), expected);
        }
    }

    #[test]
    fn a_request_means_the_same_however_it_is_spelt(
        pad in "[ \t\r\n]{0,2}", upper in any::<bool>(), slashes in "/{1,3}", separator in "[ ,]{1,3}", prefix in "/dev/|dev/|",
    ) {
        let typed = |text: &str| format!("{pad}{}{pad}", if upper { text.to_uppercase() } else { text.to_owned() });
        let clean = json!({"moves": [{"volume": "vol-0abcdef1", "to": "none", "mount": "/a/b", "services": ["x.service", "y.service"],
            "device": "/dev/sdf", "format": "xfs"}], "escalate": "stop", "force_after": "5m"});
        let messy = json!({"moves": [{"volume": typed("vol-0abcdef1"), "to": typed("none"), "mount": format!("{pad}{slashes}a{slashes}b{slashes}{pad}"),
            "services": format!("{pad}x{separator}y.service{separator}x{pad}"), "device": typed(&format!("{prefix}sdf")), "format": typed("xfs")}],
            "escalate": typed("stop"), "force_after": typed("5m")});
        prop_assert_eq!(Job::parse(&messy).unwrap(), Job::parse(&clean).unwrap());
    }

    #[test]
    fn any_text_crosses_the_protocol_whole(text in "(?s).{1,40}") {
        let path = MountPoint::reported(&text);
        let asked = write_question(&Question { paths: [path.clone()].into(), ..Question::default() });
        prop_assert_eq!(asked.lines().count(), 1);
        let facts = read_reply(&format!("host boot=1\n{asked}end\n")).unwrap();
        prop_assert!(facts.paths.contains_key(&path));
    }

    #[test]
    fn a_reply_that_is_cut_anywhere_is_no_answer(noise in "[^\n]{0,30}", cut in 0..58usize) {
        let reply = "host boot=1 now=5\nreleased volume=vol-00000000\nunknown a=b\nend ms=3";
        let heard = |text: &str| read_reply(&format!("#{noise}\n{text}"));
        prop_assert_eq!(heard(reply).unwrap().released.len(), 1);
        prop_assert!(heard(&reply[..cut]).is_none());
    }

    #[test]
    fn findmnt_reads_our_fstab_line_as_we_meant_it(names in vec(r#"[a-z0-9 \\#"'$(),%é\t]{0,10}[a-z]"#, 1..4)) {
        let path = MountPoint::reported(&format!("/{}", names.join("/")));
        let content = Content::Filesystem(Filesystem { uuid: "0a-1b".into(), kind: "xfs".into(), volumes: Vec::new() });
        let mount = Mount { path: path.clone(), content, options: Options(r#"noatime,context="a,b c",nofail"#.into()), pass: 2, idle: false };
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, fstab::text(&fstab::line(&mount, None))).unwrap();
        let listing = Command::new("findmnt").args(["-Jso", "SOURCE,TARGET,FSTYPE,OPTIONS,PASSNO", "-F"]).arg(file.path()).output().unwrap();
        prop_assert_eq!(serde_json::from_slice::<Value>(&listing.stdout).unwrap(), json!({"filesystems": [{"source": "UUID=0a-1b", "target": path,
            "fstype": "xfs", "options": r#"noatime,context="a,b c",nofail"#, "passno": 2}]}));
    }

    #[test]
    fn a_chosen_device_is_legal_free_and_the_preferred_one_if_that_is(
        taken in vec("(/dev/)?(sd|xvd)b?[a-z]", 0..40), preferred in "/dev/(sd|xvd)[f-z]", windows in any::<bool>(),
    ) {
        let taken: Vec<Device> = taken.iter().map(|name| Device::reported(name)).collect();
        let preferred = Device::reported(&preferred);
        let chosen = devices::choose(&instance(windows), std::slice::from_ref(&preferred), &taken).unwrap();
        prop_assert!(chosen.as_str().parse::<Device>().is_ok() && chosen.as_str().starts_with("/dev/") != windows);
        prop_assert!(!taken.iter().any(|other| other.same_slot(&chosen)));
        prop_assert_eq!(chosen.same_slot(&preferred), !taken.iter().any(|other| other.same_slot(&preferred)));
    }

    #[test]
    fn sets_divide_the_volumes_and_never_mix_a_current_one_with_a_retired_one_or_a_backup(
        drawn in vec((proptest::option::of("[ab]"), 0..3u8, vec(0..8usize, 0..3)), 8),
    ) {
        let (mut volumes, mut records) = (Volumes::new(), Records::default());
        for (n, (set, role, mates)) in drawn.iter().enumerate() {
            volumes.insert(volume_id(n), Volume { source: (*role == 2).then(|| "snap-1".into()), ..volume(n, set.as_deref()) });
            let mates = mates.iter().filter(|_| *role != 2).map(|mate| volume_id(*mate)).collect();
            let value = VolumeRecord { trusted: *role != 2, generation: (*role == 1).then(|| "old".into()), mates, ..VolumeRecord::default() };
            records.volumes.insert(volume_id(n), Stored { value, revision: 1 });
        }
        note_roles(&mut volumes, &records);
        let sets = sets_of(&volumes, &records, &[]);
        prop_assert_eq!(sets.iter().map(Vec::len).sum::<usize>(), 8);
        prop_assert_eq!(sets.iter().flatten().map(|volume| &volume.id).collect::<BTreeSet<_>>().len(), 8);
        for set in sets {
            prop_assert!(set.iter().all(|volume| std::mem::discriminant(&volume.role) == std::mem::discriminant(&set[0].role)));
        }
    }

    #[test]
    fn a_request_is_refused_or_takes_each_set_whole_to_one_place(sets in vec(proptest::option::of(" ?[aAb] ?"), 6), asked in vec((0..6usize, 0..3usize), 1..5)) {
        let volumes = sets.iter().enumerate().map(|(n, set)| (volume_id(n), volume(n, set.as_deref()))).collect();
        let moves = asked.iter().map(|&(n, to)| MoveRequest::new(volume_id(n), (to > 0).then(|| instance_id(to)))).collect();
        let mut found = Findings::default();
        let kin = Kin::new(volumes, Records::default(), Time(0));
        let moves = requests::moves(&Request { moves, ..Request::default() }, &kin.volumes, &Sets::new(&kin, &[]), &mut found);
        let set = |n: usize| sets[n].as_ref().map_or(n.to_string(), |set| set.trim().to_lowercase());
        let contradictory = asked.iter().any(|a| asked.iter().any(|b| set(a.0) == set(b.0) && a.1 != b.1));
        prop_assert_eq!(!found.refusals.is_empty(), contradictory);
        if !contradictory {
            let expected: BTreeSet<_> = asked.iter().flat_map(|&(n, to)| (0..6).filter(move |&m| set(m) == set(n)).map(move |m| (volume_id(m), (to > 0).then(|| instance_id(to))))).collect();
            prop_assert_eq!(moves.len(), expected.len());
            prop_assert_eq!(moves.into_iter().map(|entry| (entry.volume, entry.to.0)).collect::<BTreeSet<_>>(), expected);
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 20, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_report_fits_a_cause_and_still_places_every_volume(count in 1..200usize, length in 1..3000usize, letter in "[a\"é😀]") {
        let text = letter.repeat(length);
        let place = OrNone(Some(instance_id(0)));
        let volume = |n| VolumeReport {
            replaced_by: None, replaces: None, deleted: false,
            volume: volume_id(n), from: place.clone(), to: place.clone(), now: place.clone(), device: Some(Device::reported("/dev/xvdba")),
            mount: Some(MountPoint::reported(&text)), services: vec![Unit::reported(&"u".repeat(255)); 32], release: Some(ReleaseKind::Unclean),
        };
        let reasons = vec![Code::Held.because(text.clone()); count];
        let steps = vec![Action { at_ms: Some(1), failed: true, ..Step::Attach.action(ActionKind::Attach, &text, text.clone()) }; count];
        let report = Report { volumes: (0..32).map(volume).collect(), steps, warnings: reasons.clone(), ..Report::new(Outcome::Stuck, reasons) }.fitted();
        prop_assert!(serde_json::to_string(&report).unwrap().encode_utf16().count() <= 32_768);
        prop_assert_eq!((report.volumes.len(), report.reasons[0].code), (32, Code::Held));
    }
}
