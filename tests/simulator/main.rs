//! A deterministic simulator: the real scheduler, rules and SQLite over a simulated world, from a seed.
//!
//! `AIDLC_SEEDS=FIRST..END` picks the seeds, and `AIDLC_TRACE_LINES` the length of a violation's trace.
//! `scripts/simulate` runs many, optimised.

mod checker;
mod config_file;
mod disturbances;
mod end_state;
mod executor;
mod forge;
mod installation;
mod people;
mod ports;
mod remote;
mod scenario;
mod world;

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

/// The search ends once this many seeds have failed.
const MAX_FAILURES: usize = 20;

#[test]
fn the_invariants_hold_under_faults_and_the_backlog_drains_after_them() {
    let range = std::env::var("AIDLC_SEEDS").unwrap_or("0..300".into());
    let (first, end) =
        range.split_once("..").map(|(first, end)| (first.parse().unwrap(), end.parse::<u64>().unwrap())).unwrap();
    let (next_seed, release_count, failures) = (AtomicU64::new(first), AtomicU64::new(0), Mutex::new(BTreeMap::new()));
    let run_seeds = || {
        let seeds = std::iter::repeat_with(|| next_seed.fetch_add(1, Ordering::Relaxed));
        for seed in seeds.take_while(|&seed| seed < end && failures.lock().len() < MAX_FAILURES) {
            match scenario::run(seed) {
                Ok(count) => _ = release_count.fetch_add(count, Ordering::Relaxed),
                Err(report) => _ = failures.lock().insert(seed, report),
            }
        }
    };
    std::thread::scope(|threads| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            threads.spawn(run_seeds);
        }
    });
    let failures = failures.into_inner();
    for (seed, report) in &failures {
        println!("seed {seed}: {}", report.lines().next().unwrap());
    }
    if let Some((seed, report)) = failures.first_key_value() {
        panic!("AIDLC_SEEDS={seed}..{}: {report}", seed + 1);
    }
    let release_count = release_count.into_inner();
    println!("{} seeds, {release_count} releases, no violation", end - first);
    assert!(
        end - first < 100 || release_count > end - first,
        "the scenarios must get work done, or they prove nothing"
    );
}
