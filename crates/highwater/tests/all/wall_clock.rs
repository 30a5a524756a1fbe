//! Ingestion time and processing time.

use highwater::testing::{TestInput, TestJob};
use highwater::{Pipeline, TimeCharacteristic, WatermarkStrategy};

use crate::support::*;

#[test]
fn windows_follow_the_wall_clock_and_ignore_the_records_own_time() {
    for time in [TimeCharacteristic::Ingestion, TimeCharacteristic::Processing] {
        let (timed, untimed) = (TestInput::new(), TestInput::new());
        let pipeline = Pipeline::new().workers(3).time(time);
        assert_eq!(pipeline.time_characteristic(), time);
        let first = pipeline.source(timed.source()).watermarks(WatermarkStrategy::monotonous());
        let counts = count_per_10s(first.union(pipeline.source(untimed.source().without_time())));
        let mut job = TestJob::builder().clock(at(100)).start(pipeline).unwrap();
        push(&timed, [5000, 1]);
        timed.advance_watermark(at(9000));
        job.advance_clock(secs(9)).unwrap();
        untimed.send(0);
        job.poll().unwrap();
        assert_eq!(counts.take(), []);
        job.advance_clock(secs(1)).unwrap();
        untimed.send(0);
        assert_eq!(counts.take(), [(100, 110, 3)]);
        job.drain().unwrap();
        assert_eq!((counts.take(), job.report().late()), (vec![(110, 120, 1)], 0));
    }
}

#[test]
fn a_record_that_is_held_up_keeps_its_ingestion_time_but_not_its_processing_time() {
    for (time, start) in [(TimeCharacteristic::Ingestion, 0), (TimeCharacteristic::Processing, 20)]
    {
        let (input, pipeline) = (TestInput::new(), Pipeline::new().batch_size(1).time(time));
        let records = pipeline.source(input.source()).flat_map(|count: i64| 0..count);
        let (raw, counts) = (output(records.clone()), count_per_10s(records.filter(|&n| n == 99)));
        let mut job = TestJob::new(pipeline).unwrap();
        raw.stall();
        input.send(100);
        job.advance_clock(secs(25)).unwrap();
        raw.resume();
        job.drain().unwrap();
        assert_eq!(counts.take(), [(start, start + 10, 1)]);
        let stamp = (time == TimeCharacteristic::Ingestion).then_some(at(0));
        assert_eq!(raw.take_with_timestamps()[99], (stamp, 99));
    }
}

#[test]
fn the_wall_clock_needs_a_watermark_interval() {
    let pipeline = Pipeline::new().time(TimeCharacteristic::Ingestion);
    let error = pipeline.watermark_interval(secs(0)).run().unwrap_err();
    assert!(error.to_string().contains("interval is zero"));
}

#[test]
fn a_time_limit_ends_between_two_ticks() {
    let (input, millis) = (TestInput::new(), std::time::Duration::from_millis);
    let pipeline = Pipeline::new().time(TimeCharacteristic::Processing).watermark_interval(secs(9));
    let keyed = || pipeline.source(input.source()).key_by(|_: &i64| 0);
    let totals = output(keyed().running().time_to_live(millis(5)).aggregate(|a| a.count()));
    let mut job = TestJob::new(pipeline).unwrap();
    for _ in 0..3 {
        input.send(0);
        job.advance_clock(millis(30)).unwrap();
    }
    assert_eq!(totals.take(), [(0, 1); 3]);
}
