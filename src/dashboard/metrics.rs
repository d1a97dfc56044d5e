//! The Prometheus metrics.

use crate::app::queries::{QueueState, Row, Status};
use crate::policy::item_state::ItemState;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

fn count_by_state(
    states: &[&'static str],
    count: impl Fn(&str) -> usize,
) -> Family<[(&'static str, &'static str); 1], Gauge> {
    let family = Family::<_, Gauge>::default();
    for state in states {
        family.get_or_create(&[("state", *state)]).set(count(state) as i64);
    }
    family
}

pub fn format_metrics(status: &Status, rows: &[Row]) -> String {
    let mut registry = Registry::with_prefix("aidlc");
    let queue_states = count_by_state(QueueState::WORDS, |state| usize::from(status.queue.state.as_str() == state));
    registry.register("queue_state", "1 for the state that the queue is in", queue_states);
    let items = count_by_state(ItemState::WORDS, |state| rows.iter().filter(|row| row.state.as_str() == state).count());
    registry.register("items", "Items in each state", items);
    for (name, help, value) in [
        ("needs_person", "Items that wait for a person", status.needs_you.len() as i64),
        ("day_attempts", "Attempts in the last 24 hours", status.day.attempts as i64),
        ("last_run_timestamp_seconds", "When a run last began", status.last_run.map_or(0, |at| at.as_second())),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    for (name, help, usd) in [
        ("day_spent_usd", "Spent in the last 24 hours", status.day.spent_usd),
        ("day_reserved_usd", "Allowances of running attempts", status.day.reserved_usd),
        ("day_limit_usd", "limits.day_usd", status.day.limit_usd),
    ] {
        registry.register(name, help, ConstGauge::new(f64::from(usd)));
    }
    let mut text = String::new();
    // Writing to a `String` can't fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
    text
}
