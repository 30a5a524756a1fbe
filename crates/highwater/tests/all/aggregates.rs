//! Aggregates and window functions against sorted lists, in windows that merge accumulators.

use highwater::testing::{TestInput, TestJob};
use highwater::{Aggregate, Aggregates, Data, Pipeline, Session, Sliding, Tumbling, sources};

use crate::support::{at, output, run_to_end, secs, sorted};

/// Time in seconds, value.
type Record = (i64, i32);

/// Few different times and values, so that there are ties. With a gap of 2 s they end up in one
/// session, but arrive in an order that opens many.
fn records(seed: u64) -> Vec<Record> {
    let mut random = fastrand::Rng::with_seed(seed);
    let times =
        (0..random.i64(1..15)).flat_map(|n| vec![2 * n; 1 + (seed + n as u64) as usize % 3]);
    let mut records: Vec<_> = times.map(|time| (time, random.i32(-6..6))).collect();
    random.shuffle(&mut records);
    records
}

fn input_of(records: &[Record]) -> TestInput<Record> {
    let input = TestInput::new();
    records.iter().for_each(|&record| input.send_at(record, at(record.0)));
    input.end();
    input
}

/// The result for all the values, which must be the same in one accumulator and merged from one for
/// each value.
fn over<V: Data, A: Aggregate<V, Out: std::fmt::Debug>>(
    values: &[V],
    choose: impl Fn(Aggregates<V>) -> A,
) -> A::Out {
    let (pipeline, input, size) = (Pipeline::new(), TestInput::new(), values.len() as u64);
    values.iter().for_each(|value| input.send_at(value.clone(), at(0)));
    input.end();
    let stream = pipeline.source(input.source());
    let added = output(stream.clone().count_window(size).aggregate(&choose));
    let merged = output(stream.count_window(size).every(1).aggregate(&choose));
    run_to_end(pipeline);
    let [added, merged] = [added, merged].map(|results| results.take().pop().unwrap().value);
    assert_eq!(format!("{added:?}"), format!("{merged:?}"));
    added
}

#[test]
fn built_in_aggregates_agree_with_a_sorted_list_whatever_the_order() {
    for seed in 0..200 {
        let (records, k, pipeline) = (records(seed), seed as usize % 7, Pipeline::new());
        let windows =
            pipeline.source(input_of(&records).source()).window(Session::with_gap(secs(2)));
        let results = output(windows.aggregate(|a| {
            let by_value = (a.first_by(|r| r.1, |r| r.1), a.last_by(|r| r.1, |r| r.1));
            let edges = (a.first(|r| r.1), a.last(|r| r.1), by_value);
            (edges, a.top_k(k, |r| (r.1, r.0)), a.count_distinct(|r| r.1), a.records(|r| r.1))
        }));
        run_to_end(pipeline);

        let by_time = sorted(records.clone());
        let (first, last) =
            (records.iter().min_by_key(|r| r.0), records.iter().max_by_key(|r| r.0));
        let edges =
            (first.unwrap().1, last.unwrap().1, (by_time[0].1, by_time[by_time.len() - 1].1));
        let mut by_value = sorted(records.iter().map(|r| (r.1, r.0)).collect());
        let top: Vec<_> = by_value.iter().copied().rev().take(k).collect();
        by_value.dedup_by_key(|r| r.0);
        let values: Vec<_> = results.take().into_iter().map(|w| w.value).collect();
        assert_eq!(values, [(edges, top, by_value.len() as u64, by_time)], "seed {seed}");
    }
}

#[test]
fn reduce_fold_and_apply_see_each_record_of_merged_sessions_once() {
    for seed in 0..100 {
        let (records, pipeline) = (records(seed), Pipeline::new());
        let stream = pipeline.source(input_of(&records).source());
        let windows = || stream.clone().window(Session::with_gap(secs(2)));
        let reduced = output(
            windows().aggregate(|a| a.reduce(|a, b| (a.0.max(b.0), a.1 + b.1))).map(|w| w.value),
        );
        let folded = windows()
            .aggregate(|a| a.fold(Vec::new, |all, r| all.push(*r), |all, more| all.extend(more)));
        let folded = output(folded.map(|w| sorted(w.value)));
        let times = windows().apply(|all| all.iter().map(|r| r.0).collect::<Vec<_>>());
        let times = output(times.map(|w| w.value));
        stream.discard();
        run_to_end(pipeline);

        let by_time = sorted(records);
        let total = (by_time[by_time.len() - 1].0, by_time.iter().map(|r| r.1).sum());
        assert_eq!(reduced.take(), [total], "seed {seed}");
        assert_eq!(times.take(), [Vec::from_iter(by_time.iter().map(|r| r.0))], "seed {seed}");
        assert_eq!(folded.take(), [by_time], "seed {seed}");
    }
}

#[test]
fn sliding_windows_give_each_aggregate_the_records_of_the_window() {
    for seed in 0..60 {
        let (records, pipeline) = (records(seed), Pipeline::new());
        let stream = pipeline.source(input_of(&records).source());
        let sliding = || Sliding::of(secs(7), secs(2));
        let bounded = stream.clone().window(sliding()).aggregate(|a| {
            (a.first(|r| r.1), a.top_k(3, |r| r.1), a.reduce(|a, b| (0, a.1 + b.1)))
        });
        let bounded = output(bounded.map(|w| (w.value.0, w.value.1, w.value.2.1)));
        let growing = stream.window(sliding());
        let growing = growing.aggregate(|a| (a.records(|r| r.1), a.count_distinct(|r| r.0)));
        let growing = output(growing.map(|w| w.value));
        run_to_end(pipeline);

        let by_time = sorted(records.clone());
        let (mut expected_bounded, mut expected_growing) = (Vec::new(), Vec::new());
        for start in (-6..=by_time[by_time.len() - 1].0).step_by(2) {
            let mut held = by_time.clone();
            held.retain(|r| (start..start + 7).contains(&r.0));
            let values = sorted(held.iter().map(|r| r.1).collect());
            let top = Vec::from_iter(values.iter().copied().rev().take(3));
            let first = records.iter().find(|r| r.0 == held[0].0).unwrap().1;
            expected_bounded.push((first, top, values.iter().sum::<i32>()));
            let times = held.chunk_by(|a, b| a.0 == b.0).count() as u64;
            expected_growing.push((held, times));
        }
        assert_eq!(bounded.take(), expected_bounded, "seed {seed}");
        assert_eq!(growing.take(), expected_growing, "seed {seed}");
    }
}

#[test]
fn an_id_after_a_window_function_names_the_operator_that_holds_the_state() {
    for function in 0..3 {
        let pipeline = Pipeline::new();
        let input = input_of(&[(1, 1), (2, 2)]);
        // A size of zero has the window operator refused, by name.
        let windows = pipeline.source(input.source()).window(Tumbling::of(secs(0)));
        match function {
            0 => windows.aggregate(|a| a.reduce(|a, _| a)).id("totals").discard(),
            1 => windows
                .aggregate(|a| a.fold(|| 0, |n, _| *n += 1, |n, more| *n += more))
                .id("totals")
                .discard(),
            _ => windows.apply(|all| all.len()).id("totals").discard(),
        }
        let refusal = TestJob::new(pipeline).err().unwrap().to_string();
        assert!(refusal.contains("totals"), "{refusal}");
    }
}

#[test]
fn nan_never_wins_in_any_order() {
    let mut values = [f64::NAN, 2.0, -1.0, f64::NAN, 7.0];
    for seed in 0..30 {
        fastrand::Rng::with_seed(seed).shuffle(&mut values);
        let result = over(&values, |a| {
            (a.first_by(|v| *v, |v| *v), a.last_by(|v| *v, |v| *v), a.top_k(9, |v| *v))
        });
        assert_eq!(result, (-1.0, 7.0, vec![7.0, 2.0, -1.0]));
        let nested = over(&values, |a| a.max(|v| (v.is_nan(), *v)));
        assert_eq!(nested, (false, 7.0));
    }
    assert!(over(&[f64::NAN; 2], |a| a.quantiles([0.5], |v| *v))[0].is_nan());
}

#[test]
fn quantiles_are_within_one_percent_for_any_values_in_any_order() {
    const FRACTIONS: [f64; 7] = [0.0, 0.01, 0.25, 0.5, 0.9, 0.999, 1.0];
    const ODD: [f64; 8] =
        [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN, 0.0, -0.0, 5e-324];
    for seed in 0..120 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (decades, has_odd) = ([1.0, 4.0, 30.0][seed as usize % 3], seed % 8 == 0);
        let mut values = vec![1.0];
        for _ in 0..random.usize(..60) {
            let sign = if random.u8(..4) == 0 { -1.0 } else { 1.0 };
            let ordinary = sign * 10f64.powf(random.f64_inclusive() * decades - 2.0);
            values.push(if has_odd && random.bool() { ODD[random.usize(..8)] } else { ordinary });
        }
        let found = over(&values, |a| a.quantiles(FRACTIONS, |v| *v));
        random.shuffle(&mut values);
        assert_eq!(found, over(&values, |a| a.quantiles(FRACTIONS, |v| *v)), "seed {seed}");

        values.retain(|value| !value.is_nan());
        values.sort_by(f64::total_cmp);
        assert_eq!([found[0], found[6]], [values[0], values[values.len() - 1]], "seed {seed}");
        for (fraction, found) in FRACTIONS.into_iter().zip(found) {
            let exact = values[(fraction * (values.len() - 1) as f64) as usize];
            let is_near =
                exact.is_finite() && (found - exact).abs() <= exact.abs() * 0.010001 + 1e-9;
            assert!(found == exact || is_near, "seed {seed}: {found} for {exact}");
        }
    }
}

#[test]
fn a_percentage_for_a_quantile_is_an_error() {
    let pipeline = Pipeline::new();
    let windows = pipeline.source(sources::iter([1u8])).count_window(1);
    windows.aggregate(|a| a.quantiles([0.5, 99.0], |n| *n)).discard();
    let error = TestJob::new(pipeline).unwrap_err();
    assert!(error.to_string().contains("there is no quantile 99"), "{error}");
}
