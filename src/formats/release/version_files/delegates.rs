//! Manifests that take their version from another file.

use crate::formats::release::spans::{get_toml_item, parse_toml};
use crate::formats::release::workspaces::cargo;
use crate::util::files::Files;
use crate::util::paths::{get_child_path, get_directory, get_extension, get_file_name, join_path};
use crate::util::text::pattern;
use toml_edit::Item;

/// The path of the file that the manifest at `path` takes its version from, if there is one.
pub fn find_delegate(files: &dyn Files, path: &str, text: &str) -> Result<Option<String>, String> {
    let capture = |source| pattern(source).captures(text).and_then(|found| found.get(1)).map(|found| found.as_str());
    let candidates = match (get_file_name(path), get_extension(path)) {
        ("Cargo.toml", _) => {
            if get_toml_item(parse_toml(path, text)?.as_item(), &["package", "version", "workspace"]).is_none() {
                return Ok(None);
            }
            let root = cargo::find_root(files, path)?.map(|root| get_child_path(&root, "Cargo.toml"));
            return Ok(root.filter(|root| root != path));
        }
        ("pyproject.toml", _) => list_pyproject_candidates(parse_toml(path, text)?.as_item()),
        ("setup.cfg", _) => match capture(r"(?m)^version\s*=\s*attr:\s*([\w.]+)") {
            Some(attribute) => list_module_paths(attribute),
            None => capture(r"(?m)^version\s*=\s*file:\s*(\S+)").map(Into::into).into_iter().collect(),
        },
        (_, "gemspec") => {
            let feature = capture(r#"require(?:_relative)?[ (]+["']([\w./-]*version)(?:\.rb)?["']"#);
            feature.map_or(Vec::new(), |feature| vec![format!("{feature}.rb"), format!("lib/{feature}.rb")])
        }
        _ => return Ok(None),
    };
    for candidate in candidates.iter().filter_map(|candidate| join_path(get_directory(path), candidate)) {
        if files.bytes(&candidate)?.is_some() {
            return Ok(Some(candidate));
        }
    }
    Ok(None)
}

fn list_pyproject_candidates(root: &Item) -> Vec<String> {
    let get_string = |keys: &[&str]| {
        let item = get_toml_item(root, keys)?;
        item.as_str().or_else(|| item.as_array()?.get(0)?.as_str())
    };
    if get_string(&["project", "version"]).is_some() {
        return Vec::new();
    }
    let path = get_string(&["tool", "hatch", "version", "path"])
        .or_else(|| get_string(&["tool", "pdm", "version", "path"]))
        .or_else(|| get_string(&["tool", "setuptools", "dynamic", "version", "file"]));
    if let Some(path) = path {
        return vec![path.into()];
    }
    if let Some(attribute) = get_string(&["tool", "setuptools", "dynamic", "version", "attr"]) {
        return list_module_paths(attribute);
    }
    let is_flit =
        get_string(&["build-system", "build-backend"]).is_some_and(|backend| backend.starts_with("flit_core"));
    let module = get_string(&["tool", "flit", "module", "name"]).or_else(|| get_string(&["project", "name"]));
    let module = module.filter(|_| is_flit).map(|module| module.replace('-', "_"));
    module.map_or(Vec::new(), |module| list_module_paths(&format!("{module}.__version__")))
}

/// The files that may define `attribute`, such as `kit.__version__`. A package often imports it from a module.
fn list_module_paths(attribute: &str) -> Vec<String> {
    let module = attribute.rsplit_once('.').map_or(attribute, |(module, _)| module).replace('.', "/");
    let suffixes = [".py", "/_version.py", "/__version__.py", "/__about__.py", "/__init__.py"];
    let list_paths = |root| suffixes.map(|suffix| format!("{root}{module}{suffix}"));
    ["", "src/", "lib/"].into_iter().flat_map(list_paths).collect()
}
