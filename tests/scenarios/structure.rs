//! The shape of the product's code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use syn::visit::{self, Visit};
use syn::{Item, UseTree, Visibility};

const TOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// A module or an item, from the crate's root.
type Name = Vec<String>;

#[derive(Default)]
struct Module {
    defines: BTreeSet<String>,
    /// What it passes on with `pub use`. A glob ends in `*`.
    passes_on: Vec<Name>,
    mentions: Vec<Name>,
}

fn flatten(tree: &UseTree) -> Vec<Name> {
    match tree {
        UseTree::Path(path) => {
            flatten(&path.tree).into_iter().map(|rest| [vec![path.ident.to_string()], rest].concat()).collect()
        }
        UseTree::Name(name) => vec![vec![name.ident.to_string()]],
        UseTree::Rename(name) => vec![vec![name.ident.to_string()]],
        UseTree::Glob(_) => vec![vec!["*".to_owned()]],
        UseTree::Group(group) => group.items.iter().flat_map(flatten).collect(),
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Use(item) if matches!(item.vis, Visibility::Inherited) => self.mentions.extend(flatten(&item.tree)),
            Item::Use(item) => self.passes_on.extend(flatten(&item.tree)),
            Item::Mod(item) if item.ident == "tests" => return,
            Item::Const(syn::ItemConst { ident, .. })
            | Item::Enum(syn::ItemEnum { ident, .. })
            | Item::Fn(syn::ItemFn { sig: syn::Signature { ident, .. }, .. })
            | Item::Struct(syn::ItemStruct { ident, .. })
            | Item::Trait(syn::ItemTrait { ident, .. })
            | Item::Type(syn::ItemType { ident, .. }) => drop(self.defines.insert(ident.to_string())),
            // A type that a macro makes is named in its call.
            Item::Macro(item) => {
                let words = item.mac.tokens.clone().into_iter().take(1);
                self.defines.extend(words.map(|word| word.to_string()));
            }
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.mentions.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

struct Crate(BTreeMap<Name, Module>);

impl Crate {
    fn read(&mut self, directory: &Path, name: &[String]) {
        for path in directory.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let stem = path.file_stem().unwrap().to_str().unwrap();
            let inner = [name, &[stem.to_owned()]].concat();
            if path.is_dir() {
                self.read(&path, &inner);
            } else if path.extension().unwrap() == "rs" && !["tests", "main"].contains(&stem) {
                let mut module = Module::default();
                module.visit_file(&syn::parse_file(&std::fs::read_to_string(&path).unwrap()).unwrap());
                self.0.insert(if ["mod", "lib"].contains(&stem) { name.to_vec() } else { inner }, module);
            }
        }
    }

    /// The file that a path leads to, through any `pub use`. `None` for what is outside the crate.
    fn resolve(&self, from: &Name, path: &[String]) -> Option<Name> {
        let mut at = from.clone();
        for (index, word) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(word)].concat();
            match word.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => at = child,
                _ if index == 0 => return None,
                _ => return Some(self.home(&at, word).unwrap_or(at)),
            }
        }
        Some(at)
    }

    fn home(&self, at: &Name, item: &String) -> Option<Name> {
        let module = &self.0[at];
        if module.defines.contains(item) {
            return Some(at.clone());
        }
        module.passes_on.iter().find_map(|path| {
            let (last, parent) = path.split_last()?;
            let parent = self.resolve(at, parent).filter(|parent| parent != at)?;
            if last == item || last == "*" { self.home(&parent, item) } else { None }
        })
    }
}

/// A circle among the imports, if there is one.
fn circle<'a>(
    imports: &'a BTreeMap<Name, BTreeSet<Name>>,
    trail: &mut Vec<&'a Name>,
    clear: &mut BTreeSet<&'a Name>,
) -> Option<String> {
    let here = *trail.last().unwrap();
    for next in &imports[here] {
        if let Some(start) = trail.iter().position(|earlier| *earlier == next) {
            return Some(trail[start..].iter().map(|name| name.join("::")).collect::<Vec<_>>().join(" -> "));
        }
        if clear.insert(next) {
            trail.push(next);
            let found = circle(imports, trail, clear);
            trail.pop();
            if found.is_some() {
                return found;
            }
        }
    }
    None
}

#[test]
fn the_modules_import_each_other_in_no_circle() {
    let mut product = Crate(BTreeMap::new());
    product.read(&Path::new(TOP).join("crates/handoff/src"), &[]);
    let mut circles = BTreeSet::new();
    // Between the top-level modules, between those inside each, and so on down to single files.
    for depth in 1..=3 {
        let cut = |name: &Name| name[..name.len().min(depth)].to_vec();
        let mut imports: BTreeMap<Name, BTreeSet<Name>> = BTreeMap::new();
        for (name, module) in &product.0 {
            let used = module.mentions.iter().filter_map(|path| product.resolve(name, path));
            imports.entry(cut(name)).or_default().extend(used.map(|used| cut(&used)).filter(|used| *used != cut(name)));
        }
        assert!(imports.values().map(BTreeSet::len).sum::<usize>() > 20);
        circles.extend(imports.keys().filter_map(|name| circle(&imports, &mut vec![name], &mut BTreeSet::new())));
    }
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn the_functions_compile_none_of_the_clis_dependencies() {
    let tree = |package| {
        let arguments = ["tree", "--offline", "--edges", "normal", "--prefix", "none", "--package", package];
        let output = Command::new(env!("CARGO")).args(arguments).current_dir(TOP).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let (cli, functions) = (tree("ebs-handoff"), tree("functions"));
    for name in ["clap ", "schemars ", "aws-sdk-cloudformation "] {
        assert!(cli.contains(name) && !functions.contains(name), "{name}");
    }
}
