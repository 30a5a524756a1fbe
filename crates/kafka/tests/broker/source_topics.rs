//! Topics that are deleted, made anew, left out or missing from an answer.

use std::time::Duration;

use highwater::sources::{Discovery, OpenContext, ReadStatus, Reader, Source, SourceOutput};
use highwater::testing::TestJob;
use highwater::{BoxError, Checkpoints, Pipeline};
use highwater_kafka::KafkaSource;
use rdkafka::producer::Producer;
use serde::{Deserialize, Serialize};
use tempfile::tempdir;

use crate::relay::{Fate, HIDDEN, METADATA, Relay};
use crate::sink::assert_fails;
use crate::source::{Reading, follow, numbers, source};
use crate::support::*;

#[test]
fn a_topic_made_anew_fails_the_job() {
    let (topic, pipeline) = (topic("anew", 1, &[]), Pipeline::new());
    produce(&topic, numbers(0, 0..3));
    pipeline.source(source(&topic)).discard();
    let job = pipeline.spawn().unwrap();
    eventually("all is read", || job.handle().report().read() == 3);
    delete_topic(&topic);
    create_topic(&topic, 1, &[]);
    let error = within(PATIENCE, || job.join()).unwrap_err().to_string();
    assert!(error.contains("made anew"), "{error}");
}

#[test]
fn a_longer_topic_made_anew_while_the_job_was_down_fails_the_restart() {
    let (topic, folder) = (topic("anew", 1, &[]), tempdir().unwrap());
    produce(&topic, numbers(0, 0..3));
    assert_eq!(follow(source(&topic), folder.path(), 3), [0, 1, 2]);
    delete_topic(&topic);
    create_topic(&topic, 1, &[]);
    produce(&topic, numbers(0, 10..20));
    assert_fails(Reading::start(source(&topic), folder.path()).stop_at(1), &[&topic, "made anew"]);
}

#[test]
fn a_few_answers_without_a_topic_are_not_its_deletion() {
    for is_listed in [true, false] {
        let (topic, folder, relay) = (topic(HIDDEN, 1, &[]), tempdir().unwrap(), Relay::start());
        produce(&topic, numbers(0, 0..1));
        // A deletion would lose this, and so fail the job.
        let unread = open_transaction(&topic, "1");
        let source = match is_listed {
            true => KafkaSource::topics(&relay.brokers(), [&topic]),
            false => KafkaSource::pattern(&relay.brokers(), &topic),
        };
        let mut reading = Reading::start(source.discover_every(Duration::ZERO), folder.path());
        reading.await_values(1);
        relay.disturb(METADATA, Fate::Incomplete);
        let is_finished = || reading.job.handle().is_finished();
        eventually("the answers have come", || relay.hits() >= 3 || is_finished());
        // The job has seen the topic again by the time that it has asked this often.
        relay.disturb(METADATA, Fate::Delayed(Duration::ZERO));
        eventually("more have come", || relay.hits() >= 4 || is_finished());
        unread.commit_transaction(PATIENCE).unwrap();
        assert_eq!(reading.stop_at(2).unwrap(), [0, 1]);
    }
}

#[test]
fn a_topic_that_is_left_out_is_not_read_and_keeps_its_place() {
    let (kept, left, folder) = (topic("kept", 1, &[]), topic("left", 1, &[]), tempdir().unwrap());
    let both = || KafkaSource::topics(&brokers(), [&kept, &left]);
    produce(&kept, numbers(0, 0..1));
    produce(&left, numbers(0, 10..11));
    assert_eq!(follow(both(), folder.path(), 2), [0, 10]);

    produce(&left, numbers(0, 11..12));
    produce(&kept, numbers(0, 1..2));
    let mut reading = Reading::start(source(&kept), folder.path());
    reading.await_values(1);
    produce(&kept, numbers(0, 2..3));
    assert_eq!(reading.stop_at(2).unwrap(), [1, 2]);
    assert_eq!(follow(both(), folder.path(), 1), [11]);

    produce(&left, numbers(0, 12..13));
    assert_eq!(follow(source(&kept).until_present_end(), folder.path(), usize::MAX), [0; 0]);
    assert_fails(Reading::start(both(), folder.path()).stop_at(1), &[&left, "was left out"]);
}

#[test]
fn a_topic_that_is_deleted_with_unread_messages_fails_the_job_unless_they_may_be_skipped() {
    for skips in [false, true] {
        let (prefix, folder) = (unique("unread"), tempdir().unwrap());
        let [doomed, later] = ["a", "b"].map(|end| format!("{prefix}-{end}"));
        create_topic(&doomed, 1, &[]);
        produce(&doomed, numbers(0, 0..1));
        let _open = open_transaction(&doomed, "1");
        produce(&doomed, numbers(0, 2..3));
        let source = KafkaSource::pattern(&brokers(), format!("{prefix}-."));
        let source = if skips { source.skip_removed_offsets() } else { source };
        let mut reading = Reading::start(source.discover_every(Duration::ZERO), folder.path());
        reading.await_values(1);
        delete_topic(&doomed);
        create_topic(&later, 1, &[]);
        produce(&later, numbers(0, 3..4));
        match skips {
            true => assert_eq!(reading.stop_at(2).unwrap(), [0, 3]),
            false => assert_fails(reading.stop_at(3), &["offsets 1 to 2 were removed"]),
        }
    }
}

#[test]
fn a_bounded_run_after_a_following_one_measures_its_end_anew() {
    let (prefix, folder) = (unique("again"), tempdir().unwrap());
    let [kept, doomed] = ["a", "b"].map(|end| format!("{prefix}-{end}"));
    let all = || KafkaSource::pattern(&brokers(), format!("{prefix}-."));
    create_topic(&kept, 1, &[]);
    produce(&kept, numbers(0, 0..1));
    // This keeps the first run from its end.
    let open = open_transaction(&kept, "1");
    assert_eq!(follow(all().until_present_end(), folder.path(), 1), [0]);

    open.commit_transaction(PATIENCE).unwrap();
    produce(&kept, numbers(0, 2..3));
    create_topic(&doomed, 1, &[]);
    produce(&doomed, numbers(0, 10..11));
    assert_eq!(follow(all(), folder.path(), 3), [1, 2, 10]);

    produce(&kept, numbers(0, 3..5));
    produce(&doomed, numbers(0, 11..12));
    delete_topic(&doomed);
    let outcome = Reading::start(all().until_present_end(), folder.path()).stop_at(usize::MAX);
    assert_fails(outcome, &[&doomed, "deleted before it had been read", "skip_removed_offsets"]);
    let skipping = all().until_present_end().skip_removed_offsets();
    assert_eq!(follow(skipping, folder.path(), usize::MAX), [3, 4]);
}

/// A partition as version 0.1.0 stored it, and a source that leaves it at offset 2.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct WithoutId {
    address: (String, i32),
    first: i64,
    starts_at_oldest: bool,
    end: Option<i64>,
}

impl Source for WithoutId {
    type Item = i64;
    type Partition = Self;
    type Reader = Self;

    fn discover(&mut self, cx: &mut Discovery<'_, Self>) -> Result<(), BoxError> {
        cx.add(self.clone());
        Ok(())
    }

    fn open(&mut self, _: &Self, _: Option<i64>, _: &OpenContext<'_>) -> Result<Self, BoxError> {
        Ok(self.clone())
    }

    fn has_timestamps(&self) -> bool {
        true
    }
}

impl Reader for WithoutId {
    type Item = i64;
    type Position = i64;

    fn read(&mut self, _: &mut SourceOutput<'_, i64>) -> Result<ReadStatus, BoxError> {
        Ok(ReadStatus::Pending)
    }

    fn position(&self) -> i64 {
        2
    }
}

#[test]
fn a_position_without_a_topic_id_is_read_on_and_gains_one() {
    let (topic, folder) = (topic("upgraded", 1, &[]), tempdir().unwrap());
    produce(&topic, numbers(0, 0..4));
    let old =
        WithoutId { address: (topic.clone(), 0), first: 0, starts_at_oldest: true, end: None };
    let pipeline = Pipeline::new().checkpoints(Checkpoints::new(folder.path()).every(None));
    pipeline.source(old).id("in").discard();
    let mut job = TestJob::new(pipeline).unwrap();
    job.poll().unwrap();
    job.checkpoint().unwrap();
    drop(job);
    assert_eq!(follow(source(&topic), folder.path(), 2), [2, 3]);

    delete_topic(&topic);
    create_topic(&topic, 1, &[]);
    produce(&topic, numbers(0, 10..20));
    assert_fails(Reading::start(source(&topic), folder.path()).stop_at(1), &["made anew"]);
}
