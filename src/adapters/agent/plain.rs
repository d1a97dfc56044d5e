//! Any program: all output is progress, and two kinds of JSON line mean something.

use super::{Adapter, Signal, Stream, dollars};
use crate::model::{ExitReason, later};
use serde_json::Value;
use std::time::Duration;

pub struct Plain;

impl Adapter for Plain {
    fn event(&mut self, event: &Value, signals: &mut Vec<Signal>) {
        match event["aidlc"].as_str() {
            Some("cost") => signals.extend(dollars(&event["usd"]).map(Signal::Total)),
            Some("slow_down") => {
                let wait =
                    event["retry_after_s"].as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                signals
                    .push(Signal::Result(ExitReason::SlowDown(wait.map(|wait| later(jiff::Timestamp::now(), wait)))));
            }
            _ => {}
        }
    }

    fn read(&mut self, _: Stream, lines: String, signals: &mut Vec<Signal>) -> String {
        let is_for_aidlc = |line: &&str| line.contains("\"aidlc\"");
        let last_message = lines.lines().rev().find(|line| !line.trim().is_empty() && !is_for_aidlc(line));
        signals.push(last_message.map_or(Signal::Progress, |line| Signal::Said(line.into())));
        if is_for_aidlc(&lines.as_str()) {
            for event in lines.lines().filter(is_for_aidlc).filter_map(|line| serde_json::from_str(line).ok()) {
                self.event(&event, signals);
            }
        }
        lines
    }
}
