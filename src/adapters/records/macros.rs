//! Macros that implement `Stored`.

/// Generates a record type and both conversions from `"stored key" => field: Type` entries.
/// The conversions are exhaustive, so a field or variant without an entry is a compile error.
macro_rules! record {
    ($(#[$meta:meta])* struct $domain:ty {
        $($(#[$field_meta:meta])* $key:literal => $field:ident: $type:ty),+ $(,)?
    }) => {
        const _: () = {
            use $crate::adapters::records::Stored;

            #[derive(serde::Serialize, serde::Deserialize)]
            $(#[$meta])*
            pub struct Record {
                $($(#[$field_meta])* #[serde(rename = $key)] $field: <$type as Stored>::Record),+
            }

            impl Stored for $domain {
                type Record = Record;

                fn to_record(&self) -> Record {
                    Record { $($field: self.$field.to_record()),+ }
                }

                fn from_record(record: Record) -> Self {
                    Self { $($field: Stored::from_record(record.$field)),+ }
                }
            }
        };
    };
    ($(#[$meta:meta])* enum $domain:ty {
        $($(#[$variant_meta:meta])* $tag:literal => $variant:ident
            $(($($element:ident: $element_type:ty),+))?
            $({ $($(#[$field_meta:meta])* $key:literal => $field:ident: $type:ty),+ $(,)? })?
        ),+ $(,)?
    }) => {
        const _: () = {
            use $crate::adapters::records::Stored;

            #[derive(serde::Serialize, serde::Deserialize)]
            $(#[$meta])*
            pub enum Record {
                $($(#[$variant_meta])* #[serde(rename = $tag)] $variant
                    $(($(<$element_type as Stored>::Record),+))?
                    $({ $($(#[$field_meta])* #[serde(rename = $key)] $field: <$type as Stored>::Record),+ })?
                ),+
            }

            impl Stored for $domain {
                type Record = Record;

                fn to_record(&self) -> Record {
                    match self {
                        $(Self::$variant $(($($element),+))? $({ $($field),+ })? => {
                            Record::$variant $(($($element.to_record()),+))? $({ $($field: $field.to_record()),+ })?
                        })+
                    }
                }

                fn from_record(record: Record) -> Self {
                    match record {
                        $(Record::$variant $(($($element),+))? $({ $($field),+ })? => {
                            Self::$variant
                                $(($(Stored::from_record($element)),+))?
                                $({ $($field: Stored::from_record($field)),+ })?
                        })+
                    }
                }
            }
        };
    };
}

/// Makes each type its own record. Only for a type whose serde form is already fixed.
macro_rules! stored_verbatim {
    ($($type:ty),+ $(,)?) => {
        $(impl $crate::adapters::records::Stored for $type {
            type Record = Self;

            fn to_record(&self) -> Self {
                self.clone()
            }

            fn from_record(record: Self) -> Self {
                record
            }
        })+
    };
}

pub(in crate::adapters) use {record, stored_verbatim};
