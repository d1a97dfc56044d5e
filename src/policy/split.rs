//! A planner's split: new items only, few, and none wider than their parent.

use super::violation::{Rule, Violation};
use crate::model::globs;
use crate::model::{FileChange, Item, MAX_CHILDREN, Origin, Packet, Status};

pub fn find_violation(packet: &Packet, files: &[FileChange], children: &[Item]) -> Result<(), Violation> {
    let refuse = |rule, detail: String| Err(Violation { rule, detail });
    if let Some(file) =
        files.iter().find(|file| children.iter().all(|child| child.origin != Origin::File(file.path.clone())))
    {
        return refuse(Rule::OutOfScope, format!("a planner may only add items, and this changed {}", file.path));
    }
    if children.len() > MAX_CHILDREN {
        return refuse(
            Rule::OversizedSplit,
            format!("{} items are more than the {MAX_CHILDREN} that one split may have", children.len()),
        );
    }
    for child in children {
        let terms = &child.terms;
        let is_inside = |globs: &[String]| globs.iter().all(|glob| globs::is_within(glob, &packet.scope()));
        let is_scoped = packet.allowed_paths.is_empty()
            || !terms.allowed_paths.is_empty()
                && [&terms.allowed_paths, &terms.docs, &terms.outputs].iter().all(|globs| is_inside(globs));
        let faults = [
            (
                matches!(child.status, Status::Invalid(_)) || child.waits.is_some(),
                Rule::BadChild,
                "can't be read, or has a bad id or dependency",
            ),
            (child.status != Status::Ready, Rule::BadChild, "lacks the status that means agreed"),
            (terms.parent.as_ref() != Some(&packet.item), Rule::BadChild, "doesn't name this item as its `parent`"),
            (child.criteria.is_empty(), Rule::BadChild, "has no acceptance criteria"),
            (!is_scoped, Rule::WiderChild, "has paths that aren't inside its parent's `allowed_paths`"),
            (
                !packet.inherited.forbidden_paths.iter().all(|glob| globs::is_within(glob, &terms.forbidden_paths)),
                Rule::WiderChild,
                "drops some of its parent's `forbidden_paths`",
            ),
            (
                packet.inherited.budget_usd.is_some_and(|most| terms.budget_usd.is_none_or(|own| own > most)),
                Rule::WiderChild,
                "has a larger budget than its parent",
            ),
            (
                terms.risk < packet.risk || packet.human_review && !terms.human_review,
                Rule::WiderChild,
                "needs less review than its parent",
            ),
            (
                packet.data_class.is_some() && terms.data_class != packet.data_class,
                Rule::WiderChild,
                "doesn't keep its parent's `data_class`",
            ),
        ];
        if let Some((_, rule, what)) = faults.into_iter().find(|(applies, ..)| *applies) {
            let why = if let Status::Invalid(why) = &child.status { Some(why) } else { child.waits.as_ref() };
            return refuse(rule, format!("{} {what}{}", child.origin, crate::util::text::bracketed(why)));
        }
    }
    Ok(())
}
