//! Draws the state machine into `docs/architecture.md`, in Mermaid.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
// Unlike serde_json's, its maps keep the state machine's order.
use serde_yaml_ng::Value;

const PAGE: &str = "docs/architecture.md";
const OPENING: &str = "<!-- diagram -->\n";
const CLOSING: &str = "<!-- end of diagram -->";

pub fn write(root: &Path) -> Result<()> {
    Ok(fs::write(root.join(PAGE), page(root)?)?)
}

fn page(root: &Path) -> Result<String> {
    let page = fs::read_to_string(root.join(PAGE))?;
    let parts = page.split_once(OPENING).zip(page.split_once(CLOSING));
    let ((before, _), (_, after)) = parts.with_context(|| format!("{PAGE} has no place marked for the diagram"))?;
    let definition = serde_yaml_ng::from_str(&fs::read_to_string(root.join("statemachine/handoff.asl.json"))?)?;
    Ok(format!("{before}{OPENING}```mermaid\nflowchart TD\n{}```\n{CLOSING}{after}", draw(&definition)))
}

/// A dotted arrow is a Catch.
fn draw(definition: &Value) -> String {
    let id = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "");
    let (mut nodes, mut arrows) = (String::new(), String::new());
    for (name, state) in definition["States"].as_mapping().into_iter().flatten() {
        let name = name.as_str().unwrap_or_default();
        let (open, close) = match state["Type"].as_str() {
            Some("Choice") => ("{", "}"),
            Some("Task") => ("[", "]"),
            _ => ("([", "])"),
        };
        nodes += &format!("    {}{open}\"{name}\"{close}\n", id(name));
        let nexts = |list: &str| state[list].as_sequence().into_iter().flatten().map(|rule| &rule["Next"]);
        let plain = nexts("Choices").chain([&state["Default"], &state["Next"]]).map(|next| ("-->", next));
        for (arrow, next) in plain.chain(nexts("Catch").map(|next| ("-.->", next))) {
            if let Some(next) = next.as_str() {
                arrows += &format!("    {} {arrow} {}\n", id(name), id(next));
            }
        }
    }
    nodes + &arrows
}

#[test]
fn the_diagram_is_fresh() {
    let root = crate::repository();
    let fresh = fs::read_to_string(root.join(PAGE)).unwrap() == page(&root).unwrap();
    assert!(fresh, "The diagram is stale. Run `cargo xtask generate`.");
}
