//! Projects that release with changesets or towncrier: with scripted stand-ins, and with the real tools.

use crate::release_init::run_init;
use crate::support::{World, assert_has, item_text, tool};

/// What `changeset version` does for the one package `kit`, at 1.4.0, with a minor or a major changeset.
const CHANGESETS_STAND_IN: &str = r#"
version=1.5.0; grep -q major .changeset/item-*.md && version=2.0.0
printf '# kit\n\n## %s\n\n### Minor Changes\n\n- %s\n' $version "$(tail -qn1 .changeset/item-*.md)" > CHANGELOG.md
sed -i "s/1.4.0/$version/" package.json; rm .changeset/item-*.md"#;
const TOWNCRIER_STAND_IN: &str = r#"
printf '%s\n=====\n\nBugfixes\n--------\n\n- %s\n' $AIDLC_VERSION "$(cat news/+*)" > docs/news.rst; rm news/+*"#;

/// A script that adds a changeset with the front matter `bumps`, and finishes the item.
fn format_changeset_agent(bumps: &str) -> String {
    format!(r"printf -- '---\n{bumps}\n---\n\nFor users\n' > .changeset/item-$AIDLC_ITEM.md; cost 0.1; work; finish")
}

fn create_changesets_world() -> World {
    let world = World::with_items(&[1]);
    world.commit(&[(".changeset/config.json", "{}"), ("package.json", r#"{"name": "kit", "version": "1.4.0"}"#)]);
    world.git(&["tag", "v1.4.0", "main"]);
    world.script("release.prepare", CHANGESETS_STAND_IN).script("release.publish", "cp $AIDLC_NOTES $W/notes");
    world
}

fn create_towncrier_world() -> World {
    let world = World::new();
    let settings = "[project]\nname = 'kit'\nversion = '1.4.0'\n[tool.towncrier]\ndirectory = 'news'\nfilename = 'docs/news.rst'\n";
    world.commit(&[
        ("pyproject.toml", settings),
        ("news/.gitignore", "!.gitignore"),
        ("docs/news.rst", "1.4.0\n=====\n\n- Old\n"),
    ]);
    world.git(&["tag", "v1.4.0", "main"]);
    world.item(1, "allowed_paths: [item-1.txt]");
    world.set("release.version_files", "'pyproject.toml'").script("release.publish", "cp $AIDLC_NOTES $W/notes");
    world.agent("echo 'For *users*' > news/+item-1.bugfix.rst; cost 0.1; work; finish");
    world
}

fn assert_towncrier_release(world: &World) {
    world.drain().exits(0);
    assert_has(&world.read("prompt-1"), &["`news/+item-1.TYPE.rst`", "feature, bugfix"]);
    assert_eq!(world.tags(), ["v1.4.0", "v1.4.1"]);
    assert_has(&world.on_base("pyproject.toml"), &["1.4.1"]);
    assert_eq!(world.read("notes"), "### Bugfixes\n\n- For \\*users\\*\n");
    assert_eq!(
        world.git(&["diff", "--name-only", "main^", "main"]),
        "backlog/1.md\ndocs/news.rst\nitem-1.txt\npyproject.toml"
    );
}

#[test]
fn the_tag_and_the_notes_follow_what_changesets_wrote() {
    let world = create_changesets_world();
    world.agent(&format_changeset_agent(r#""kit": minor"#)).drain().exits(0);
    assert_has(&world.read("prompt-1"), &["`.changeset/item-1.md`", r#"`"kit": patch`"#]);
    assert_eq!(world.tags(), ["v1.4.0", "v1.5.0"]);
    assert_eq!(world.on_base("CHANGELOG.md"), "# kit\n\n## 1.5.0\n\n### Minor Changes\n\n- For users\n");
    assert_eq!(world.read("notes"), "### Minor Changes\n\n- For users\n");
}

#[test]
fn a_major_changeset_waits_for_approval() {
    let world = create_changesets_world();
    world.agent(&format_changeset_agent("kit: major")).drain();
    assert_has(&world.row(1)["reason"].to_string(), &["major release v2.0.0"]);
    assert_eq!(world.tags(), ["v1.4.0"]);
    world.aidlc("approve 1").exits(0);
    world.drain().exits(0);
    assert_eq!(world.tags(), ["v1.4.0", "v2.0.0"]);
}

#[test]
fn work_without_a_changeset_is_merged_but_not_released() {
    let world = create_changesets_world();
    world.drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.on_base("item-1.txt").is_empty()), ("done", false));
    assert_eq!(world.tags(), ["v1.4.0"]);
}

#[test]
fn a_changeset_for_an_unknown_package_goes_back_to_the_worker() {
    let world = create_changesets_world();
    let (wrong, right) = (format_changeset_agent("kti: minor"), format_changeset_agent("kit: minor"));
    world.agent(&format!("if first; then {wrong}; else {right}; fi")).drain().exits(0);
    assert_has(&world.read("prompt-2"), &["names the package `kti`"]);
    assert_eq!(world.tags(), ["v1.4.0", "v1.5.0"]);
}

#[test]
fn a_prepare_that_does_not_run_the_tool_is_named() {
    let world = create_changesets_world();
    world.script("release.prepare", "true").agent(&format_changeset_agent("kit: minor")).drain();
    assert_has(&world.hold_file(1), &["stamp_failed", "release.detect_tool"]);
    world.set("release.detect_tool", "false").aidlc("retry 1").exits(0);
    world.drain().exits(0);
    assert_eq!(world.tags(), ["v1.4.0", "v1.4.1"]);
}

#[test]
fn towncrier_writes_the_changelog_for_aidlcs_version() {
    let world = create_towncrier_world();
    assert_towncrier_release(world.script("release.prepare", TOWNCRIER_STAND_IN));
}

#[test]
fn a_shared_tag_follows_the_highest_member_when_changesets_leaves_one_out() {
    let world = create_changesets_world();
    world.commit(&[("alias/package.json", r#"{"name": "alias", "version": "1.4.0"}"#)]);
    world.set("release.version_files", "['package.json', 'alias/package.json']");
    world.agent(&format_changeset_agent(r#""kit": minor"#)).drain().exits(0);
    assert_eq!(world.tags(), ["v1.4.0", "v1.5.0"]);
}

#[test]
fn a_changelog_generator_that_needs_a_token_is_refused_before_an_agent_starts() {
    let world = create_changesets_world();
    world.commit(&[(".changeset/config.json", r#"{"changelog": ["@changesets/changelog-github", {}]}"#)]);
    world.drain().exits(2).says(&["needs GITHUB_TOKEN", "@changesets/cli/changelog"]);
    assert!(world.runs().is_empty());
}

#[test]
fn init_makes_prepare_run_the_tool() {
    let (_, release) = run_init(&create_towncrier_world());
    assert_has(&release.to_string(), &["towncrier build --yes --version", "docs/news.rst"]);

    let world = World::new();
    world.commit(&[
        (".changeset/config.json", "{}"),
        ("pnpm-lock.yaml", "lockfileVersion: '9.0'\n"),
        ("package.json", r#"{"private": true, "workspaces": ["a", "b"]}"#),
        ("a/package.json", r#"{"name": "@x/a", "version": "1.0.0"}"#),
        ("b/package.json", r#"{"name": "b", "version": "1.0.0"}"#),
    ]);
    assert_has(&run_init(&world).1.to_string(), &["pnpm exec changeset version", "@x/a@{version}", "b/CHANGELOG.md"]);
}

#[test]
#[ignore = "needs towncrier: run scripts/test-real"]
fn real_towncrier_builds_the_release() {
    let world = create_towncrier_world();
    let command = format!("{} build --yes --version $AIDLC_VERSION", tool("towncrier/bin/towncrier").display());
    assert_towncrier_release(world.script("release.prepare", &command));
}

#[test]
#[ignore = "needs changesets: run scripts/test-real"]
fn real_changesets_releases_a_package_and_its_dependent() {
    let world = World::new();
    world.commit(&[
        (".changeset/config.json", "{}"),
        ("package.json", r#"{"name": "top", "private": true, "workspaces": ["packages/*"]}"#),
        ("package-lock.json", "{}"),
        ("packages/app/package.json", r#"{"name": "app", "version": "2.0.0", "dependencies": {"@x/core": "1.0.0"}}"#),
        ("packages/core/package.json", r#"{"name": "@x/core", "version": "1.0.0"}"#),
        ("packages/other/package.json", r#"{"name": "other", "version": "3.0.0"}"#),
        ("backlog/1.md", &item_text(1, "")),
    ]);
    let packages = [("app", "app"), ("@x/core", "core"), ("other", "other")].map(|(name, directory)| {
        format!("{{ name = '{name}', path = 'packages/{directory}', tag = '{name}@{{version}}' }}")
    });
    world.set("release.packages", &format!("[{}]", packages.join(", ")));
    world.script("release.prepare", &format!("{} version", tool("changesets/node_modules/.bin/changeset").display()));
    world.script("release.publish", "{ echo $AIDLC_TAG; cat $AIDLC_NOTES; } >> $W/published");
    world.agent(&format!("touch packages/core/index.js; {}", format_changeset_agent(r#""@x/core": minor"#)));
    world.drain().exits(0);
    assert_eq!(
        world.read("published"),
        "@x/core@1.1.0\n### Minor Changes\n\n- For users\napp@2.0.1\n### Patch Changes\n\n- Updated dependencies\n  - `@x/core@1.1.0`\n"
    );
    assert_eq!(world.tags(), ["@x/core@1.1.0", "app@2.0.1"]);
}
