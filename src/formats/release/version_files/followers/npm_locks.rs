//! The lock files of pnpm, Yarn and Bun, which their tools write with one key on each line.

use super::Followers;
use super::npm::WorkspaceChange;
use crate::formats::release::spans::get_span;
use crate::util::paths::{get_child_path, join_path};
use crate::util::text::without_bom;

impl Followers<'_> {
    pub(super) fn follow_line_based_locks(&mut self, change: &WorkspaceChange) -> Result<(), String> {
        for name in ["pnpm-lock.yaml", "yarn.lock", "bun.lock"] {
            // Only Bun's has the members' own versions.
            if change.ranges.is_empty() && name != "bun.lock" {
                continue;
            }
            let path = get_child_path(change.root, name);
            let Some(text) = self.files.read(&path)? else { continue };
            visit_entries(&text, |keys, value| {
                let replacement = match name {
                    "yarn.lock" => rewrite_yarn_entry(change, keys, value),
                    _ => rewrite_importer_entry(change, keys, value),
                };
                if let Some((old, new)) = replacement {
                    self.replacements.add(&path, get_span(&text, old), new);
                }
            });
        }
        Ok(())
    }
}

/// Calls `visit` for each `KEY: VALUE` line, with the keys from the outermost to its own, and with no quotes.
fn visit_entries<'a>(text: &'a str, mut visit: impl FnMut(&[&'a str], &'a str)) {
    let unquote = |text: &'a str| text.trim().trim_end_matches(',').trim_matches(['"', '\'']);
    let (mut keys, mut indents) = (Vec::new(), Vec::new());
    for line in without_bom(text).lines().map(str::trim_end) {
        let Some((key, value)) = line.split_once(": ").or_else(|| Some((line.strip_suffix(':')?, ""))) else {
            continue;
        };
        let indent = line.len() - line.trim_start().len();
        let depth = indents.partition_point(|&outer| outer < indent);
        keys.truncate(depth);
        indents.truncate(depth);
        keys.push(unquote(key));
        indents.push(indent);
        visit(&keys, unquote(value));
    }
}

fn find_new_range<'a>(change: &'a WorkspaceChange, directory: &str, name: &str, old: &str) -> Option<&'a str> {
    let path = join_path(change.root, directory)?;
    let range =
        change.ranges.iter().find(|range| range.dependent.path == path && range.name == name && range.old == old);
    Some(&range?.new)
}

/// pnpm and Bun list each member under its directory.
fn rewrite_importer_entry<'a>(change: &WorkspaceChange, keys: &[&str], value: &'a str) -> Option<(&'a str, String)> {
    let new = match *keys {
        ["workspaces", directory, "version"] => &change.bumps.get(&join_path(change.root, directory)?)?.1,
        ["importers", directory, _, name, "specifier"]
        | ["importers", directory, "specifiers", name]
        | ["workspaces", directory, _, name] => find_new_range(change, directory, name, value)?,
        _ => return None,
    };
    Some((value, new.into()))
}

/// From Yarn 2, a member's key is the sorted list of the descriptors that resolve to it.
fn rewrite_yarn_entry<'a>(change: &WorkspaceChange, keys: &[&'a str], value: &'a str) -> Option<(&'a str, String)> {
    let key = *keys.first()?;
    let mut directories = key.split(", ").filter_map(|descriptor| Some(descriptor.split_once("@workspace:")?.1));
    let (directory, member) = directories.find_map(|directory| {
        let path = join_path(change.root, directory)?;
        Some((directory, change.members.iter().find(|member| member.path == path)?))
    })?;
    if let [_, _, name] = *keys {
        let range = value.trim_start_matches("npm:");
        return Some((range, find_new_range(change, directory, name, range)?.into()));
    }
    if keys.len() > 1 {
        return None;
    }
    let mut descriptors = Vec::new();
    for descriptor in key.split(", ") {
        let old = descriptor.strip_prefix(&member.name)?.strip_prefix('@')?.trim_start_matches("npm:");
        let prefix = &descriptor[..descriptor.len() - old.len()];
        let changed: Vec<_> =
            change.ranges.iter().filter(|range| range.name == member.name && range.old == old).collect();
        let requirements = change.members.iter().flat_map(|dependent| &dependent.requirements);
        let user_count =
            requirements.filter(|user| user.name == member.name && user.range.as_deref() == Some(old)).count();
        if changed.is_empty() || changed.len() < user_count {
            descriptors.push(descriptor.to_owned());
        }
        descriptors.extend(changed.iter().map(|range| format!("{prefix}{}", range.new)));
    }
    descriptors.sort();
    descriptors.dedup();
    Some((key, descriptors.join(", ")))
}
