//! What a worker claims about its work. None of it is taken on trust.

use super::Level;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

pub const MAX_EVIDENCE_BYTES: u64 = 1 << 20;

words! {
    EvidenceStatus {
        Done = "done",
        Blocked = "blocked",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Evidence {
    /// The format's version; 1 if absent.
    pub version: Option<u32>,
    /// If given, it must be the packet's item.
    #[serde(default, deserialize_with = "text_or_number")]
    pub item: Option<super::ItemId>,
    pub status: EvidenceStatus,
    pub summary: String,
    #[serde(default, deserialize_with = "one_or_many")]
    pub criteria: Vec<CriterionClaim>,
    /// The docs that changed, or why none had to.
    #[serde(default, deserialize_with = "one_or_many")]
    #[schemars(with = "crate::model::List")]
    pub docs: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub gaps: Vec<String>,
    /// As claimed. aidlc measures the real ones, and shows both.
    #[serde(default, deserialize_with = "one_or_many")]
    pub changed_files: Vec<String>,
    /// As claimed. aidlc runs the required ones itself.
    #[serde(default, deserialize_with = "one_or_many")]
    pub checks_run: Vec<String>,
    pub confidence: Option<Level>,
    pub next: Option<String>,
    pub human_review: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct CriterionClaim {
    #[serde(deserialize_with = "quoted_or_not")]
    pub n: usize,
    #[serde(deserialize_with = "quoted_or_not")]
    pub met: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Evidence {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut reader = serde_json::Deserializer::from_str(crate::util::text::without_bom(text));
        let evidence: Self = serde_path_to_error::deserialize(&mut reader).map_err(|error| error.to_string())?;
        reader.end().map_err(|error| error.to_string())?;
        if evidence.version.is_some_and(|version| version != super::CONTRACT_VERSION) {
            return Err(format!("`version` must be {}", super::CONTRACT_VERSION));
        }
        if evidence.summary.trim().is_empty() { Err("`summary` is empty".into()) } else { Ok(evidence) }
    }
}

fn one_or_many<'de, D: Deserializer<'de>, T: serde::de::DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let values = match Value::deserialize(deserializer)? {
        Value::Null => Vec::new(),
        Value::String(text) if text.is_empty() => Vec::new(),
        Value::Array(values) => values,
        value => vec![value],
    };
    values.into_iter().map(|value| T::deserialize(value).map_err(serde::de::Error::custom)).collect()
}

/// Reads `1`, `1.0` and `"1"` alike, and `true` and `"True"`.
fn quoted_or_not<'de, D: Deserializer<'de>, T: std::str::FromStr>(deserializer: D) -> Result<T, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let parsed = bare(&value).trim().trim_end_matches(".0").to_lowercase().parse();
    parsed.map_err(|_| {
        serde::de::Error::custom(format!(r#"{value} doesn't fit a criterion such as {{"n": 1, "met": true}}"#))
    })
}

fn bare(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn text_or_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<super::ItemId>, D::Error> {
    let value = Option::<Value>::deserialize(deserializer)?;
    value.map(|value| bare(&value).parse().map_err(serde::de::Error::custom)).transpose()
}

pub fn find_review_request(evidence: &Evidence) -> Option<&'static str> {
    let asks = (evidence.human_review == Some(true)).then_some("the worker asks for a review");
    asks.or((evidence.confidence == Some(Level::Low)).then_some("the worker's confidence is low"))
}
