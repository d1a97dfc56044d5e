//! The gate: what work must satisfy before anything is pushed.

use super::approval_triggers::list_approval_reasons;
use crate::config::Config;
use crate::model::globs::Globs;
use crate::model::{ChangeKind, Evidence, EvidenceStatus, FileChange, GateResult, Inspection, Origin, Packet, Role};
use crate::policy::violation::{Rule, Violation};
use crate::util::text::format_list;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Pass(Box<GateResult>),
    /// The worker says that it can't go on.
    Blocked(String),
    /// The work holds this secret's value.
    Secret(String),
    Fail(Violation),
}

pub fn evaluate_work(
    packet: &Packet,
    evidence: &Result<Evidence, String>,
    measured: &Inspection,
    config: &Config,
) -> Verdict {
    if let Some(name) = &measured.secret {
        return Verdict::Secret(name.clone());
    }
    let evidence = match evidence {
        Ok(evidence) if evidence.status == EvidenceStatus::Blocked => {
            return Verdict::Blocked(evidence.summary.clone());
        }
        Ok(evidence) => evidence,
        Err(problem) => return Verdict::Fail(Violation { rule: Rule::NoEvidence, detail: problem.clone() }),
    };
    // The item's own file is rewritten in the candidate, so edits to it are neither work nor a breach.
    let is_own = |file: &&FileChange| matches!(&packet.origin, Origin::File(own) if *own == file.path);
    let files: Vec<_> = measured.files.iter().filter(|file| !is_own(file)).cloned().collect();
    match find_violation(packet, evidence, &files, measured) {
        Err(violation) => Verdict::Fail(violation),
        Ok(()) => {
            let reasons = list_approval_reasons(packet, evidence, &files, measured, config);
            Verdict::Pass(Box::new(GateResult {
                needs_person: if reasons.is_empty() { None } else { Some(reasons.join("; ")) },
                evidence: Some(evidence.clone()),
                files,
                ..GateResult::default()
            }))
        }
    }
}

fn find_violation(
    packet: &Packet,
    evidence: &Evidence,
    files: &[FileChange],
    measured: &Inspection,
) -> Result<(), Violation> {
    let refuse = |rule, what: &str, names: Vec<&str>| match names.is_empty() {
        true => Ok(()),
        false => Err(Violation { rule, detail: format!("{what}{}", format_list(&names)) }),
    };
    let bad_glob = |detail| Violation { rule: Rule::OutOfScope, detail };
    if let Some(other) = evidence.item.as_ref().filter(|item| **item != packet.item) {
        return Err(Violation { rule: Rule::WrongItem, detail: format!("the evidence is for item {other}") });
    }
    refuse(Rule::Defect, "", measured.capture_defects.iter().map(String::as_str).collect())?;
    if files.is_empty() {
        return Err(Violation { rule: Rule::NoChanges, detail: "the work doesn't differ from the base".into() });
    }
    if packet.role == Role::Planner {
        return super::split::find_violation(packet, files, &measured.children);
    }
    let paths = || files.iter().map(|file| file.path.as_str());
    let forbidden = Globs::any_case(&packet.forbidden_paths).map_err(bad_glob)?;
    refuse(Rule::OutOfScope, "forbidden paths changed: ", paths().filter(|path| forbidden.matches(path)).collect())?;
    if !packet.allowed_paths.is_empty() {
        let allowed = Globs::new(&packet.scope()).map_err(bad_glob)?;
        refuse(
            Rule::OutOfScope,
            "paths outside allowed_paths changed: ",
            paths()
                .filter(|path| !allowed.matches(path) && !measured.added_fragments.iter().any(|added| added == path))
                .collect(),
        )?;
    }
    refuse(Rule::Defect, "", measured.defects.iter().map(String::as_str).collect())?;

    let is_met = |n| {
        let mut claims = evidence.criteria.iter().filter(|claim| claim.n == n).peekable();
        claims.peek().is_some() && claims.all(|claim| claim.met)
    };
    let unmet: Vec<_> = packet.criteria.iter().filter(|criterion| !is_met(criterion.n)).collect();
    let unmet: Vec<_> = unmet.iter().map(|criterion| format!("{} ({})", criterion.n, criterion.text)).collect();
    refuse(Rule::UnmetCriterion, "criteria not reported as met: ", unmet.iter().map(String::as_str).collect())?;

    for (rule, globs) in [(Rule::MissingDocs, &packet.docs), (Rule::MissingOutput, &packet.outputs)] {
        for glob in globs {
            let wanted = Globs::new(std::slice::from_ref(glob)).map_err(bad_glob)?;
            if !files.iter().any(|file| file.kind != ChangeKind::Deleted && wanted.matches(&file.path)) {
                return Err(Violation { rule, detail: format!("no file matching {glob} was added or changed") });
            }
        }
    }
    Ok(())
}
