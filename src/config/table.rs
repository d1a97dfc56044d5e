//! The macro behind every table of the config.

/// Declares a config table with the default of each key.
macro_rules! tables {
    ($($(#[$meta:meta])* $name:ident { $($(#[$each:meta])* $key:ident: $type:ty $(= $default:expr)?,)+ })+) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$each])* pub $key: $type,)+
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: tables!(@default $($default)?),)+ }
            }
        }
    )+};
    (@default) => { Default::default() };
    (@default $value:expr) => { $value };
}
