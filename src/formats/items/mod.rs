//! Items as text.

mod archive;
mod fields;
pub mod markdown;
mod project;
mod yaml;

pub use archive::add_archived_dependencies;
pub use markdown::{MAX_ITEM_BYTES, mark_done, parse_file};
pub use project::{Project, has_item_name};
