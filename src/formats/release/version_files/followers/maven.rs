//! The modules of a Maven build, which name their parent and each other by version.

use super::{FileBump, Followers};
use crate::formats::release::spans::get_span;
use crate::formats::release::version_files::xml::{find_child, get_child_text, get_text, parse_xml};
use crate::util::paths::{get_child_path, get_directory, join_path};
use roxmltree::Node;
use std::collections::{BTreeMap, BTreeSet};

impl Followers<'_> {
    pub(super) fn follow_maven(&mut self, bump: &FileBump) -> Result<(), String> {
        let texts = self.read_reactor(&bump.path)?;
        let mut documents = Vec::new();
        for (path, text) in &texts {
            documents.push((path, text, parse_xml(path, text)?));
        }
        let mut artifacts = BTreeSet::new();
        for (_, _, document) in &documents {
            let project = document.root_element();
            let get_inherited =
                |name| get_child_text(project, name).or_else(|| get_child_text(find_child(project, "parent")?, name));
            if get_inherited("version") == Some(&bump.old) {
                artifacts.insert((get_inherited("groupId"), get_child_text(project, "artifactId")));
            }
        }
        for (path, text, document) in &documents {
            let is_own = |node: &Node| {
                let group = get_child_text(*node, "groupId").filter(|group| !group.contains("${project."));
                let artifact = get_child_text(*node, "artifactId");
                artifacts.iter().any(|own| own.1 == artifact && (group.is_none() || own.0 == group))
            };
            let references = document.descendants().filter(|node| {
                matches!(
                    node.tag_name().name(),
                    "project" | "parent" | "dependency" | "plugin" | "path" | "artifactItem"
                )
            });
            for reference in references.filter(is_own) {
                if let Some(version) = get_child_text(reference, "version").filter(|version| *version == bump.old) {
                    self.replacements.add(path, get_span(text, version), &bump.new);
                }
            }
        }
        Ok(())
    }

    /// The text of the POM at `root_path` and of its modules at any depth, by path.
    fn read_reactor(&self, root_path: &str) -> Result<BTreeMap<String, String>, String> {
        let mut texts = BTreeMap::new();
        let mut pending = vec![root_path.to_owned()];
        while let Some(path) = pending.pop() {
            if texts.contains_key(&path) {
                continue;
            }
            let Some(text) = self.files.read(&path)? else { continue };
            let document = parse_xml(&path, &text)?;
            let modules =
                document.descendants().filter(|node| matches!(node.tag_name().name(), "module" | "subproject"));
            for module in modules.filter_map(|module| join_path(get_directory(&path), get_text(module)?)) {
                pending.push(if module.ends_with(".xml") { module } else { get_child_path(&module, "pom.xml") });
            }
            texts.insert(path, text);
        }
        Ok(texts)
    }
}
