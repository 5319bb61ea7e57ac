//! The self-test, with its real script.

use sandbox::serve::GuestKind;
use serde_json::json;

use crate::deployed::account::{Account, eventually};

#[test]
fn it_moves_rolls_back_and_leaves_nothing() {
    let account = Account::open(GuestKind::Vm);

    let verdict = account.handoff(&["self-test", "--launch-instances", "--json"]).exits(0).json();

    let runs = verdict["runs"].as_array().unwrap();
    assert_eq!(runs.iter().map(|run| &run["report"]["outcome"]).collect::<Vec<_>>(), ["done", "done", "rolled-back"]);
    assert!(runs[1]["report"]["warnings"].to_string().contains("comes-along"), "{verdict:#}");
    assert!(runs[2]["report"]["reasons"].to_string().contains("as the self-test asked"), "{verdict:#}");
    assert_eq!((&verdict["passed"], &verdict["left"]), (&json!(true), &json!([])));
    let volumes = || account.fleet.call("ec2", "DescribeVolumes", json!({})).unwrap()["volumeSet"].clone();
    // Root volumes go with their instances.
    eventually("every volume to be gone", || (volumes() == json!([])).then_some(()));
}
