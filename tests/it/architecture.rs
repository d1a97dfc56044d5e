//! The written rules of the codebase.

mod layers;
mod references;

use crate::support::{manual, project_root};

#[test]
fn every_code_has_its_remedy_in_the_manual() {
    let manual = manual("stops.md");
    for code in aidlc::model::ReasonCode::WORDS {
        assert!(manual.contains(&format!("| `{code}` |")), "docs/stops.md lacks `{code}`");
    }
}

#[test]
fn the_command_reference_is_current() {
    let reference = aidlc::cli::manual::reference();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(project_root().join("docs/commands.md"), &reference).unwrap();
    }
    assert!(manual("commands.md") == reference, "run `UPDATE_DOCS=1 cargo test reference`");
}
