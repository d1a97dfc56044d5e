//! Which cached paths a change of the sources invalidates in a way that the build tool would not notice.

use super::inventory::{Entries, get_parent};
use crate::adapters::git::PathChange;
use crate::util::paths::{get_extension, get_file_name};
use bstr::{BStr, BString, ByteSlice};
use std::collections::HashSet;

/// Whether the directory at `path` is Cargo's, npm's or a Python environment. Their tools record all their inputs.
fn is_self_validating(path: &BStr, artifacts: &Entries) -> bool {
    let has_child = |name: &str| artifacts.contains_key([path.as_bytes(), b"/", name.as_bytes()].concat().as_bstr());
    path.ends_with(b"node_modules") || [".rustc_info.json", "pyvenv.cfg"].into_iter().any(has_child)
}

/// Whether make would miss `change`. It compares the times of the prerequisites that a rule names now, so it misses a
/// deleted source, a changed recipe, a header that shadows another, and without `.d` files any header.
fn is_invisible_to_make(change: &PathChange, has_dependency_files: bool) -> bool {
    let path = change.path.to_str_lossy();
    let is_header = matches!(get_extension(&path), "h" | "hh" | "hpp" | "hxx" | "inc");
    let is_makefile = get_file_name(&path).to_lowercase().contains("makefile") || get_extension(&path) == "mk";
    change.new_oid.is_none() || is_makefile || is_header && (change.old_oid.is_none() || !has_dependency_files)
}

/// Removes from `artifacts` what must be built anew after `changes`. Returns whether it removed anything.
pub fn remove_stale_artifacts<'a>(artifacts: &mut Entries, changes: impl IntoIterator<Item = &'a PathChange>) -> bool {
    let mut validated = HashSet::<BString>::new();
    let mut others = Vec::new();
    for (path, entry) in artifacts.iter() {
        let is_inside = validated.contains(get_parent(path.as_bstr()));
        if entry.status.is_directory() && (is_inside || is_self_validating(path.as_bstr(), artifacts)) {
            validated.insert(path.clone());
        } else if !is_inside && !entry.status.is_directory() {
            others.push(path.clone());
        }
    }
    let has_dependency_files = others.iter().any(|path| path.ends_with(b".d"));
    if others.is_empty() || !changes.into_iter().any(|change| is_invisible_to_make(change, has_dependency_files)) {
        return false;
    }
    let is_needed_parent = |path: &BString| {
        validated.iter().any(|kept| kept.strip_prefix(&path[..]).is_some_and(|rest| rest.starts_with(b"/")))
    };
    artifacts.retain(|path, entry| {
        validated.contains(path)
            || validated.contains(get_parent(path.as_bstr()))
            || entry.status.is_directory() && is_needed_parent(path)
    });
    true
}
