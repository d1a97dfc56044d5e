//! Why work that passes the gate needs a person's approval.

use crate::config::{Approval, Config};
use crate::formats::analysis::credentials::is_credential_file;
use crate::formats::analysis::test_files::is_test_file;
use crate::model::globs::Globs;
use crate::model::{ChangeKind, Evidence, FileChange, Inspection, Level, Packet, Role, find_review_request};
use crate::util::text::format_list;

const MAX_ADDED_FILES: usize = 500;

const DEPENDENCY_DIRECTORIES: &[&str] = &[
    "node_modules",
    "bower_components",
    "jspm_packages",
    ".pnpm-store",
    ".yarn/cache",
    ".venv",
    "venv",
    ".tox",
    "site-packages",
    "__pypackages__",
    "vendor/bundle",
    "Pods",
    "Carthage/Checkouts",
];

/// Files that a package manager writes in `vendor`. Below the root, the name alone may be the project's own module.
const VENDOR_INDEX_FILES: &[&str] = &["modules.txt", "autoload.php", ".cargo-checksum.json"];

/// The reasons, in a fixed order. `files` are those of `inspection`, without the item's own.
pub fn list_approval_reasons(
    packet: &Packet,
    evidence: &Evidence,
    files: &[FileChange],
    inspection: &Inspection,
    config: &Config,
) -> Vec<String> {
    let conditions = [
        (config.merge.approval == Approval::Always, "`merge.approval` is \"always\""),
        (packet.role == Role::Planner, "it is a planner's split"),
        (packet.slots > 1, "it competes with other slots"),
        (packet.human_review, "the item asks for a review"),
    ];
    let mut reasons: Vec<String> =
        conditions.into_iter().filter(|(applies, _)| *applies).map(|(_, reason)| reason.into()).collect();
    reasons.extend(find_review_request(evidence).map(Into::into));
    if packet.risk == Level::High {
        reasons.push("its risk is high".into());
    }

    let select_paths = |predicate: &dyn Fn(&FileChange) -> bool| -> Vec<String> {
        files.iter().filter(|file| predicate(file)).map(|file| file.path.clone()).collect()
    };
    let review_globs = Globs::any_case(&config.scope.review).ok();
    let reviewed = select_paths(&|file| review_globs.as_ref().is_none_or(|globs| globs.matches(&file.path)));
    let deleted_tests = select_paths(&|file| file.kind == ChangeKind::Deleted && is_test_file(&file.path));
    let credentials = select_paths(&|file| {
        file.kind == ChangeKind::Added && is_credential_file(&file.path)
            || inspection.private_key_files.contains(&file.path)
    });
    for (reason, paths) in [
        ("it touches `scope.review`", &reviewed),
        ("it deletes test files", &deleted_tests),
        ("it empties test files", &inspection.emptied_test_files),
        ("it changes scripts that a check runs", &inspection.changed_check_scripts),
        ("it adds credential files", &credentials),
        ("it adds dependency directories", &find_dependency_directories(&inspection.added_directories, files)),
    ] {
        if !paths.is_empty() {
            reasons.push(format!("{reason}: {}", format_list(paths)));
        }
    }
    if files.iter().filter(|file| file.kind == ChangeKind::Added).count() > MAX_ADDED_FILES {
        reasons.push(format!("it adds more than {MAX_ADDED_FILES} files"));
    }
    reasons
}

/// The outermost of `added_directories`, which lists parents first, that hold installed dependencies.
fn find_dependency_directories(added_directories: &[String], files: &[FileChange]) -> Vec<String> {
    let has_suffix = |path: &str, suffix: &str| std::path::Path::new(path).ends_with(suffix);
    let is_inside = |path: &str, directory: &str| std::path::Path::new(path).starts_with(directory);
    let has_vendor_index = |directory: &str| {
        let mut paths = files.iter().map(|file| &file.path).filter(|path| is_inside(path, directory));
        paths.any(|path| VENDOR_INDEX_FILES.iter().any(|name| has_suffix(path, name)))
    };
    let mut found: Vec<String> = Vec::new();
    for directory in added_directories {
        let is_dependency_directory = DEPENDENCY_DIRECTORIES.iter().any(|name| has_suffix(directory, name))
            || directory == "vendor"
            || has_suffix(directory, "vendor") && has_vendor_index(directory);
        if is_dependency_directory && !found.iter().any(|outer| is_inside(directory, outer)) {
            found.push(directory.clone());
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::find_dependency_directories;
    use crate::model::{ChangeKind, FileChange};

    #[test]
    fn finds_only_the_outermost_dependency_directories() {
        let directories =
            ["api/vendor", "my_node_modules", "src/vendor", "ui/node_modules", "ui/node_modules/a/node_modules"];
        let files = ["api/vendor/modules.txt", "src/vendor/invoice.rs"]
            .map(|path| FileChange { path: path.into(), kind: ChangeKind::Added });
        let found = find_dependency_directories(&directories.map(String::from), &files);
        assert_eq!(found, ["api/vendor", "ui/node_modules"]);
    }
}
