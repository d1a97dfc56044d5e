//! The macros behind the declaration of the ports.

/// A method with a default is one that an adapter may have no use for.
macro_rules! port_method {
    ($(#[$doc:meta])* fn $name:ident($($arg:ident: $type:ty),*) -> $output:ty) => {
        $(#[$doc])* #[allow(clippy::ptr_arg, clippy::borrowed_box)]
        fn $name(&self, $($arg: &$type),*) -> PortResult<$output>;
    };
    ($(#[$doc:meta])* fn $name:ident($($arg:ident: $type:ty),*) -> $output:ty = $default:expr) => {
        $(#[$doc])* #[allow(clippy::ptr_arg, unused_variables)]
        fn $name(&self, $($arg: &$type),*) -> PortResult<$output> {
            $default
        }
    };
}

macro_rules! mark_request {
    (Guarded $variant:ident) => {};
    ($marker:ident $variant:ident) => {
        impl $marker for requests::$variant {}
    };
}

macro_rules! ports {
    ($($(#[$port_doc:meta])* $field:ident: $port:ident {
        $($(#[$doc:meta])* $kind:ident $variant:ident = fn $name:ident($($arg:ident: $type:ty),*) -> $output:ty $(= $default:expr)?;)+
    })+) => {
        $($(#[$port_doc])* pub trait $port: Send + Sync {
            $(port_method!($(#[$doc])* fn $name($($arg: $type),*) -> $output $(= $default)?);)+
        })+

        /// One mock of each port.
        #[cfg(test)]
        #[allow(clippy::ptr_arg, clippy::borrowed_box, non_camel_case_types, unused_imports)]
        pub mod mocks {
            use super::*;
            // mockall rejects a type that is a macro fragment, so each parameter's type gets an alias.
            $($(pub mod $name {
                use super::*;
                $(pub type $arg = $type;)*
                pub type Output = $output;
            })+)+
            $(mockall::mock! {
                pub $port {}
                impl $port for $port {
                    $(fn $name(&self, $($arg: &$name::$arg),*) -> PortResult<$name::Output>;)+
                }
            })+
        }

        #[derive(Clone)]
        pub struct Ports {
            $(pub $field: Arc<dyn $port>,)+
        }

        #[derive(Clone, Debug, PartialEq)]
        #[allow(clippy::large_enum_variant)]
        pub enum Request {
            $($($variant($($type),*),)+)+
        }

        #[derive(Clone, Debug)]
        #[allow(clippy::large_enum_variant)]
        pub enum Response {
            $($($variant($output),)+)+
        }

        /// One type for each request, with its arguments in order.
        pub mod requests {
            use super::*;
            $($($(#[$doc])* pub struct $variant($(pub $type),*);)+)+
        }

        $($(
            impl TypedRequest for requests::$variant {
                type Output = $output;

                fn into_request(self) -> Request {
                    let Self($($arg),*) = self;
                    Request::$variant($($arg),*)
                }

                fn extract_output(response: &Response) -> Option<&$output> {
                    if let Response::$variant(output) = response { Some(output) } else { None }
                }
            }

            mark_request!($kind $variant);
        )+)+

        impl Request {
            pub fn is_query(&self) -> bool {
                match self { $($(Self::$variant(..) => stringify!($kind) == "Query",)+)+ }
            }

            pub fn get_name(&self) -> &'static str {
                match self { $($(Self::$variant(..) => stringify!($name),)+)+ }
            }

            /// The field of `Ports` that performs it.
            fn get_port_name(&self) -> &'static str {
                match self { $($(Self::$variant(..) => stringify!($field),)+)+ }
            }
        }

        impl Ports {
            /// Blocks until the adapter responds.
            pub fn perform(&self, request: &Request) -> PortResult<Response> {
                match request {
                    $($(Request::$variant($($arg),*) => self.$field.$name($($arg),*).map(Response::$variant),)+)+
                }
            }
        }
    };
}
