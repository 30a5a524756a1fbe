//! Each workload gives the answer of a hand-written loop that does not use highwater.

use crate::{Generator, Tally, WORKLOADS, in_time};

/// Spans three one-second windows, and does not divide evenly among the workers.
const RECORDS: u64 = 250_001;
/// With fewer, hardly any key of `keyed_process` reaches its first level.
const RECORDS_FOR_LEVELS: u64 = 7_000_001;
const SEED: u64 = 7;

fn reference(workload: &str) -> Tally {
    let (results, checksum) = match workload {
        "tumbling" => (3_072, 10917961094850408079),
        "tumbling_wide" => (196_357, 4514660670702686476),
        "sliding" => (63_488, 4597132575733306884),
        "session" => (92_083, 2993658972785966555),
        "word_count" => (129_668, 4369279904558789560),
        "keyed_process" => (326, 3075351141974025663),
        "timers" => (249_536, 13491265482614879360),
        "interval_join" => (50_120, 9890929518664900212),
        "as_of_join" => (30_927, 14239609043977536356),
        "tumbling_many_keys" => (30_608, 356472618374078873),
        "session_many_keys" => (221_327, 11304025889877025109),
        _ => panic!("add a reference answer for {workload}"),
    };
    Tally { results, checksum }
}

fn check_every_workload(partitions: usize) {
    for workload in WORKLOADS {
        let records = if workload.name == "keyed_process" { RECORDS_FOR_LEVELS } else { RECORDS };
        let input = Generator { records, partitions, seed: SEED };
        let tally = in_time(move || workload.run(input)).unwrap();
        assert_eq!(tally, reference(workload.name), "{}", workload.name);
    }
}

#[test]
fn one_worker_gives_the_reference_answers() {
    check_every_workload(1);
}

#[test]
fn three_workers_give_the_reference_answers() {
    check_every_workload(3);
}
