//! Pipelines that cannot work are refused before they read anything.

use highwater::{Pipeline, Session, Stream, Tumbling, WatermarkStrategy, sources};

use crate::support::*;

fn untimed(pipeline: &Pipeline) -> Stream<i64> {
    pipeline.source(sources::iter(std::iter::from_fn(|| panic!("the source was read"))))
}

fn timed(pipeline: &Pipeline) -> Stream<i64> {
    untimed(pipeline).timestamps(|t| at(*t)).watermarks(WatermarkStrategy::monotonous())
}

#[track_caller]
fn assert_refused<R>(reason: &str, build: impl FnOnce(&Pipeline) -> R) {
    let pipeline = Pipeline::new();
    build(&pipeline);
    let error = pipeline.spawn().unwrap_err();
    assert!(error.is_invalid_pipeline() && error.to_string().contains(reason), "{error}");
}

#[test]
fn lengths_of_zero() {
    assert_refused("size is zero", |p| {
        output(timed(p).window(Tumbling::of(secs(0))).aggregate(|a| a.count()))
    });
    assert_refused("gap is zero", |p| {
        output(timed(p).window(Session::with_gap(secs(0))).aggregate(|a| a.count()))
    });
    assert_refused("idle timeout is zero", |p| {
        output(timed(p).watermarks(WatermarkStrategy::monotonous().with_idleness(secs(0))))
    });
    assert!(Pipeline::new().workers(0).run().unwrap_err().to_string().contains("workers is 0"));
}

#[test]
fn streams_that_reach_no_sink() {
    assert_refused("empty", |_| ());
    assert_refused("map at crates/highwater/tests/all/refusals.rs:", |p| timed(p).map(|n| n));
    assert_refused("reach no sink", |p| timed(p).key_by(|n| *n));
    assert_refused("late records reach no sink", |p| output(timed(p).split_late().0));
    assert_refused("no `aggregate`", |p| timed(p).window(Tumbling::of(secs(1))));
    assert_refused("leave out a `clone`", |p| {
        let stream = timed(p);
        (output(stream.clone()), stream)
    });
}

#[test]
fn event_time_without_time() {
    assert_refused("late again", |p| <[_; 2]>::from(timed(p).split_late()).map(count_per_10s));
    assert_refused("no timestamps", |p| count_per_10s(timed(p).union(untimed(p).map(|n| n))));
    assert_refused("no timestamps", |p| output(untimed(p).sort_by_time(|_| ())));
    assert_refused("call `watermarks`", |p| count_per_10s(untimed(p).timestamps(|t| at(*t))));
    assert_refused("directly after `source`", |p| {
        output(untimed(p).map(|n| n).timestamps(|t| at(*t)))
    });
}

#[test]
fn mixed_up_parts() {
    let strict = WatermarkStrategy::monotonous_with(highwater::OnDescending::Fail);
    assert_refused("hide descending", |p| output(timed(p).watermarks(strict.with_outliers(1))));
    assert_refused("same id", |p| output(timed(p).id("a").map(|n| n).id("a")));
    assert_refused("different pipelines", |p| output(timed(p).union(timed(&Pipeline::new()))));
}

#[test]
fn a_test_source_without_time_shows_forgotten_watermarks() {
    let (pipeline, input) = (Pipeline::new(), highwater::testing::TestInput::new());
    count_per_10s(pipeline.source(input.source().without_time()).timestamps(|&time| at(time)));
    let error = highwater::testing::TestJob::new(pipeline).unwrap_err().to_string();
    assert!(error.contains("call `watermarks`"), "{error}");
}
