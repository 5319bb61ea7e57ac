//! Requests sent straight to the state machine, on model guests.

use sandbox::serve::GuestKind;
use serde_json::json;

use super::account::{Account, Pair, app, changes};

#[test]
fn a_bad_request_is_refused_by_name_with_nothing_touched() {
    let account = Account::open(GuestKind::Model);
    let pair = account.pair(app());
    account.enroll(&pair);
    let Pair { volume, target, .. } = &pair;
    let stranger = account.fleet.instance().launch();
    let (no_volume, no_instance) = ("vol-0123456789abcdef0", "i-0123456789abcdef0");
    let before = changes(&account.fleet).len();

    for (request, named) in [
        (json!({}), "moves"),
        (json!(["a", "list"]), "JSON object"),
        (json!({"moves": [{"volume": volume}]}), "`to`"),
        (json!({"moves": [{"volume": volume, "to": target, "mountpoint": "/data"}]}), "mountpoint"),
        (json!({"moves": [{"volume": "{% $states %}", "to": target}]}), "{% $states %}"),
        (json!({"moves": [{"volume": no_volume, "to": target}]}), no_volume),
        (json!({"moves": [{"volume": volume, "to": no_instance}]}), no_instance),
        (json!({"moves": [{"volume": volume, "to": stranger}]}), &stranger),
    ] {
        let execution = account.execute(&request);
        assert_eq!(execution.error.as_deref(), Some("Refused"), "{request}: {execution:#?}");
        assert_eq!(execution.report["outcome"], "refused");
        assert!(execution.report["reasons"].to_string().contains(named), "{request}: {execution:#?}");
    }
    assert_eq!(changes(&account.fleet).len(), before);
}
