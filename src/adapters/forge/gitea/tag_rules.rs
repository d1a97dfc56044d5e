//! Protected tags.

use super::Gitea;
use crate::model::PortResult;
use crate::util::json::{each, text};
use serde_json::Value;

/// A pattern is a glob whose `*` also matches `/`, or a regular expression between slashes.
fn is_match(pattern: &str, tag: &str) -> bool {
    match pattern.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
        Some(expression) => regex_lite::Regex::new(expression).is_ok_and(|regex| regex.is_match(tag)),
        None => globset::Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(tag)),
    }
}

/// Why `login` may not create `tag`: rules match it, and none allows the account. It may be in any allowed team.
pub(super) fn describe_tag_refusal(protections: &[Value], login: &str, tag: &str) -> Option<String> {
    let mut matching =
        protections.iter().filter(|protection| is_match(&text(&protection["name_pattern"]), tag)).peekable();
    let pattern = text(&matching.peek()?["name_pattern"]);
    let may_be_allowed = matching.any(|protection| {
        each(&protection["whitelist_usernames"]).any(|name| text(name).eq_ignore_ascii_case(login))
            || each(&protection["whitelist_teams"]).next().is_some()
    });
    (!may_be_allowed).then(|| {
        format!("the forge would refuse a tag such as {tag}: the tag protection `{pattern}` does not allow {login}")
    })
}

impl Gitea {
    pub(super) fn list_tag_protections(&self) -> PortResult<Vec<Value>> {
        Ok(self.api.get("tag_protections")?.json_unless(&[403, 404])?.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::describe_tag_refusal;
    use serde_json::json;

    #[test]
    fn a_tag_is_refused_if_rules_match_it_and_none_allows_the_account() {
        let create_rule = |pattern, user| json!({"name_pattern": pattern, "whitelist_usernames": [user]});
        for (protections, expected) in [
            (vec![create_rule("*", "owner")], true),
            (vec![create_rule(r"/\Aui\/v\d/", "owner")], true),
            (vec![create_rule("v*", "owner")], false),
            (vec![create_rule("*", "owner"), create_rule("{ui,api}/*", "Bot")], false),
            (vec![json!({"name_pattern": "*", "whitelist_teams": ["release"]})], false),
        ] {
            assert_eq!(describe_tag_refusal(&protections, "bot", "ui/v1.0.1").is_some(), expected, "{protections:?}");
        }
    }
}
