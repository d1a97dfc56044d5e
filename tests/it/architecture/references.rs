//! Finds every path that a crate's source refers to, resolved to where it is defined.

use regex_lite::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, Macro, UseTree};

/// The segments of a path, such as `["crate", "rules", "item"]`.
pub type Segments = Vec<String>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    /// The module of the file that contains the reference.
    pub source: Segments,
    /// Starts with `crate` for a path in this crate.
    pub target: Segments,
    /// The module of the file that defines the target. Empty for another crate's.
    pub target_file: Segments,
}

#[derive(Default)]
struct Collector {
    file: Segments,
    module: Segments,
    modules: BTreeSet<Segments>,
    test_modules: Vec<Segments>,
    /// For each module and name that a `use` binds in it, the path as written.
    imports: BTreeMap<(Segments, String), Segments>,
    /// The file, the module and the path as written.
    paths: Vec<(Segments, Segments, Segments)>,
}

/// Each source is a path below `src` with its text. `#[cfg(test)]` modules are left out.
pub fn list_references(sources: &[(String, String)]) -> BTreeSet<Reference> {
    let mut collector = Collector::default();
    let mut files = BTreeSet::new();
    for (path, text) in sources {
        let path = path.trim_end_matches(".rs").trim_end_matches("/mod");
        collector.file = format!("crate/{path}").split('/').map(String::from).collect();
        collector.module = collector.file.clone();
        files.insert(collector.file.clone());
        collector.visit_file(&syn::parse_file(text).unwrap_or_else(|error| panic!("{path}: {error}")));
    }
    let mut references = BTreeSet::new();
    for (file, module, path) in &collector.paths {
        if collector.test_modules.iter().any(|test_module| file.starts_with(test_module)) {
            continue;
        }
        let target = collector.resolve_path(module, path, 0);
        let target_file = files.iter().rfind(|file| target.starts_with(file)).cloned().unwrap_or_default();
        references.insert(Reference { source: file.clone(), target, target_file });
    }
    references
}

impl Collector {
    /// Follows `self`, `super`, child modules, imports and re-exports.
    fn resolve_path(&self, module: &[String], path: &[String], depth: usize) -> Segments {
        // `use a::a;` binds the name that its own path starts with.
        const MAX_DEPTH: usize = 8;
        let mut resolved = module.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let child = [resolved.as_slice(), std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "self" => {}
                "super" => drop(resolved.pop()),
                _ if self.modules.contains(&child) => resolved = child,
                _ if depth < MAX_DEPTH
                    && let Some(import) = self.imports.get(&(resolved.clone(), segment.clone())) =>
                {
                    resolved = self.resolve_path(&resolved, import, depth + 1);
                }
                _ if index == 0 => resolved = vec![segment.clone()],
                _ => resolved = child,
            }
        }
        resolved
    }

    fn add_path(&mut self, path: Segments) {
        self.paths.push((self.file.clone(), self.module.clone(), path));
    }

    fn add_use_tree(&mut self, mut path: Segments, tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Path(tree) => {
                path.push(tree.ident.to_string());
                return self.add_use_tree(path, &tree.tree);
            }
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_use_tree(path.clone(), tree)),
            UseTree::Glob(_) => return self.add_path(path),
            UseTree::Name(tree) => (&tree.ident, None),
            UseTree::Rename(tree) => (&tree.ident, Some(tree.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        if let Some(bound_name) = alias.or_else(|| path.last().cloned()) {
            self.imports.insert((self.module.clone(), bound_name), path.clone());
        }
        self.add_path(path);
    }
}

impl Visit<'_> for Collector {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use_tree(Vec::new(), &item.tree);
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        self.module.push(item.ident.to_string());
        self.modules.insert(self.module.clone());
        let mut lists = item.attrs.iter().filter_map(|attribute| attribute.meta.require_list().ok());
        if lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test") {
            self.test_modules.push(self.module.clone());
        } else {
            visit::visit_item_mod(self, item);
        }
        self.module.pop();
    }

    /// `pub(super)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        // One segment is a local name, or an import that is already listed.
        if path.segments.len() > 1 {
            self.add_path(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    /// A macro's arguments have no syntax tree, so their tokens are searched.
    fn visit_macro(&mut self, invocation: &Macro) {
        static STRING_OR_PATH: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"'\\?"'|"(?:[^"\\]|\\(?s:.))*"|(\w+(?:\s*::\s*\w+)+)"#).unwrap());
        self.add_path(invocation.path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        for captures in STRING_OR_PATH.captures_iter(&invocation.tokens.to_string()) {
            if let Some(path) = captures.get(1) {
                self.add_path(path.as_str().split("::").map(|segment| segment.trim().to_owned()).collect());
            }
        }
    }
}
