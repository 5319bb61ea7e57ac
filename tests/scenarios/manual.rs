//! The manual says what the code does.

use ebs_handoff::model::Code;

#[test]
fn every_reason_code_is_in_the_docs_with_what_to_do() {
    let rows = include_str!("../../docs/reasons.md").lines().filter_map(|line| line.strip_prefix("| `"));
    let mut documented = Vec::new();
    for row in rows {
        let cells: Vec<&str> = row.trim_end_matches('|').split(" | ").collect();
        let [code, meaning, advice] = cells[..] else { panic!("{row} needs a code, its meaning and what to do") };
        assert!(meaning.len() > 10 && advice.len() > 5, "{row}");
        documented.push(code.trim_end_matches('`').parse::<Code>().unwrap());
    }
    documented.sort();
    assert_eq!(documented, Code::ALL);
}
