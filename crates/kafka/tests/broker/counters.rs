//! The metrics of the source and the sink.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use highwater::sinks::OutputTimestamp;
use highwater::{Pipeline, Timestamp};
use highwater_kafka::{KafkaSink, Start};
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use parking_lot::Mutex;

use crate::source::{numbers, remove_before, source};
use crate::support::{PATIENCE, brokers, produce, topic, within};

/// By name and the value of the first label.
#[derive(Default)]
struct Counters(Mutex<HashMap<String, Arc<AtomicU64>>>);

impl Recorder for Counters {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        let label = key.labels().next().map_or("", |label| label.value());
        let series = format!("{} {label}", key.name());
        Counter::from_arc(self.0.lock().entry(series).or_default().clone())
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[test]
fn skipped_offsets_and_moved_timestamps_are_counted() {
    let counters = Arc::new(Counters::default());
    assert!(metrics::set_global_recorder(Arc::clone(&counters)).is_ok());
    let (input, output) = (topic("counted-in", 1, &[]), topic("counted-out", 1, &[]));
    produce(&input, numbers(0, 0..6));
    remove_before(&input, 4);

    let from_one = source(&input).start_at(Start::Offsets(vec![(input.clone(), 0, 1)]));
    let sink = KafkaSink::new(&brokers(), &output, |_, message| {
        message.row_event_time(Timestamp::from_secs(7_000_000_000)?);
        Ok(())
    });
    let pipeline = Pipeline::new();
    pipeline
        .source(from_one.skip_removed_offsets().until_present_end())
        .sink(sink.output_timestamp(OutputTimestamp::RowEventTime));
    within(PATIENCE, || pipeline.run()).unwrap();

    let count = |series| counters.0.lock().get(&series).map(|count| count.load(SeqCst));
    assert_eq!(count(format!("highwater_kafka_skipped_offsets_total {input}-0")), Some(3));
    assert_eq!(count(format!("highwater_kafka_moved_timestamps_total {output}")), Some(2));
}
