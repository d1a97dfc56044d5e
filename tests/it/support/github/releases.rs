//! Releases, and the ruleset for tags.
//!
//! As in GitHub's docs, only the list shows a draft, and a draft does not stop another release of its tag.

use super::{Model, full};
use crate::support::http::{Request, Response};
use serde_json::{Value, json};

impl Model {
    pub fn add_release(&mut self, tag: &str, body: &str, is_draft: bool) -> Value {
        let release =
            full("release", json!({"id": self.id(), "tag_name": tag, "name": tag, "body": body, "draft": is_draft}));
        self.releases.push(release.clone());
        release
    }

    fn find_published_release(&self, tag: &str) -> Option<&Value> {
        self.releases.iter().find(|release| release["tag_name"] == tag && release["draft"] == false)
    }

    /// A list of rulesets omits their conditions and rules.
    fn get_tag_ruleset(&self, is_summary: bool) -> Option<Value> {
        let pattern = format!("refs/tags/{}*", self.restricted_tag_prefix?);
        let mut ruleset = json!({"id": 43, "name": "Release tags", "target": "tag", "source": "acme/widget", "enforcement": "active"});
        if !is_summary {
            ruleset["conditions"] = json!({"ref_name": {"include": [pattern], "exclude": []}});
            ruleset["rules"] = json!([{"type": "creation"}]);
            ruleset["current_user_can_bypass"] = self.ruleset_bypass.into();
        }
        Some(ruleset)
    }

    pub(super) fn find_tag_refusal(&self, tag: &str) -> Option<String> {
        let is_refused = tag.starts_with(self.restricted_tag_prefix?) && self.is_bound_by_rulesets(true);
        is_refused.then(|| "Cannot create ref due to creations being restricted.".into())
    }

    pub(super) fn route_releases(&mut self, request: &Request, parts: &[&str]) -> Option<Response> {
        Some(match (request.method.as_str(), parts) {
            ("GET", ["rulesets"]) => self.page(request, self.get_tag_ruleset(true).into_iter().collect(), None),
            ("GET", ["rulesets", "43"]) => Response::json(200, self.get_tag_ruleset(false)?),
            ("GET", ["releases"]) => self.page(request, self.releases.iter().rev().cloned().collect(), None),
            ("GET", ["releases", "tags", tag]) => match self.find_published_release(tag) {
                Some(release) => Response::json(200, release.clone()),
                None => Response::message(404, "Not Found"),
            },
            ("POST", ["releases"]) => {
                let (tag, body) = (request.json["tag_name"].as_str()?, request.json["body"].as_str()?);
                // GitHub would make the missing tag at the branch's tip, which aidlc must never rely on.
                self.try_git(&["rev-parse", "--verify", &format!("refs/tags/{tag}")])?;
                if body.chars().count() > 125_000 {
                    return Some(Response::message(422, "body is too long"));
                }
                if self.find_published_release(tag).is_some() {
                    return Some(Response::message(422, "Validation Failed"));
                }
                Response::json(201, self.add_release(tag, body, false))
            }
            ("PATCH", ["releases", id]) => {
                let id: u64 = id.parse().ok()?;
                let release = self.releases.iter_mut().find(|release| release["id"] == id)?;
                release.as_object_mut()?.extend(request.json.as_object()?.clone());
                Response::json(200, release.clone())
            }
            _ => return None,
        })
    }
}
