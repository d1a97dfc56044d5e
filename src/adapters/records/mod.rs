//! The stored form of each domain type. No name in `model` reaches the database, the ledger or a file.
//!
//! To store a new field, add `#[serde(default)] "key" => field: Type` to its type's `record!`. Never change a key.

mod containers;
mod execution;
mod item;
mod ledger;
mod macros;
mod queue;
mod release;
mod values;

pub(super) use macros::{record, stored_verbatim};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};

/// A type that is stored as its `Record`.
pub trait Stored: Sized {
    type Record: Serialize + DeserializeOwned;

    fn to_record(&self) -> Self::Record;
    fn from_record(record: Self::Record) -> Self;
}

pub fn encode_json(value: &impl Stored) -> serde_json::Result<String> {
    serde_json::to_string(&value.to_record())
}

pub fn decode_json<T: Stored>(json: impl AsRef<[u8]>) -> serde_json::Result<T> {
    serde_json::from_slice(json.as_ref()).map(T::from_record)
}

/// For `#[serde(with = "records")]`.
pub fn serialize<S: Serializer>(value: &impl Stored, serializer: S) -> Result<S::Ok, S::Error> {
    value.to_record().serialize(serializer)
}

/// For `#[serde(with = "records")]`, and for reading a `serde_json::Value`.
pub fn deserialize<'de, T: Stored, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::Record::deserialize(deserializer).map(T::from_record)
}
