//! Sample repositories. `OURS`, `MAJOR#`, `MINOR#` and `PATCH#` stand for the project's version, which is 1.2.0
//! before an edit. Each literal 1.2.0 is something else that happens to have that number.

/// The value of `version_files`, and each file's path and text.
pub type Sample = (&'static str, &'static [(&'static str, &'static str)]);

/// Files that are listed alone, by their path.
pub const SINGLE_FILES: &[(&str, &str)] = &[
    ("VERSION", "vOURS\n"),
    ("Cargo.toml", "[package]\nname = 'a'\nversion = \"OURS\" # é\n[dependencies.z]\nversion = '1.2.0'\n"),
    ("pyproject.toml", "[project]\nversion = 'OURS'\n[tool.bumpversion]\ncurrent_version = 'OURS'\n[tool.z]\nversion = '1.2.0'\n"),
    ("Project.toml", "name = \"Kit\"\nversion = \"OURS\"\n[compat]\nz = \"1.2.0\"\n"),
    ("composer.json", "{\n \"extra\": {\"version\": \"1.2.0\"},\n \"version\": \"OURS\"\n}\n"),
    ("setup.cfg", "[z]\nversion = 1.2.0\n[metadata]\nname = kit\n\nversion = OURS\n[options]\ninstall_requires = z==1.2.0\n"),
    ("setup.py", "Z_VERSION = '1.2.0'\nsetup(\n    name='kit',\n    version='OURS',\n    install_requires=['z==1.2.0'],\n)\n"),
    ("kit/__init__.py", "# Needs z 1.2.0\n__version__: str = \"OURS\"\nVERSION = (MAJOR#, MINOR#, PATCH#)\nMIN_Z_VERSION = (1, 2, 0)\n@deprecated(version=\"1.2.0\")\ndef f():\n    \"\"\".. versionadded:: 1.2.0\"\"\"\n"),
    ("docs/conf.py", "version = 'OURS'\nrelease = 'OURS'\nneeds_sphinx = '1.2.0'\n"),
    ("build.gradle", "plugins {\n  id 'z' version '1.2.0'\n}\next.kotlinVersion = '1.2.0'\nversion = 'OURS'\ndependencies { api group: 'z', version: '1.2.0' }\n"),
    ("app/build.gradle.kts", "android {\n  defaultConfig {\n    versionCode = 4\n    versionName = \"OURS\"\n  }\n}\n"),
    ("gradle.properties", "kotlinVersion=1.2.0\nVERSION_NAME=OURS\n"),
    ("build.cfg", "version_tag = OURS\n"),
    ("build.sbt", "scalaVersion := \"1.2.0\"\nThisBuild / version := \"OURS\"\n"),
    ("pom.xml", "<project><artifactId>kit</artifactId><version>${revision}</version><properties><z>1.2.0</z><revision>OURS</revision></properties></project>\n"),
    ("Kit.csproj", "<Project>\n<PropertyGroup>\n<Version>OURS</Version>\n<FileVersion>MAJOR#.MINOR#.PATCH#.0</FileVersion>\n<AssemblyVersion>1.0.0.0</AssemblyVersion>\n</PropertyGroup>\n<ItemGroup><PackageReference Include=\"Z\"><Version>1.2.0</Version></PackageReference></ItemGroup>\n</Project>\n"),
    ("AssemblyInfo.cs", "// [assembly: AssemblyVersion(\"1.0.*\")]\n[assembly: AssemblyVersion(\"MAJOR#.MINOR#.PATCH#.0\")]\n[assembly: AssemblyFileVersion(\"MAJOR#.MINOR#.PATCH#.0\")]\n"),
    ("lib/kit/version.rb", "module Kit\n  MAJOR = MAJOR#\n  MINOR = MINOR#\n  TINY  = PATCH#\n  PRE = nil\nend\n"),
    ("Kit.podspec", "Pod::Spec.new do |s|\n  s.version = 'OURS'\n  s.swift_version = '1.2.0'\n  s.dependency 'Z', '1.2.0'\nend\n"),
    ("mix.exs", "def project do\n  [app: :kit, version: \"OURS\", elixir: \"1.2.0\", deps: [{:z, \"1.2.0\"}]]\nend\n"),
    ("src/kit.app.src", "{application, kit, [{vsn, \"OURS\"}]}.\n"),
    ("version.go", "// Licensed under the Apache License, Version 2.0\nconst Version string = \"OURS\"\nconst APIVersion = \"1.2.0\"\n"),
    ("src/version.rs", "pub const VERSION: &str = \"OURS\";\n"),
    ("CMakeLists.txt", "cmake_minimum_required(VERSION 1.2.0)\nproject(kit # (core)\n  VERSION OURS LANGUAGES C)\nfind_package(Z 1.2.0)\nset(Z_VERSION 1.2.0)\n"),
    ("lib/CMakeLists.txt", "cmake_minimum_required(VERSION 3.10)\nproject(kit C)\nset(KIT_VERSION_MAJOR MAJOR#)\nset(KIT_VERSION_MINOR MINOR#)\nset(KIT_VERSION_PATCH PATCH#)\n"),
    ("meson.build", "project('kit', 'c', meson_version: '1.2.0',\n  version: 'OURS')\ndependency('z', version: '1.2.0')\n"),
    ("configure.ac", "AC_PREREQ([1.2.0])\nAC_INIT([kit], [OURS])\n"),
    ("include/kit.h", "#define KIT_VERSION_MAJOR MAJOR#\n#define KIT_VERSION_MINOR MINOR#\n#define KIT_VERSION_PATCH PATCH#\n#define KIT_VERSION_STRING \"OURS\"\n#define KIT_ABI_MAJOR 1\n#define KIT_ABI_MINOR 2\n#define ZLIB_VERSION \"1.2.0\"\n/* Since version: 1.2.0 */\n"),
    ("Chart.yaml", "dependencies:\n- name: z\n  version: 1.2.0\nversion: \"OURS\"\nappVersion: 1.2.0\n"),
    ("plugin.php", "<?php\n/**\n * Version: OURS\n * @since 1.2.0\n */\ndefine('SHOP_VERSION', 'OURS');\n"),
    ("pubspec.yaml", "name: kit\nversion: OURS+7\npublish_to: none\ndependencies:\n  z:\n    version: 1.2.0\n"),
    ("DESCRIPTION", "Package: kit\nVersion: OURS\nImports: z (>= 1.2.0)\n"),
    ("CITATION.cff", "cff-version: 1.2.0\nversion: OURS\nreferences:\n  - version: 1.2.0\n"),
    ("man/kit.1", ".TH KIT 1 \"May 2026\" \"kit OURS\"\nAdded in kit 1.2.0.\n"),
];

pub const REPOSITORIES: &[Sample] = &[
    ("'Cargo.toml'", &[
        ("Cargo.toml", "[workspace]\nmembers = ['crates/*']\nexclude = ['fuzz']\n[workspace.package]\nversion = 'OURS'\n[workspace.dependencies]\na = { path = 'crates/a', version = '=OURS' }\nz = '1.2.0'\n"),
        ("crates/a/Cargo.toml", "[package]\nname = 'a'\nversion.workspace = true\n"),
        ("crates/b/Cargo.toml", "[package]\nname = 'b'\nversion = '1.2.0'\n[target.'cfg(unix)'.build-dependencies.renamed]\npackage = 'a'\npath = '../a'\nversion = '~MAJOR#.MINOR#'\n"),
        ("crates/c/Cargo.toml", "[package]\nname = 'c'\nversion = { workspace = true }\n[dependencies]\na.workspace = true\nb = { path = '../b', version = '1.2.0' }\nold = { package = 'a', version = '1.2.0' }\n[dev-dependencies]\na = { path = '../a', version = 'OURS' }\n"),
        ("Cargo.lock", "[[package]]\nname = \"a\"\nversion = \"OURS\"\n[[package]]\nname = \"a\"\nversion = \"1.2.0\"\nsource = \"registry\"\n[[package]]\nname = \"b\"\nversion = \"1.2.0\"\n[[package]]\nname = \"c\"\nversion = \"OURS\"\ndependencies = [\n \"a OURS\",\n \"a 1.2.0 (registry)\",\n]\n"),
        ("Cargo-minimal.lock", "[[package]]\nname = \"a\"\nversion = \"OURS\"\n[[package]]\nname = \"z\"\nversion = \"1.2.0\"\nsource = \"registry\"\n"),
        ("ci/Cargo.lock.msrv", "[[package]]\nname = \"c\"\nversion = \"OURS\"\n"),
        ("ci/Cargo-stale.lock", "[[package]]\nname = \"a\"\nversion = \"0.9.0\"\n"),
        ("fuzz/Cargo.toml", "[package]\nname = 'fuzz'\n[workspace]\n[dependencies]\na.path = '../crates/a'\n"),
        ("fuzz/Cargo.lock", "[[package]]\nname = \"a\"\nversion = \"OURS\"\n"),
        ("tests/fixture/Cargo.toml", "[package]\nname = 'a'\nversion = '1.2.0'\n"),
        ("tests/fixture/Cargo.lock", "[[package]]\nname = \"a\"\nversion = \"1.2.0\"\n"),
    ]),
    ("['./package.json', 'package-lock.json', 'README.md']", &[
        ("package.json", "{\"name\": \"@acme/kit\", \"engines\": {\"version\": \"1.2.0\"},\t\"version\":\"OURS\"}"),
        ("package-lock.json", r#"{"version": "OURS", "packages": {"": {"version": "OURS"}, "node_modules/z": {"version": "1.2.0"}}}"#),
        ("README.md", "npm i @acme/kit@OURS z@1.2.0\nStreams were added in kit 1.2.0.\n"),
    ]),
    ("'libs/core/package.json'", &[
        ("package.json", r#"{"private": true, "version": "1.2.0", "workspaces": {"packages": ["libs/*"]}}"#),
        ("libs/core/package.json", r#"{"name": "core", "version": "OURS"}"#),
        ("libs/cli/package.json", r#"{"name": "cli", "version": "1.2.0", "dependencies": {"core": "~OURS", "z": "~1.2.0"}, "peerDependencies": {"core": "^1.2.0"}}"#),
        ("libs/old/package.json", r#"{"name": "old", "dependencies": {"core": "0.9.0"}}"#),
        ("npm-shrinkwrap.json", r#"{"version": "1.2.0", "packages": {"libs/core": {"version": "OURS"}, "libs/cli": {"version": "1.2.0", "dependencies": {"core": "~OURS"}}}}"#),
        ("yarn.lock", "\"cli@workspace:libs/cli\":\n  dependencies:\n    core: \"npm:~OURS\"\n    z: \"npm:~1.2.0\"\n\n\"core@npm:~OURS, core@workspace:libs/core\":\n  version: 0.0.0-use.local\n"),
        ("bun.lock", "{\n  \"workspaces\": {\n    \"libs/cli\": {\n      \"version\": \"1.2.0\",\n      \"dependencies\": {\n        \"core\": \"~OURS\",\n      },\n    },\n    \"libs/core\": {\n      \"version\": \"OURS\",\n    },\n  },\n}\n"),
    ]),
    ("'a/package.json'", &[
        ("pnpm-workspace.yaml", "packages:\n  - '*'\n  - '!skipped'\ncatalog:\n  z: 1.2.0\n"),
        ("a/package.json", r#"{"name": "@x/a", "version": "OURS"}"#),
        ("b/package.json", r#"{"name": "b", "devDependencies": {"@x/a": "workspace:^OURS"}}"#),
        ("skipped/package.json", r#"{"name": "skipped", "dependencies": {"@x/a": "1.2.0"}}"#),
        ("pnpm-lock.yaml", "importers:\n\n  b:\n    devDependencies:\n      '@x/a':\n        specifier: workspace:^OURS\n        version: link:../a\n      z:\n        specifier: 1.2.0\n"),
    ]),
    ("['pyproject.toml', 'plugin/pyproject.toml']", &[
        ("pyproject.toml", "[project]\nname = \"My_Tool\"\nversion = \"OURS\"\ndependencies = ['plugin[all]==OURS; os_name == \"nt\"', 'z==1.2.0']\n"),
        ("plugin/pyproject.toml", "[project]\nname = 'plugin'\ndynamic = ['version']\n[tool.setuptools.dynamic]\nversion = { attr = 'plugin.__version__' }\n"),
        ("plugin/src/plugin/__init__.py", "__version__ = 'OURS'\n"),
        ("uv.lock", "[[package]]\nname = \"my-tool\"\nversion = \"OURS\"\nsource = { editable = \".\" }\n[[package]]\nname = \"z\"\nversion = \"1.2.0\"\nsource = { registry = \"r\" }\n"),
    ]),
    ("'pom.xml'", &[
        ("pom.xml", "<?xml version=\"1.0\"?>\n<project xmlns=\"urn:pom\"><parent><groupId>z</groupId><artifactId>z</artifactId><version>1.2.0</version></parent>\n<groupId>g</groupId><artifactId>top</artifactId><!-- <version>1.2.0</version> --><version>\nOURS\n</version><modules><module>a</module><module>b/pom.xml</module></modules></project>\n"),
        ("a/pom.xml", "<project><parent><groupId>g</groupId><artifactId>top</artifactId><version>OURS</version></parent><artifactId>a</artifactId></project>"),
        ("b/pom.xml", "<project><parent><groupId>g</groupId><artifactId>top</artifactId><version>OURS</version></parent><artifactId>b</artifactId><version>OURS</version><dependencies>\n<dependency><groupId>g</groupId><artifactId>a</artifactId><version>OURS</version></dependency>\n<dependency><groupId>z</groupId><artifactId>a</artifactId><version>1.2.0</version></dependency></dependencies></project>"),
    ]),
    ("'kit.gemspec'", &[
        ("kit.gemspec", "require_relative 'lib/kit/version'\nspec.version = Kit::VERSION\n"),
        ("lib/kit/version.rb", "VERSION = 'OURS'.freeze\n"),
        ("Gemfile.lock", "PATH\n  remote: .\n  specs:\n    kit (OURS)\n      z (= 1.2.0)\n\nGEM\n  remote: https://gems.invalid/\n  specs:\n    z (1.2.0)\n\nCHECKSUMS\n  kit (OURS)\n"),
    ]),
    ("['VERSION', { path = 'site/index.html', match = ['/kit@{version}.js', 'docs/{major}.{minor}/'] }]", &[
        ("VERSION", "OURS\n"),
        ("site/index.html", "<script src=\"/kit@OURS.js\"></script><script src=\"/z@1.2.0.js\">\n<a href=\"docs/MAJOR#.MINOR#/\">New in 1.2.0</a>\n"),
    ]),
];
