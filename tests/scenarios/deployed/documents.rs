//! The SSM documents, as generated.

use ebs_handoff::protocol::MAX_BYTES;
use sandbox::serve::Paths;

/// SSM's "64 KB", read the stricter way. It covers a document and its parameter together.
const LIMIT: usize = 64_000;

#[test]
fn each_leaves_room_for_the_longest_orders() {
    for name in ["inspect", "release", "acquire"] {
        let file = Paths::find().unwrap().root.join(format!("infra/documents/{name}.yaml"));
        let content: serde_json::Value = serde_yaml_ng::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
        let (document, orders) = (content.to_string().len(), base64::encoded_len(MAX_BYTES, true).unwrap());
        assert!(document + orders <= LIMIT, "{name} takes {document} bytes, and orders up to {orders}");
    }
}
