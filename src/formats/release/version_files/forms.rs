//! The ways in which a file may spell a version.

use crate::model::Version;

const SEPARATORS: [&str; 7] = [", ", ",", "_", "-", " ", "\\.", "\\\\."];

/// One spelling of a version: its placeholders, and what they give for the new version.
pub struct Form {
    pub placeholders: String,
    pub text: String,
    /// A word that the line must have, for a spelling that other numbers often have too.
    pub keywords: &'static [&'static str],
}

pub fn list_forms(version: &Version) -> Vec<Form> {
    let (major, minor, patch) = (version.major(), version.minor(), version.patch());
    let create = |placeholders: &str, text, keywords| Form { placeholders: placeholders.into(), text, keywords };
    let mut forms = vec![
        create("{version}", version.to_string(), &[]),
        create("{major}.{minor}.{patch}", format!("{major}.{minor}.{patch}"), &[]),
        create("{major}{minor:02}{patch:02}", format!("{major}{minor:02}{patch:02}"), &["ver"]),
        create("{major}{minor:03}{patch:03}", format!("{major}{minor:03}{patch:03}"), &["ver"]),
        create("{major:02}{minor:02}{patch:02}", format!("{major:02}{minor:02}{patch:02}"), &["ver", "build"]),
        create("0x{major:02x}{minor:02x}{patch:02x}", format!("0x{major:02x}{minor:02x}{patch:02x}"), &["ver"]),
        create("0x{major:02x}{minor:02x}{patch:02x}00", format!("0x{major:02x}{minor:02x}{patch:02x}00"), &["ver"]),
    ];
    for separator in SEPARATORS {
        let text = [major, minor, patch].map(|number| number.to_string()).join(separator);
        forms.push(create(&["{major}", "{minor}", "{patch}"].join(separator), text, &["ver"]));
    }
    forms.extend([
        create("{major}.{minor}", format!("{major}.{minor}"), &["version", "release"]),
        create("{major}", major.to_string(), &["major"]),
        create("{minor}", minor.to_string(), &["minor"]),
        create("{patch}", patch.to_string(), &["patch", "micro", "tiny"]),
    ]);
    forms
}
