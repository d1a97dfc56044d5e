//! The version in Maven, MSBuild and other XML manifests.

use super::source_error::SourceError;
use super::statement::{Statement, has_same_numbers};
use roxmltree::{Document, Node, ParsingOptions};

pub fn parse_xml<'a>(path: &str, text: &'a str) -> Result<Document<'a>, String> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    Document::parse_with_options(text, options).map_err(|error| format!("{path} is not XML: {error}"))
}

pub fn find_child<'a, 'input>(node: Node<'a, 'input>, name: &str) -> Option<Node<'a, 'input>> {
    node.children().find(|child| child.tag_name().name() == name)
}

/// An element's text without the blanks around it, as a slice of the file.
pub fn get_text<'input>(element: Node<'_, 'input>) -> Option<&'input str> {
    let texts = element.children().filter(Node::is_text);
    texts.map(|child| element.document().input_text()[child.range()].trim()).find(|text| !text.is_empty())
}

pub fn get_child_text<'input>(node: Node<'_, 'input>, name: &str) -> Option<&'input str> {
    get_text(find_child(node, name)?)
}

/// Empty if the document states no version in a known element.
pub fn find_statements(path: &str, text: &str) -> Result<Vec<Statement>, SourceError> {
    let document = parse_xml(path, text)?;
    let root = document.root_element();
    let version = match root.tag_name().name() {
        "Project" => return find_msbuild_statements(path, text, root),
        "project" if find_child(root, "artifactId").is_some() => return find_maven_statements(path, text, root),
        "plist" => root
            .descendants()
            .find(|key| get_text(*key) == Some("CFBundleShortVersionString"))
            .and_then(|key| get_text(key.next_sibling_element()?)),
        _ => get_child_text(find_child(root, "metadata").unwrap_or(root), "version"),
    };
    Ok(version.map(|version| Statement::from_version(text, version)).into_iter().collect())
}

fn find_maven_statements(path: &str, text: &str, project: Node) -> Result<Vec<Statement>, SourceError> {
    let Some(mut version) = get_child_text(project, "version") else {
        return Err(SourceError::NoVersion(format!(
            "{path} inherits its version: list the parent's pom.xml in `version_files` instead"
        )));
    };
    let get_property = |name: &str| get_child_text(find_child(project, "properties")?, name);
    if let Some((name, rest)) = version.strip_prefix("${").and_then(|reference| reference.split_once('}')) {
        // In `${revision}${sha1}${changelist}`, a build sets the others.
        if let Some(suffix) = get_property("changelist").filter(|_| rest.contains("${changelist}")) {
            return Err(format!(
                "{path} appends `{suffix}` to its version: empty `changelist`, or use `release.prepare`"
            )
            .into());
        }
        version = get_property(name).ok_or_else(|| {
            SourceError::NoVersion(format!(
                "{path} takes its version from `${{{name}}}`: list the file that sets it in `version_files` instead"
            ))
        })?;
    }
    let mut statements = vec![Statement::from_version(text, version)];
    if let Some(tag) = find_child(project, "scm").and_then(|scm| get_child_text(scm, "tag"))
        && let Some(prefix) = tag.strip_suffix(version).filter(|prefix| !prefix.ends_with(|c: char| c.is_ascii_digit()))
    {
        statements.push(Statement::from_version(text, &tag[prefix.len()..]));
    }
    Ok(statements)
}

fn find_msbuild_statements(path: &str, text: &str, project: Node) -> Result<Vec<Statement>, SourceError> {
    let groups = project.children().filter(|group| group.tag_name().name() == "PropertyGroup");
    let properties: Vec<_> = groups.flat_map(|group| group.children()).collect();
    let list_values = |name: &'static str| {
        let values =
            properties.iter().filter(move |node| node.tag_name().name() == name).filter_map(|node| get_text(*node));
        values.filter(|value| value.starts_with(|c: char| c.is_ascii_digit()) && !value.contains('$'))
    };
    const VERSION_NAMES: [&str; 4] = ["Version", "VersionPrefix", "PackageVersion", "InformationalVersion"];
    const ASSEMBLY_NAMES: [&str; 2] = ["FileVersion", "AssemblyVersion"];
    let Some(version) = VERSION_NAMES.into_iter().chain(ASSEMBLY_NAMES).flat_map(list_values).next() else {
        return Ok(Vec::new());
    };
    let is_fixed_suffix = |node: &&Node| {
        node.tag_name().name() == "VersionSuffix" && !node.ancestors().any(|node| node.has_attribute("Condition"))
    };
    if let Some(suffix) = properties.iter().filter(is_fixed_suffix).find_map(|node| get_text(*node))
        && !suffix.contains('$')
        && list_values("Version").next().is_none()
    {
        return Err(format!(
            "{path} appends `{suffix}` to its version: remove `VersionSuffix`, or use `release.prepare`"
        )
        .into());
    }
    let values = VERSION_NAMES.into_iter().flat_map(list_values);
    let mut statements: Vec<_> = values
        .filter(|value| has_same_numbers(value, version))
        .map(|value| Statement::from_version(text, value))
        .collect();
    for name in ASSEMBLY_NAMES {
        for value in list_values(name).filter(|value| has_same_numbers(value, version)) {
            // An assembly version such as 2.0.0.0 usually stays for the whole major version.
            let is_pinned = name == "AssemblyVersion" && value.ends_with(".0.0.0") && !statements.is_empty();
            if !is_pinned {
                statements.extend(split_into_numbers(text, value));
            }
        }
    }
    Ok(statements)
}

/// The statements of the first three numbers of `version`, a slice of `text` that can't take a pre-release.
pub fn split_into_numbers(text: &str, version: &str) -> Vec<Statement> {
    let numbers =
        version.split(|c: char| !c.is_ascii_digit()).take_while(|digits| !digits.is_empty()).take(3).enumerate();
    numbers.map(|(index, digits)| Statement::from_number(text, digits, index)).collect()
}
