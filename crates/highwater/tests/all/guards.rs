//! Timestamps from the future, and the guards against them.

use highwater::testing::{TestInput, TestJob};
use highwater::{Pipeline, WatermarkStrategy};

use crate::policies::Rig;
use crate::support::*;

fn lag_5s() -> WatermarkStrategy<i64> {
    WatermarkStrategy::bounded_out_of_orderness(secs(5))
}

/// The late ones among `times`, which are read when the clock shows `clock`.
fn late_among(times: &[i64], strategy: WatermarkStrategy<i64>, clock: i64) -> Vec<i64> {
    let (input, pipeline) = (TestInput::new(), Pipeline::new().workers(1));
    let (on_time, late) = pipeline.source(input.source()).watermarks(strategy).split_late();
    let (counts, late) = (count_per_10s(on_time), output(late));
    let mut job = TestJob::builder().clock(at(clock)).start(pipeline).unwrap();
    push(&input, times.iter().copied());
    input.end();
    job.poll().unwrap();

    let (late, counted) = (late.take(), counts.take().iter().map(|row| row.2).sum::<u64>());
    assert_eq!(job.report().late(), late.len() as u64);
    assert_eq!(counted + late.len() as u64, times.len() as u64);
    late
}

#[test]
fn one_wrong_clock_makes_the_rest_late_unless_guarded() {
    let times = [100, 101, 86_501, 102, 103];
    assert_eq!(late_among(&times, lag_5s(), 103), [102, 103]);
    assert_eq!(late_among(&times, lag_5s().with_outliers(1), 103), [0; 0]);
    assert_eq!(late_among(&times, lag_5s().with_wall_clock_cap(secs(2)), 103), [0; 0]);

    let much_later = 1_000_000;
    assert_eq!(late_among(&times, lag_5s().with_outliers(1), much_later), [0; 0]);
    assert_eq!(late_among(&times, lag_5s().with_wall_clock_cap(secs(2)), much_later), [102, 103]);
}

#[test]
fn with_outliers_the_watermark_follows_the_next_greatest_timestamp() {
    let mut random = fastrand::Rng::with_seed(1);
    for outliers in [0, 1, 2, 7, 500, usize::MAX] {
        let times: Vec<i64> = (0..300)
            .map(|i| {
                i + if random.u8(..40) == 0 { random.i64(50..100) } else { random.i64(-20..0) }
            })
            .collect();
        let is_late = |&i: &usize| {
            let earlier = sorted(times[..i].to_vec());
            earlier.iter().rev().nth(outliers).is_some_and(|top| times[i] < top - 5)
        };
        let expected: Vec<_> = (0..times.len()).filter(is_late).map(|i| times[i]).collect();
        assert_eq!(expected.is_empty(), outliers > times.len());
        assert_eq!(late_among(&times, lag_5s().with_outliers(outliers), 0), expected);
    }
}

#[test]
fn each_partition_has_its_own_outliers() {
    let mut rig = Rig::new(lag_5s().with_outliers(1), 0);
    rig.push(&[9000, 1, 17], &[9000]);
    rig.after(100, None, &[]);
    rig.push(&[], &[2, 16]);
    rig.after(100, Some(11), &[(0, 10, 2)]);
}

#[test]
fn the_cap_keeps_a_lull_from_overtaking_the_clock() {
    let lull = WatermarkStrategy::lag_and_lull(secs(0), secs(0));
    let mut rig = Rig::new(lull.with_outliers(1).with_wall_clock_cap(secs(1)), 0);
    rig.push(&[5, 9000], &[9000, 9000]);
    rig.after(8, Some(9), &[]);
    rig.after(1, Some(10), &[(0, 10, 1)]);
}
