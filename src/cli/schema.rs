//! `schema`.

use crate::config::Config;
use crate::model::{Evidence, Packet};
use schemars::schema_for;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Packet,
    Evidence,
    Config,
}

pub fn text(format: Format) -> String {
    let schema = match format {
        Format::Packet => schema_for!(Packet),
        Format::Evidence => schema_for!(Evidence),
        Format::Config => schema_for!(Config),
    };
    format!("{:#}", schema.as_value())
}
