//! The adaptive lag, asked to lose 1% of records with generated delays.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use highwater::{Pipeline, Timestamp, WatermarkStrategy, sources};

use crate::support::*;

const RECORDS: usize = 60_000;

/// Delays in milliseconds.
fn uniform(random: &mut Rng) -> f64 {
    random.f64() * 2000.0
}

fn exponential(random: &mut Rng) -> f64 {
    -500.0 * (1.0 - random.f64()).ln()
}

fn pareto(random: &mut Rng) -> f64 {
    50.0 / (1.0 - random.f64()).powf(1.0 / 1.2)
}

/// The numbers of the late records, of `count` that arrive one a millisecond.
fn late_records(
    count: usize,
    max_lag: Duration,
    batch_size: usize,
    delay: impl Fn(usize, &mut Rng) -> f64,
) -> Vec<usize> {
    let mut random = Rng::with_seed(7);
    let records: Vec<_> =
        (0..count).map(|n| (n, ((n as f64 - delay(n, &mut random)) * 1e6) as i64)).collect();
    let pipeline = Pipeline::new().workers(1).batch_size(batch_size);
    let (on_time, late) = pipeline
        .source(sources::iter(records))
        .timestamps(|record| Timestamp::from_nanos(record.1))
        .watermarks(WatermarkStrategy::adaptive_lag(0.01, max_lag))
        .split_late();
    on_time.discard();
    let late = output(late.map(|record| record.0));
    run_to_end(pipeline);
    late.take()
}

#[track_caller]
fn assert_about_1_percent(late: &[usize], among: Range<usize>) {
    let share = late.iter().filter(|n| among.contains(n)).count() as f64 / among.len() as f64;
    assert!((0.005..=0.02).contains(&share), "{share} of {among:?} are late");
}

#[test]
fn it_loses_about_the_share_whatever_the_delays() {
    for delay in [uniform, exponential, pareto] {
        let late = late_records(RECORDS, secs(3600), 1024, |_, random| delay(random));
        assert_about_1_percent(&late, 0..RECORDS);
    }
}

#[test]
fn it_follows_delays_that_grow_and_shrink() {
    for delay in [uniform, exponential, pareto] {
        let scale = |n| if n / RECORDS == 1 { 5.0 } else { 1.0 };
        let late =
            late_records(3 * RECORDS, secs(3600), 1024, |n, random| scale(n) * delay(random));
        // A watermark cannot go back, so a change takes the new delay and a round to settle.
        for phase in [1, 2] {
            assert_about_1_percent(&late, phase * RECORDS + 15_000..(phase + 1) * RECORDS);
        }
    }
}

#[test]
fn a_sudden_rise_costs_little_more_than_it_must() {
    // The watermark is 2 s behind when delays go up to 10 s. Even if it stopped at once, the share
    // behind it would fall from 0.8 to 0 over 8,000 records, which makes 3,200.
    let scale = |n| if n < 20_000 { 1.0 } else { 5.0 };
    let late = late_records(30_000, secs(3600), 1024, |n, random| scale(n) * uniform(random));
    let lost = late.iter().filter(|&&n| n >= 20_000).count();
    assert!((3000..3600).contains(&lost), "{lost}");
}

#[test]
fn the_lag_never_exceeds_its_greatest() {
    let late = late_records(10_000, secs(1), 1024, |_, random| uniform(random));
    assert!((4500..5500).contains(&late.len()), "{}", late.len());
}

#[test]
fn what_is_late_depends_on_the_records_alone() {
    let [one, many] = [1, 1024].map(|batch| late_records(5000, secs(60), batch, |_, r| pareto(r)));
    assert!(!one.is_empty());
    assert_eq!(one, many);
}
