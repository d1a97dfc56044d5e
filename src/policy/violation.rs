//! A rule of the gate that work breaks.

#[derive(Debug, PartialEq)]
pub struct Violation {
    pub rule: Rule,
    pub detail: String,
}

words! {
    Rule {
        NoEvidence = "no_evidence",
        NoChanges = "no_changes",
        OutOfScope = "out_of_scope",
        UnmetCriterion = "unmet_criterion",
        MissingDocs = "missing_docs",
        MissingOutput = "missing_output",
        Defect = "defect",
        WrongItem = "wrong_item",
        OversizedSplit = "oversized_split",
        WiderChild = "wider_child",
        BadChild = "bad_child",
        CheckFailed = "check_failed",
        Blocked = "blocked",
    }
}

impl std::fmt::Display for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.rule, self.detail)
    }
}
