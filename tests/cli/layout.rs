//! The rules for how the product's sources may depend on each other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};

use crate::common::{read, write};

/// The segments of a path. That of a module starts with `crate`.
type Name = Vec<String>;

fn join(module: &[String], last: impl ToString) -> Name {
    [module, &[last.to_string()]].concat()
}

/// One path that a file writes, in a `use` or anywhere else.
struct Mention {
    file: PathBuf,
    module: Name,
    path: Name,
}

#[derive(Default)]
struct Crate {
    /// A module has several files if it has one for each operating system.
    modules: BTreeMap<Name, BTreeSet<PathBuf>>,
    items: BTreeSet<Name>,
    /// What each `use` brings in, and the path that it gives for it.
    aliases: BTreeMap<Name, Name>,
    globs: BTreeMap<Name, Vec<Name>>,
    mentions: Vec<Mention>,
}

/// Reads one module into a [`Crate`].
struct Reader<'a> {
    found: &'a mut Crate,
    file: &'a Path,
    module: Name,
}

impl Reader<'_> {
    fn items(&mut self, items: &[syn::Item]) {
        self.found.modules.entry(self.module.clone()).or_default().insert(self.file.into());
        for item in items {
            use syn::Item::*;
            let name = match item {
                Const(item) => Some(&item.ident),
                Enum(item) => Some(&item.ident),
                Fn(item) => Some(&item.sig.ident),
                Static(item) => Some(&item.ident),
                Struct(item) => Some(&item.ident),
                Trait(item) => Some(&item.ident),
                Type(item) => Some(&item.ident),
                _ => None,
            };
            self.found.items.extend(name.map(|name| join(&self.module, name)));
            self.visit_item(item);
        }
    }

    fn mention(&mut self, path: Name) {
        self.found.mentions.push(Mention { file: self.file.into(), module: self.module.clone(), path });
    }

    fn import(&mut self, prefix: Name, tree: &syn::UseTree) {
        let (name, rename) = match tree {
            syn::UseTree::Path(path) => return self.import(join(&prefix, &path.ident), &path.tree),
            syn::UseTree::Group(group) => return group.items.iter().for_each(|tree| self.import(prefix.clone(), tree)),
            syn::UseTree::Glob(_) => {
                self.mention(prefix.clone());
                return self.found.globs.entry(self.module.clone()).or_default().push(prefix);
            }
            syn::UseTree::Name(name) => (&name.ident, None),
            syn::UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        let path = if name == "self" { prefix } else { join(&prefix, name) };
        self.found.aliases.insert(join(&self.module, rename.as_ref().or(path.last()).unwrap()), path.clone());
        self.mention(path);
    }

    fn files_of(&self, module: &syn::ItemMod) -> Vec<PathBuf> {
        let folder = self.file.parent().unwrap();
        let attributes = module.attrs.iter().filter_map(|attribute| Some(&attribute.meta.require_list().ok()?.tokens));
        let named = attributes
            .filter_map(|text| Some(folder.join(text.to_string().split("path = ").nth(1)?.trim_matches('"'))));
        let owns_folder = ["lib.rs", "main.rs", "mod.rs"].iter().any(|name| self.file.ends_with(name));
        let stem =
            if owns_folder { folder.into() } else { self.file.with_extension("") }.join(module.ident.to_string());
        let files: Vec<_> =
            named.chain([stem.with_extension("rs"), stem.join("mod.rs")]).filter(|file| file.exists()).collect();
        assert!(!files.is_empty(), "no file was found for {}", stem.display());
        files
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(Name::new(), &item.tree);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        let module = join(&self.module, &item.ident);
        match &item.content {
            Some((_, items)) => Reader { found: self.found, file: self.file, module }.items(items),
            None => self.files_of(item).iter().for_each(|file| self.found.read_file(file, module.clone())),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mention(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// Looks into the macros whose arguments are expressions, such as `format!`.
    fn visit_macro(&mut self, call: &syn::Macro) {
        let arguments = call.parse_body_with(Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated);
        arguments.iter().flatten().for_each(|argument| self.visit_expr(argument));
    }
}

enum Target {
    Module(Name),
    /// An item, by the module that defines it.
    ItemOf(Name),
}

impl Crate {
    fn read(root: &Path) -> Self {
        let mut found = Self::default();
        found.read_file(root, vec!["crate".into()]);
        found
    }

    fn read_file(&mut self, file: &Path, module: Name) {
        Reader { found: self, file, module }.items(&syn::parse_file(&read(file)).unwrap().items);
    }

    /// `None` for what is not of this crate. `depth` ends the search among imports that lead back to themselves.
    fn resolve(&self, module: &[String], path: &[String], depth: u8) -> Option<Target> {
        let (first, rest) = path.split_first()?;
        let start = self.look_up(module, first, rest.is_empty(), depth)?;
        rest.iter().enumerate().try_fold(start, |target, (index, name)| match target {
            Target::Module(module) if self.aliases.contains_key(&join(&module, name)) => {
                self.look_up(&module, name, index + 1 == rest.len(), depth)
            }
            // What a module has and we did not find was defined there by a macro.
            Target::Module(module) => {
                self.look_up(&module, name, index + 1 == rest.len(), depth).or(Some(Target::ItemOf(module)))
            }
            item => Some(item),
        })
    }

    fn look_up(&self, module: &[String], name: &str, is_last: bool, depth: u8) -> Option<Target> {
        let (whole, depth) = (join(module, name), depth.checked_sub(1)?);
        let is_named_otherwise = self.items.contains(&whole) || self.aliases.contains_key(&whole);
        match name {
            "crate" => Some(Target::Module(module[..1].into())),
            "self" => Some(Target::Module(module.into())),
            "super" => Some(Target::Module(module[..module.len() - 1].into())),
            // A function can have the name of a module, and only the end of a path can be a function.
            _ if self.modules.contains_key(&whole) && !(is_last && is_named_otherwise) => Some(Target::Module(whole)),
            _ if self.items.contains(&whole) => Some(Target::ItemOf(module.into())),
            _ if self.aliases.contains_key(&whole) => self.resolve(module, &self.aliases[&whole], depth),
            _ => self.globs.get(module)?.iter().find_map(|glob| match self.resolve(module, glob, depth.min(3))? {
                Target::Module(source) => self.look_up(&source, name, is_last, depth),
                Target::ItemOf(_) => None,
            }),
        }
    }

    /// Each pair of files of which both name an item that the other defines.
    fn circles(&self, base: &Path) -> Vec<String> {
        let mut imports = BTreeSet::new();
        for Mention { file, module, path } in &self.mentions {
            if let Some(Target::ItemOf(owner)) = self.resolve(module, path, 8) {
                // A module can have a file for each system, and those are never built together.
                imports
                    .extend(self.modules[&owner].iter().filter(|_| owner != *module).map(|defining| (file, defining)));
            }
        }
        let short = |file: &Path| file.strip_prefix(base).unwrap().display().to_string();
        let mutual = imports.iter().filter(|(a, b)| a < b && imports.contains(&(b, a)));
        mutual.map(|(a, b)| format!("{} <-> {}", short(a), short(b))).collect()
    }
}

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn manifest(folder: &str) -> toml::Table {
    read(workspace().join(folder).join("Cargo.toml")).parse().unwrap()
}

fn library(folder: &str) -> Crate {
    Crate::read(&workspace().join(folder).join("src/lib.rs"))
}

#[test]
fn no_two_files_import_each_other() {
    let manifest = manifest("");
    let members = manifest["workspace"]["members"].as_array().unwrap().iter();
    let crates = members.map(|member| member.as_str().unwrap()).filter(|name| *name != "tests/fuzz").map(library);
    let crates = crates.chain([Crate::read(&workspace().join("cli/main.rs"))]);
    let circles: Vec<_> = crates.flat_map(|found| found.circles(workspace())).collect();
    assert!(circles.is_empty(), "these files import each other:\n{}", circles.join("\n"));
}

#[test]
fn a_circle_is_found_however_it_is_spelt() {
    let (a_and_b, b_and_parent): (&[&str], &[&str]) = (&["a.rs <-> b.rs"], &["b.rs <-> lib.rs"]);
    for (parent, b, circles) in [
        ("pub use a::A; pub use b::B;", "", &[][..]),
        ("pub use a::A;", "use crate::A;", a_and_b),
        ("pub use a::*;", "use super::{A as Other};", a_and_b),
        ("pub use a::a;", "fn f() { crate::a() }", a_and_b),
        ("", "use crate::a::{self}; fn f() { println!(\"{}\", a::A::new()) }", a_and_b),
        ("", "use crate::a::*; fn f(_: A) {}", a_and_b),
        ("struct Parent;", "use super::Parent;", &[]),
        ("struct Parent(b::B);", "use super::Parent;", b_and_parent),
        ("struct Parent; pub use b::B;", "use super::Parent;", b_and_parent),
    ] {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path().join("lib.rs"), format!("mod a; mod b; {parent}"));
        write(folder.path().join("a.rs"), "pub struct A(crate::b::B); pub fn a() {}");
        write(folder.path().join("b.rs"), format!("pub struct B; {b}"));
        assert_eq!(Crate::read(&folder.path().join("lib.rs")).circles(folder.path()), circles, "{parent} {b}");
    }
}

#[test]
fn core_and_rules_depend_on_no_other_crate_of_ours_and_do_no_io() {
    for folder in ["core", "rules"] {
        let manifest = manifest(folder);
        let targets = manifest.get("target").into_iter().flat_map(|targets| targets.as_table().unwrap().values());
        let tables = targets.filter_map(|target| target.get("dependencies")).chain([&manifest["dependencies"]]);
        for name in tables.flat_map(|table| table.as_table().unwrap().keys()) {
            assert!(!name.starts_with("ctxswitch") || name == "ctxswitch-core", "{folder} depends on {name}");
        }
        let is_io = |path: &[String]| matches!(path, [std, module, ..] if std == "std" && ["fs", "process", "net", "env", "thread"].contains(&&**module));
        let mentions = library(folder).mentions.into_iter().filter(|mention| is_io(&mention.path));
        let uses: Vec<_> =
            mentions.map(|found| format!("{}: {}", found.file.display(), found.path.join("::"))).collect();
        assert!(uses.is_empty(), "{folder} does I/O:\n{}", uses.join("\n"));
    }
}

#[test]
fn core_hides_nothing_from_its_docs() {
    for file in library("core").modules.into_values().flatten() {
        assert!(!read(&file).contains("doc(hidden)"), "{}", file.display());
    }
}

#[test]
fn core_rules_hooks_and_supervisor_never_name_herdr() {
    for folder in ["core", "rules", "hooks", "supervisor"] {
        let sources = library(folder).modules.into_values().flatten();
        for file in sources.chain([workspace().join(folder).join("Cargo.toml")]) {
            assert!(!read(&file).to_lowercase().contains("herdr"), "{} names Herdr", file.display());
        }
    }
}
