//! The repository's settings and branch protection, as one `BranchRules`.

use super::Gitea;
use crate::adapters::forge::SAMPLE_WORK_BRANCHES;
use crate::adapters::http::escape;
use crate::model::{BranchRules, MergeMethod, PortResult};
use crate::util::json::{count, each, text};
use serde_json::Value;

/// Each method, with its field and its name in the repository's settings.
const MERGE_STYLES: [(MergeMethod, &str, &str); 4] = [
    (MergeMethod::Squash, "allow_squash_merge", "Create squash commit"),
    (MergeMethod::Merge, "allow_merge_commits", "Create merge commit"),
    (MergeMethod::Rebase, "allow_rebase", "Rebase, then fast-forward"),
    (MergeMethod::FastForward, "allow_fast_forward_only_merge", "Fast-forward only"),
];

/// `enforces_up_to_date` stays false: `block_on_outdated_branch` takes effect only some time after the base moves.
fn parse_branch_rules(base: &str, repository: &Value, branch: &Value) -> BranchRules {
    let mut rules = BranchRules { review_required: count(&branch["required_approvals"]) > 0, ..BranchRules::default() };
    if branch["enable_status_check"] == true {
        rules.required_checks = each(&branch["status_check_contexts"]).map(text).collect();
    }
    for (method, field, setting) in MERGE_STYLES {
        // A server that lacks the field lacks the merge style.
        if repository[field] != true {
            let reason = format!("the merge style \"{setting}\" is off in the repository's settings");
            rules.refuse_methods(&[method], &reason);
        }
    }
    if repository["archived"] == true {
        rules.block("the repository is archived");
    } else if repository["has_pull_requests"] == false {
        rules.block("\"Enable Repository Pull Requests\" is off in the repository's settings");
    } else if repository["permissions"]["push"] == false {
        rules.block("the token's account lacks write permission in the repository");
    } else if branch["user_can_merge"] == false {
        rules.block(&format!("the merge allowlist of the protection rule for {base} excludes the token's account"));
    }
    rules
}

/// Why work branches can't be pushed. Of the `protections`, which are in order of priority, the first match applies.
fn find_work_branch_restriction(protections: &Value) -> Option<String> {
    let protection = each(protections).find(|protection| {
        let glob = globset::GlobBuilder::new(&text(&protection["rule_name"])).literal_separator(true).build();
        glob.is_ok_and(|glob| SAMPLE_WORK_BRANCHES.iter().all(|name| glob.compile_matcher().is_match(name)))
    })?;
    let (_, setting) = [("enable_push", "Disable Push"), ("enable_force_push", "Disable Force Push")]
        .into_iter()
        .find(|(field, _)| protection[field] != true)?;
    let name = text(&protection["rule_name"]);
    Some(format!("\"{setting}\" is set in the protection rule `{name}`, which matches aidlc/* branches"))
}

impl Gitea {
    pub(super) fn get_branch(&self, name: &str) -> PortResult<Value> {
        self.api.get(&format!("branches/{}", escape(name)))?.json()
    }

    pub(super) fn read_branch_rules(&self, base: &str) -> PortResult<BranchRules> {
        let repository: Value = self.api.get("")?.json()?;
        let mut rules = parse_branch_rules(base, &repository, &self.get_branch(base)?);
        // Only an admin may read the rules for tags, or for a branch that doesn't exist yet.
        rules.may_restrict_tags = repository["permissions"]["admin"] == true;
        if repository["permissions"]["admin"] == true
            && let Some(protections) = self.api.get("branch_protections")?.json_unless(&[403, 404])?
            && let Some(restriction) = find_work_branch_restriction(&protections)
        {
            rules.block(&restriction);
        }
        Ok(rules)
    }
}
