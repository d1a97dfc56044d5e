//! The rulesets for tags, and releases.

use super::GitHub;
use super::branch_rules::rejects_name;
use crate::adapters::forge::wire;
use crate::model::{ForgeRelease, PortResult};
use crate::util::json::{each, text};
use serde_json::Value;

/// Why `ruleset` refuses the token's push of a new `tag`, if it does.
pub(super) fn describe_tag_refusal(ruleset: &Value, tag: &str) -> Option<String> {
    let name = format!("refs/tags/{tag}");
    let is_match = |pattern: &Value| {
        let glob = globset::GlobBuilder::new(&text(pattern)).literal_separator(true).build();
        pattern == "~ALL" || glob.is_ok_and(|glob| glob.compile_matcher().is_match(&name))
    };
    let patterns = &ruleset["conditions"]["ref_name"];
    let is_binding = matches!(ruleset["current_user_can_bypass"].as_str(), Some("never" | "pull_requests_only"));
    if !is_binding || !each(&patterns["include"]).any(is_match) || each(&patterns["exclude"]).any(is_match) {
        return None;
    }
    let setting = each(&ruleset["rules"]).find_map(|rule| match rule["type"].as_str()? {
        "creation" => Some("Restrict creations"),
        "tag_name_pattern" if rejects_name(&rule["parameters"], tag) => Some("Restrict tag names"),
        _ => None,
    })?;
    Some(format!(
        "the forge would refuse a tag such as {tag}: \"{setting}\" is set in the ruleset `{}`, and its bypass list lacks \
         the token's account",
        text(&ruleset["name"])
    ))
}

impl GitHub {
    /// The active ones, with their rules. Free private repositories and older servers have none.
    pub(super) fn list_tag_rulesets(&self) -> PortResult<Vec<Value>> {
        let summaries: Option<Vec<Value>> =
            self.api.list_unless("rulesets?includes_parents=true", None, &[403, 404])?;
        let active = summaries
            .iter()
            .flatten()
            .filter(|summary| summary["target"] == "tag" && summary["enforcement"] == "active");
        let mut rulesets = Vec::new();
        for id in active.filter_map(|summary| summary["id"].as_u64()) {
            rulesets.extend(self.api.get(&format!("rulesets/{id}"))?.json_unless::<Value>(&[403, 404])?);
        }
        Ok(rulesets)
    }

    /// A draft does not stop a second release of its tag, and only the list of releases shows it.
    pub(super) fn publish_release(&self, release: &ForgeRelease) -> PortResult<()> {
        let newest: Vec<Value> = self.api.get("releases?per_page=100")?.json_unless(&[404])?.unwrap_or_default();
        let existing = newest.iter().filter(|existing| existing["tag_name"] == release.tag);
        match existing.min_by_key(|existing| existing["draft"] == true) {
            Some(existing) => wire::publish_if_draft(&self.api, existing, release),
            None => wire::create_release(&self.api, release, &[]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::describe_tag_refusal;
    use serde_json::json;

    #[test]
    fn a_ruleset_refuses_a_tag_only_if_it_matches_binds_and_restricts_creation() {
        let require_prefix =
            |prefix| json!({"type": "tag_name_pattern", "parameters": {"operator": "starts_with", "pattern": prefix}});
        for (include, exclude, bypass, rule, expected) in [
            ("~ALL", "", "never", json!({"type": "creation"}), true),
            ("refs/tags/**/v*", "", "pull_requests_only", json!({"type": "creation"}), true),
            ("refs/tags/*", "", "never", json!({"type": "creation"}), false),
            ("~ALL", "refs/tags/ui/*", "never", json!({"type": "creation"}), false),
            ("~ALL", "", "always", json!({"type": "creation"}), false),
            ("~ALL", "", "never", json!({"type": "deletion"}), false),
            ("~ALL", "", "never", require_prefix("v"), true),
            ("~ALL", "", "never", require_prefix("ui/"), false),
        ] {
            let conditions = json!({"ref_name": {"include": [include], "exclude": [exclude]}});
            let ruleset = json!({"conditions": conditions, "current_user_can_bypass": bypass, "rules": [rule]});
            assert_eq!(describe_tag_refusal(&ruleset, "ui/v1.0.1").is_some(), expected, "{ruleset}");
        }
    }
}
