//! What `init` learns from past releases, and the releases that follow from it.

use crate::support::{Ran, World, assert_has};

pub fn run_in_checkout(world: &World, line: &str) -> Ran {
    Ran::of(world.prepare(line).env_remove("AIDLC_CONFIG").current_dir(world.path("checkout")))
}

/// Commits `files` and tags them. In their text, `@@` is the version that ends `tag`.
pub fn create_release(world: &World, tag: &str, files: &[(&str, &str)]) {
    let version = tag.trim_start_matches(|c: char| !c.is_ascii_digit());
    let files: Vec<_> = files.iter().map(|(path, text)| (*path, text.replace("@@", version))).collect();
    world.commit(&files.iter().map(|(path, text)| (*path, text.as_str())).collect::<Vec<_>>());
    world.git_in("checkout", &["tag", tag]);
    world.git_in("checkout", &["push", "--quiet", "origin", tag]);
}

/// Agrees one fix, runs `init`, and returns its output and the `[release]` table that it wrote.
pub fn run_init(world: &World) -> (String, toml::Value) {
    world.item(1, "type: bug\n");
    world.executable("agent", "touch \"$W/paid\"; cost 0.1; work; finish");
    let ran = run_in_checkout(world, &format!("init --agent {} --check true", world.path("agent").display())).exits(0);
    let config: toml::Table = world.read("checkout/.aidlc/config.toml").parse().unwrap();
    (ran.stdout, config["release"].clone())
}

fn parse_value(text: &str) -> toml::Value {
    format!("value = {text}").parse::<toml::Table>().unwrap()["value"].clone()
}

#[test]
fn every_statement_that_past_releases_changed_is_released_and_nothing_else() {
    let world = World::new();
    let create_files = |number: u32, history: &str| {
        [
            ("go.mod", "module example.invalid/acme/widget\n".to_owned()),
            ("internal/build.go", "const Version = \"@@\"\n".into()),
            ("include/widget.h", format!("#define WIDGET_VERSION_NUMBER 3010{number}\n")),
            ("doc/widget.1", format!(".TH WIDGET 1 \"2026-0{}-01\" \"widget @@\"\r\nAdded in 3.1.0.\r\n", number + 1)),
            ("include/parts.h", format!("enum {{ kPatchVersion = {number} }};\ntinyvec buffer({number});\n")),
            ("src/guard.c", format!("#if (VERSION_MINOR != 1) || (VERSION_PATCH != {number})\n")),
            ("deploy.yml", "images:\n  - name: cache\n    tag: 3.1.2\n  - name: widget\n    tag: @@\n".into()),
            ("docs/log.rst", format!("Log\n===\n\n{history}")),
        ]
    };
    let mut history = String::new();
    for number in 0..3 {
        history = format!("3.1.{number}\n-----\n\n- Change\n\n{history}");
        let files = create_files(number, &history);
        create_release(
            &world,
            &format!("rel/3.1.{number}"),
            &files.each_ref().map(|(path, text)| (*path, text.as_str())),
        );
    }
    create_release(&world, "helper-9.0.0", &[]);
    let (output, release) = run_init(&world);
    assert_eq!((&release["tag"], &release["changelog"]), (&"rel/{version}".into(), &"docs/log.rst".into()));
    assert_has(&output, &["The last release is rel/3.1.2", "statements of rel/3.1.2, rel/3.1.1"]);

    run_in_checkout(&world, "run-once").exits(0);
    assert!(world.tags().contains(&"rel/3.1.3".into()));
    assert_has(&world.on_base("internal/build.go"), &["\"3.1.3\""]);
    assert_has(&world.on_base("include/widget.h"), &["NUMBER 30103"]);
    assert_has(&world.on_base("include/parts.h"), &["kPatchVersion = 3", "buffer(2)"]);
    assert_has(&world.on_base("src/guard.c"), &["MINOR != 1) || (VERSION_PATCH != 3)"]);
    assert_has(&world.on_base("doc/widget.1"), &["\"widget 3.1.3\"\r\nAdded in 3.1.0."]);
    assert_has(&world.on_base("deploy.yml"), &["cache\n    tag: 3.1.2", "widget\n    tag: 3.1.3"]);
    assert!(!world.git(&["ls-tree", "--name-only", "main"]).contains("CHANGELOG"));
}

#[test]
fn a_dependency_and_a_placeholder_are_not_version_files() {
    let world = World::new();
    for tag in ["v2.0.0", "v2.1.0"] {
        let manifest = r#"{"name": "widget", "version": "0.0.0-development", "dependencies": {"other": "@@"}}"#;
        create_release(&world, tag, &[("package.json", manifest), ("CHANGELOG.md", "See https://example.invalid/\n")]);
    }
    let (output, release) = run_init(&world);
    assert_eq!(release, parse_value("{ when = 'each', tag = 'v{version}', changelog = '' }"));
    assert_has(&output, &["package.json says 0.0.0-development", "CHANGELOG.md lists none"]);
}

#[test]
fn a_file_that_one_release_forgot_and_a_mistyped_tag_do_not_hide_the_version() {
    for forgotten in ["v1.2.0", "v1.3.0"] {
        let world = World::new();
        create_release(&world, "v13.0", &[]);
        for tag in ["v1.0.0", "v1.1.0", "v1.2.0", "v1.3.0"] {
            let files = [("lib/App.php", "<?php\nconst VERSION = '@@';\n")];
            create_release(&world, tag, if tag == forgotten { &[] } else { &files });
        }
        assert_has(&run_init(&world).0, &["The last release is v1.3.0"]);
        run_in_checkout(&world, "run-once").exits(0);
        assert_has(&world.on_base("lib/App.php"), &["'1.3.1'"]);
    }
}

#[test]
fn without_releases_the_manifests_say_where_the_version_is() {
    let world = World::new();
    world.commit(&[
        ("setup.cfg", "[metadata]\nname = widget\nversion = attr: widget.__version__\n"),
        ("src/widget/__init__.py", "__version__ = '0.7.0'\n"),
        ("CITATION.cff", "cff-version: 1.2.0\nversion: 0.7.0\n"),
        ("package.json", "{\"private\": true, \"version\": \"1.0.0\"}"),
        ("vendor/other/version.py", "version = '0.7.0'\n"),
    ]);
    let expected = "{ when = 'each', version_files = ['CITATION.cff', 'src/widget/__init__.py'] }";
    assert_eq!(run_init(&world).1, parse_value(expected));
}

#[test]
fn a_workspace_with_one_version_is_one_package_and_others_get_an_entry_each() {
    let files = [
        ("package.json", r#"{"private": true, "workspaces": ["libs/*", "playground/*"]}"#),
        ("libs/a/package.json", r#"{"name": "@acme/a", "version": "@@"}"#),
        ("libs/b/package.json", r#"{"name": "@acme/b", "version": "@@", "dependencies": {"@acme/a": "^@@"}}"#),
        ("libs/site/package.json", r#"{"name": "site", "version": "4.0.0", "private": true}"#),
    ];
    let world = World::new();
    create_release(&world, "v3.9.0", &files);
    create_release(&world, "v4.0.0", &files);
    assert_eq!(run_init(&world).1["version_files"], parse_value("['libs/a/package.json', 'libs/b/package.json']"));

    let world = World::new();
    create_release(&world, "v1.0.0", &files);
    world.commit(&[("playground/sample/package.json", r#"{"name": "sample", "version": "0.0.1"}"#)]);
    create_release(&world, "@acme/a@1.1.0", &files[1..2]);
    create_release(&world, "b@1.0.1", &[("libs/b/package.json", r#"{"name": "@acme/b", "version": "@@"}"#)]);
    let expected = "[
        { name = '@acme/a', path = 'libs/a', tag = '@acme/a@{version}', changelog = '', version_files = ['libs/a/package.json'] },
        { name = '@acme/b', path = 'libs/b', tag = 'b@{version}', changelog = '', version_files = ['libs/b/package.json'] },
    ]";
    assert_eq!(run_init(&world).1["packages"], parse_value(expected));
}

#[test]
fn what_init_cannot_handle_is_refused_before_an_agent_is_paid() {
    let cases: [(&[&str], (&str, &str), &str); 4] = [
        (&["v1.0.0", "v1.1.0"], ("dist/widget.min.js", "/*! widget @@ */"), "`release.prepare`"),
        (&["widget-8_4_0", "widget-8_5_0"], ("NOTES", "None\n"), "release.tag"),
        (&["v1.0.0"], ("widget/version.py", "VERSION = (1, 1, 0, 'alpha', 0)\n"), "widget/version.py"),
        (&["v1.0.0", "v1.1.0"], ("matrix.txt", "0.1.0\n0.2.0\n@@\n0.3.0\n"), "matrix.txt has an empty `match`"),
    ];
    for (tags, file, expected) in cases {
        let world = World::new();
        for tag in tags {
            create_release(&world, tag, &[file]);
        }
        assert_has(&run_init(&world).0, &["Nothing is released until", expected]);
        run_in_checkout(&world, "run-once").exits(2).says(&[expected]);
        assert!(!world.has("paid"));
    }
}

#[test]
fn a_shallow_clone_is_refused_unless_nothing_is_released() {
    let world = World::new();
    create_release(&world, "v1.0.0", &[]);
    world.git_in("checkout", &["fetch", "--quiet", "--depth=1", "origin"]);
    run_in_checkout(&world, "init --check true").exits(2).says(&["git fetch --unshallow"]);
    run_in_checkout(&world, "init --check true --release never").exits(0);
}

#[test]
fn a_directory_with_tags_of_its_own_is_a_package_unless_they_repeat_the_root_tags() {
    let chart = [("deploy/widget-chart/Chart.yaml", "name: widget\nversion: @@\n")];
    let world = World::new();
    for (tag, files) in [("0.1.0", &[][..]), ("v1.0.0", &[]), ("helm-v2.0.0", &chart), ("helm-v2.0.1", &chart)] {
        create_release(&world, tag, files);
    }
    let expected = "[
        { name = 'root', path = '.', tag = 'v{version}', changelog = '', version_files = [] },
        { name = 'helm', path = 'deploy/widget-chart', tag = 'helm-v{version}', changelog = '', version_files = ['deploy/widget-chart/Chart.yaml'] },
    ]";
    assert_eq!(run_init(&world).1["packages"], parse_value(expected));

    let world = World::new();
    for tag in ["v1.0.0", "v1.1.0"] {
        create_release(&world, tag, &[("extra/go.mod", "module example.invalid/widget/extra\n")]);
        world.git_in("checkout", &["tag", &format!("extra/{tag}")]);
    }
    let (output, release) = run_init(&world);
    assert_has(&output, &["also has tags such as extra/v{version}"]);
    assert_eq!(release["tag"], "".into());
    run_in_checkout(&world, "run-once").exits(2).says(&["`release.tag`", "past tags could not be continued"]);
}

#[test]
fn a_project_with_its_own_tool_gets_a_prepare_command() {
    let world = World::new();
    world.commit(&[("pyproject.toml", "[project]\nversion = '1.0.0'\n[tool.towncrier]\ndirectory = 'news'\n")]);
    assert_has(run_init(&world).1["prepare"].as_str().unwrap(), &["towncrier build"]);
}

#[test]
fn a_version_in_a_utf16_file_is_refused_by_name() {
    let world = World::new();
    for version in ["1.0.0", "1.1.0"] {
        let text = format!("\u{feff}VALUE \"ProductVersion\", \"{version}\"\r\n");
        world.write("checkout/widget.rc", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
        create_release(&world, version, &[]);
    }
    assert_has(&run_init(&world).0, &["Nothing is released until", "widget.rc is not UTF-8"]);
}

#[test]
fn a_generated_list_of_releases_keeps_its_newest_heading() {
    let world = World::new();
    let mut versions = Vec::new();
    for version in ["2.0.0", "2.1.0", "2.1.1", "2.1.2"] {
        versions.insert(0, version);
        let format_entry = |(index, version)| {
            let suffix = if index == 0 { String::new() } else { format!("-{index}") };
            format!("<h2 id=\"entry{suffix}\">{version}</h2>\n<p>A change</p>\n")
        };
        let page: String = versions.iter().enumerate().map(format_entry).collect();
        create_release(&world, version, &[("site/log.html", &format!("<title>widget @@</title>\n{page}"))]);
    }
    assert_has(&run_init(&world).0, &["site/log.html gains an entry with each release"]);
    run_in_checkout(&world, "run-once").exits(0);
    assert_has(&world.on_base("site/log.html"), &["widget 2.1.3</title>\n<h2 id=\"entry\">2.1.2</h2>"]);
}

#[test]
fn a_statement_that_one_release_left_as_a_placeholder_is_still_learned() {
    let world = World::new();
    for (tag, suffix) in [("v0.4.0", ""), ("v0.5.0", "-SNAPSHOT"), ("v0.5.1", ""), ("v0.5.2", "")] {
        let readme = format!(
            "<artifactId>widget-core</artifactId>\n<version>@@{suffix}</version>\n\n<artifactId>other</artifactId>\n<version>7.1.0</version>\n\ncompile 'acme:widget-core:@@{suffix}'\n"
        );
        create_release(&world, tag, &[("VERSION", "@@\n"), ("README.md", &readme)]);
    }
    run_init(&world);
    run_in_checkout(&world, "run-once").exits(0);
    assert_has(&world.on_base("README.md"), &["<version>0.5.3<", "<version>7.1.0<", "widget-core:0.5.3'"]);
}

#[test]
fn a_package_with_old_tags_or_the_repositorys_name_is_one_of_the_packages() {
    let world = World::new();
    // The remote is `remote.git`, so `remote` is the repository's name.
    let releases = [("quiet", "0.3.0", 2019), ("remote", "2.0.0", 2020), ("busy", "1.0.0", 2024)];
    for (name, version, year) in releases {
        world.commit(&[(&format!("libs/{name}/pubspec.yaml"), &format!("name: {name}\nversion: {version}\n"))]);
        let mut command = world.command("git", "checkout");
        command.env("GIT_COMMITTER_DATE", format!("{year}-01-01T00:00:00Z"));
        Ran::of(command.args(["tag", "-m", "Release", &format!("{name}-v{version}")])).exits(0);
    }
    world.commit(&[("libs/quiet/pubspec.yaml", "name: quiet\nversion: 0.3.1-wip\n")]);
    let release = run_init(&world).1;
    let tags: Vec<_> =
        release["packages"].as_array().unwrap().iter().map(|package| package["tag"].as_str().unwrap()).collect();
    assert_eq!(tags, ["busy-v{version}", "quiet-v{version}", "remote-v{version}"]);
}
