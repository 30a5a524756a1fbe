//! What the order of arrival decides, and what it must not.

use highwater::testing::{TestInput, TestJob, TestSource, TestStorage};
use highwater::{Offset, Pipeline, Sliding, Tumbling};

use crate::support::*;

#[test]
fn ties_in_time_keep_a_partitions_order_unless_another_is_given() {
    for seed in 0..20 {
        let (input, pipeline) = (TestInput::new(), Pipeline::new().workers(2).batch_size(4));
        let prices = pipeline.source(input.source()).window(Sliding::of(secs(2), secs(1)));
        let bars = output(prices.aggregate(|a| {
            let by = (a.first_by(|n| *n, |n| -n), a.last_by(|n| *n, |n| -n));
            (a.first(|n| *n), a.last(|n| *n), by, a.top_k_by(2, |n| -n, |n| 2 * n))
        }));
        let mut job = TestJob::builder().seed(seed).start(pipeline).unwrap();
        job.poll().unwrap();
        (101..=140).rev().for_each(|price: i32| input.send_at(price, at(0)));
        job.drain().unwrap();
        let bars: Vec<_> = bars.take().into_iter().map(|bar| bar.value).collect();
        assert_eq!(bars, vec![(140, 101, (-101, -140), vec![202, 204]); 2], "seed {seed}");
    }
}

#[test]
fn a_sum_of_floats_is_exact_in_any_order_and_across_a_restart() {
    for seed in 0..12 {
        let (inputs, storage) = ([(); 3].map(|()| TestInput::new()), TestStorage::new());
        let start = || {
            let pipeline = Pipeline::new().workers(3).checkpoints(storage.checkpoints());
            let values = pipeline.source(TestSource::new(&inputs)).id("input");
            let totals =
                values.window(Tumbling::of(secs(9))).aggregate(|a| (a.sum(|x| *x), a.mean(|x| *x)));
            let totals = output(totals.id("totals").map(|total| total.value));
            (TestJob::builder().seed(seed).start(pipeline).unwrap(), totals)
        };
        let mut values = [[0.1; 10], [1e300; 10], [-1e300; 10], [0.0; 10]].concat();
        let mut random = fastrand::Rng::with_seed(seed);
        random.shuffle(&mut values);
        let mut send = |values: &[f64]| {
            values.iter().for_each(|&x| inputs[random.usize(..3)].send_at(x, at(1)))
        };
        send(&values[..17]);
        start().0.checkpoint().unwrap();
        send(&values[17..]);
        let (mut job, totals) = start();
        job.drain().unwrap();
        assert_eq!(totals.take(), [(1.0, 0.025)], "seed {seed}");
    }
}

#[test]
fn an_unmatched_row_has_the_time_of_its_last_possible_match_however_the_watermark_moves() {
    for watermarks in [&[][..], &[19], &[5, 18, 20, 50]] {
        let ([left, right], pipeline) = ([(); 2].map(|()| TestInput::new()), Pipeline::new());
        let [lefts, rights] =
            [&left, &right].map(|it| pipeline.source(it.source()).key_by(|time: &i64| *time));
        let rows = output(
            lefts
                .interval_join(rights, Offset::after(secs(1))..=Offset::after(secs(3)))
                .full_outer(),
        );
        let mut job = TestJob::new(pipeline).unwrap();
        push(&left, [17]);
        push(&right, [30]);
        for &time in watermarks {
            [&left, &right].iter().for_each(|input| input.advance_watermark(at(time)));
            job.poll().unwrap();
        }
        job.drain().unwrap();
        let expected = [(Some(at(20)), (Some(17), None)), (Some(at(30)), (None, Some(30)))];
        assert_eq!(sorted(rows.take_with_timestamps()), expected);
    }
}
