//! `Stored` for the standard library's containers.

use super::Stored;
use serde::{Serialize, de::DeserializeOwned};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

impl<T: Stored> Stored for Option<T> {
    type Record = Option<T::Record>;

    fn to_record(&self) -> Self::Record {
        self.as_ref().map(T::to_record)
    }

    fn from_record(record: Self::Record) -> Self {
        record.map(T::from_record)
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    type Record = (A::Record, B::Record);

    fn to_record(&self) -> Self::Record {
        (self.0.to_record(), self.1.to_record())
    }

    fn from_record((first, second): Self::Record) -> Self {
        (A::from_record(first), B::from_record(second))
    }
}

/// A key is a scalar, and is stored verbatim.
impl<K: Clone + Ord + Serialize + DeserializeOwned, V: Stored> Stored for BTreeMap<K, V> {
    type Record = BTreeMap<K, V::Record>;

    fn to_record(&self) -> Self::Record {
        self.iter().map(|(key, value)| (key.clone(), value.to_record())).collect()
    }

    fn from_record(record: Self::Record) -> Self {
        record.into_iter().map(|(key, value)| (key, V::from_record(value))).collect()
    }
}

macro_rules! stored_as_sequence {
    ($($sequence:ident),+) => {
        $(impl<T: Stored> Stored for $sequence<T> where Self: FromIterator<T> {
            type Record = Vec<T::Record>;

            fn to_record(&self) -> Self::Record {
                self.iter().map(T::to_record).collect()
            }

            fn from_record(record: Self::Record) -> Self {
                record.into_iter().map(T::from_record).collect()
            }
        })+
    };
}

stored_as_sequence!(Vec, BTreeSet);

macro_rules! stored_as_box {
    ($($pointer:ident),+) => {
        $(impl<T: Stored> Stored for $pointer<T> {
            type Record = Box<T::Record>;

            fn to_record(&self) -> Self::Record {
                Box::new(T::to_record(self))
            }

            fn from_record(record: Self::Record) -> Self {
                Self::new(T::from_record(*record))
            }
        })+
    };
}

stored_as_box!(Box, Arc);
