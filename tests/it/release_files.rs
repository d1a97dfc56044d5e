//! Version edits: every statement of the project's version changes, and no other byte.

#[rustfmt::skip]
mod samples;

use crate::support::World;
use aidlc::config::{Package, ReleaseConfig};
use aidlc::formats::release::version_files::{current_version, set_versions};
use aidlc::formats::release::workspaces::read_members;
use aidlc::model::Version;
use aidlc::util::files::Files;
use aidlc::util::overlay::Overlay;
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq)]
struct Tree(BTreeMap<String, String>);

impl Files for Tree {
    fn bytes(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        Ok(self.0.get(path).map(|text| text.clone().into()))
    }

    fn paths(&self) -> Result<Vec<String>, String> {
        Ok(self.0.keys().cloned().collect())
    }
}

impl Tree {
    fn new(files: &[(&str, &str)]) -> Self {
        Self(files.iter().map(|(path, text)| ((*path).into(), (*text).into())).collect())
    }

    fn map_texts(&self, change: impl Fn(&str) -> String) -> Self {
        Self(self.0.iter().map(|(path, text)| (path.clone(), change(text))).collect())
    }

    fn fill_in(&self, version: &Version) -> Self {
        self.map_texts(|text| {
            let numbers = ["MAJOR#", "MINOR#", "PATCH#"].into_iter().zip(version.numbers());
            numbers.fold(text.replace("OURS", version.as_str()), |text, (name, number)| {
                text.replace(name, &number.to_string())
            })
        })
    }

    fn edit(&self, versions: &[(&Package, &Version)]) -> Result<Self, String> {
        let mut overlay = Overlay::new(self);
        set_versions(&mut overlay, versions)?;
        Ok(Self(self.0.clone().into_iter().chain(overlay.into_edits()).collect()))
    }
}

fn create_package(version_files: &str) -> Package {
    toml::from_str::<ReleaseConfig>(&format!("version_files = {version_files}")).unwrap().get_root_package()
}

fn list_samples() -> Vec<(Package, Tree)> {
    let single_files =
        samples::SINGLE_FILES.iter().map(|file| (create_package(&format!("'{}'", file.0)), Tree::new(&[*file])));
    let repositories = samples::REPOSITORIES.iter().map(|(listed, files)| (create_package(listed), Tree::new(files)));
    single_files.chain(repositories).collect()
}

#[test]
fn only_the_projects_own_version_changes_however_files_are_saved() {
    let old = Version::new(1, 2, 0);
    let mut failures = Vec::new();
    for (package, template) in list_samples() {
        for seed in 0..16 {
            let new = Version::new(1, 3 + fastrand::Rng::with_seed(seed).u64(..200), seed * 7 % 12);
            let saved = template.map_texts(|text| {
                let text = if seed & 1 == 0 { text } else { text.trim_end() };
                let text = if seed & 2 == 0 { text.into() } else { text.replace('\n', "\r\n") };
                let text = if seed & 4 == 0 { text } else { text.replace(" = ", "\t=\t").replace("(\t=\t", "(= ") };
                if seed & 8 == 0 { text } else { format!("\u{feff}{text}") }
            });
            let before = saved.fill_in(&old);
            let actual = (current_version(&before, &package), before.edit(&[(&package, &new)]));
            if actual != (Ok(Some(old.clone())), Ok(saved.fill_in(&new))) {
                failures.push(format!("seed {seed}, to {new}: {actual:?}"));
                break;
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn a_damaged_version_file_is_edited_or_refused() {
    let new = Version::new(7, 8, 9);
    for &(path, sample) in samples::SINGLE_FILES {
        let package = create_package(&format!("'{path}'"));
        let sample = Tree::new(&[(path, sample)]).fill_in(&Version::new(1, 2, 0));
        for text in crate::fuzz::mutants(&sample.0[path]).step_by(25) {
            let before = Tree::new(&[(path, &text)]);
            match current_version(&before, &package).and_then(|_| before.edit(&[(&package, &new)])) {
                // A file whose patch number was damaged still states the others.
                Ok(after) => assert_eq!(
                    current_version(&after, &package).map(|version| version.unwrap().minor()),
                    Ok(8),
                    "{text:?}"
                ),
                Err(problem) => assert!(problem.contains(path), "{problem}"),
            }
        }
    }
}

#[test]
fn a_file_that_cannot_be_edited_safely_is_named() {
    for (path, text, expected) in [
        ("deps.ini", "[a]\nversion = 1.2.0\n[b]\nversion = 1.2.0\n", "1.2.0 on line 2, 1.2.0 on line 4"),
        ("build.gradle", "ext.kotlinVersion = '1.2.0'\n", "match = "),
        ("Chart.yaml", "dependencies:\n  - version: 1.2.0\n", "states no version of its own"),
        (
            "pom.xml",
            "<project><parent><version>1.2.0</version></parent><artifactId>a</artifactId></project>",
            "inherits",
        ),
        ("v.py", "VERSION = (1, 2, 0, 'alpha', 0)\n", "marks a pre-release"),
        ("v.rb", "MAJOR = 1\nMINOR = 2\nTINY = 0\nPRE = \"beta1\"\n", "marks a pre-release"),
        (
            "v.h",
            "#define V_MAJOR 1\n#define V_MINOR 1\n#define V_PATCH 0\n#define V_VERSION \"1.2.0\"\n",
            "1.2.0 and 1.1.0",
        ),
        ("VERSION", "1\x00.\x002\x00", "UTF-16"),
    ] {
        let problem = current_version(&Tree::new(&[(path, text)]), &create_package(&format!("'{path}'"))).unwrap_err();
        assert!(problem.contains(path) && problem.contains(expected), "{problem}");
    }
}

#[test]
fn files_must_agree_except_for_the_last_release_beside_a_development_version() {
    let package = create_package("['a.py', { path = 'b.md', match = 'kit=={version}' }]");
    for (first, second, expected) in [
        ("1.3.0.dev0", "1.2.0", Some("1.3.0.dev0")),
        ("1.3.0rc1", "1.3.0-rc.1", Some("1.3.0rc1")),
        ("1.3", "1.3.0", Some("1.3")),
        ("1.3.0", "1.2.0", None),
        ("1.3.0.dev0", "1.2.0.dev0", None),
        ("1.3.0.dev0", "1.4.0", None),
    ] {
        let tree = Tree::new(&[("a.py", &format!("version = '{first}'")), ("b.md", &format!("kit=={second}"))]);
        match current_version(&tree, &package) {
            Ok(version) => assert_eq!(version.as_ref().map(Version::as_str), expected),
            Err(problem) => {
                assert!(expected.is_none() && problem.contains(&format!("a.py says {first}, b.md says {second}")))
            }
        }
    }
}

#[test]
fn a_compatible_requirement_is_raised_only_between_packages_of_one_release() {
    let create_manifest = |name: &str, version: &str, range: &str| {
        format!(
            "[package]\nname = '{name}'\nversion = '{version}'\n[dependencies]\na = {{ path = '../a', version = '{range}' }}\n"
        )
    };
    let before = Tree::new(&[
        ("Cargo.toml", "[workspace]\nmembers = ['b', 'c']\n"),
        ("a/Cargo.toml", "[package]\nname = 'a'\nversion = '0.4.1'\npublish = false\n"),
        ("b/Cargo.toml", &create_manifest("b", "2.0.0", "0.4.1")),
        ("c/Cargo.toml", &create_manifest("c", "3.0.0", "0.4.1")),
    ]);
    let members = read_members(&before).unwrap();
    let summary: Vec<_> = members.iter().map(|member| (member.name.as_str(), member.is_published)).collect();
    assert_eq!(summary, [("a", false), ("b", true), ("c", true)]);
    assert!(members[2].requirements[0].must_change(&Version::new(0, 5, 0)));

    let [a, b] =
        ["a", "b"].map(|name| Package { name: Some(name.into()), ..create_package(&format!("'{name}/Cargo.toml'")) });
    let after = before.edit(&[(&a, &Version::new(0, 4, 2)), (&b, &Version::new(2, 1, 0))]).unwrap();
    assert_eq!(after.0["b/Cargo.toml"], create_manifest("b", "2.1.0", "0.4.2"));
    assert_eq!(after.0["c/Cargo.toml"], before.0["c/Cargo.toml"]);
}

#[test]
fn a_release_updates_a_sibling_requirement_and_the_root_lock_file() {
    let world = World::with_items(&[1]);
    let files = Tree::new(samples::REPOSITORIES[2].1);
    let before = files.fill_in(&Version::new(1, 2, 0));
    world.commit(&before.0.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect::<Vec<_>>());
    world.git(&["tag", "v1.2.0", "main"]);
    world.set("release.version_files", samples::REPOSITORIES[2].0).drain().exits(0);
    let version = world.tags().pop().unwrap()[1..].parse().unwrap();
    assert!(version > Version::new(1, 2, 0));
    for (path, expected) in files.fill_in(&version).0 {
        assert_eq!(world.on_base(&path).trim_end(), expected.trim_end());
    }
}
