//! Finds the bytes of string values in TOML and JSON.

use crate::util::text::without_bom;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::ops::Range;
use toml_edit::{Document, Item};

/// A range of bytes in a file.
pub type Span = Range<usize>;

/// The span of `part`, which is a slice of `text`.
pub fn get_span(text: &str, part: &str) -> Span {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

pub fn parse_toml<'a>(path: &str, text: &'a str) -> Result<Document<&'a str>, String> {
    Document::parse(text).map_err(|error| format!("{path} is not TOML: {}", error.message()))
}

pub fn get_toml_item<'a>(item: &'a Item, keys: &[&str]) -> Option<&'a Item> {
    keys.iter().try_fold(item, |item, key| item.get(key))
}

/// The span of a string's content, inside its quotes. None for another type, or a string with escapes.
pub fn get_toml_span(text: &str, item: &Item) -> Option<Span> {
    let (value, span) = (item.as_str()?, item.span()?);
    let start = span.start + text.get(span)?.find(value)?;
    Some(start..start + value.len())
}

/// A JSON value as a slice of its file's text.
#[derive(Clone, Copy)]
pub struct JsonSlice<'a>(&'a str);

pub type JsonObject<'a> = BTreeMap<String, JsonSlice<'a>>;

pub fn parse_json<'a>(path: &str, text: &'a str) -> Result<JsonObject<'a>, String> {
    parse_object(without_bom(text)).map_err(|error| format!("{path} is not a JSON object: {error}"))
}

fn parse_object(text: &str) -> serde_json::Result<JsonObject<'_>> {
    let object: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
    Ok(object.into_iter().map(|(key, value)| (key, JsonSlice(value.get()))).collect())
}

/// The entries of the object at `key`. Empty if it is missing or has another type.
pub fn get_json_object<'a>(object: &JsonObject<'a>, key: &str) -> JsonObject<'a> {
    object.get(key).and_then(|value| parse_object(value.0).ok()).unwrap_or_default()
}

/// The string at `key`, inside its quotes and with its escapes.
pub fn get_json_string<'a>(object: &JsonObject<'a>, key: &str) -> Option<&'a str> {
    object.get(key)?.0.strip_prefix('"')?.strip_suffix('"')
}

pub fn decode_json_value(object: &JsonObject, key: &str) -> serde_json::Value {
    object.get(key).and_then(|value| serde_json::from_str(value.0).ok()).unwrap_or_default()
}
