//! The canonical form that an item's digest hashes.
//!
//! It is frozen: a different digest for an unchanged item would hold all work in progress as `item_changed`.
//! A new constraint may enter the form only for items that set it.

use super::{Digest, Item, ItemConstraints};
use serde_json::json;

pub(super) fn compute_digest(item: &Item) -> Digest {
    // No `..`, so that a new field is a compile error here.
    let ItemConstraints {
        parent,
        allowed_paths,
        forbidden_paths,
        checks,
        docs,
        outputs,
        stop_if,
        escalate_if,
        next,
        role,
        agent,
        risk,
        data_class,
        human_review,
        budget_usd,
        slots,
        slots_reason,
        defer_release,
    } = &item.terms;
    let constraints = [
        ("parent", json!(parent)),
        ("allowed_paths", json!(allowed_paths)),
        ("forbidden_paths", json!(forbidden_paths)),
        ("checks", json!(checks)),
        ("docs", json!(docs)),
        ("outputs", json!(outputs)),
        ("stop_if", json!(stop_if)),
        ("escalate_if", json!(escalate_if)),
        ("next", json!(next)),
        ("role", json!(role)),
        ("agent", json!(agent)),
        ("risk", json!(risk)),
        ("data_class", json!(data_class)),
        ("human_review", json!(human_review)),
        ("budget_usd", json!(budget_usd)),
        ("slots", json!(slots)),
        ("slots_reason", json!(slots_reason)),
        ("defer_release", json!(defer_release)),
    ];
    let constraints = constraints.map(|(key, value)| format!("\"{key}\":{value}")).join(",");
    let fields = [json!(item.title), json!(item.kind), json!(item.body), json!(item.dependencies)];
    let fields = fields.map(|value| value.to_string()).join(",");
    Digest::of(format!("[{fields},{{{constraints}}}]"))
}
