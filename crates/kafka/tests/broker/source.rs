//! What the source reads, and from where.

use std::time::Duration;

use highwater::sinks::Collector;
use highwater::{Checkpoints, Error, Job, Pipeline, Timestamp};
use highwater_kafka::{Brokers, KafkaRecord, KafkaSource, KafkaTimestamp, Start};
use rdkafka::admin::{AdminOptions, NewPartitions};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::Producer;
use rdkafka::{Offset, TopicPartitionList};

use crate::support::*;

pub fn numbers(partition: i32, range: std::ops::Range<i64>) -> impl Iterator<Item = Message> {
    range.map(move |n| Message::new(partition, n.to_string()).at(1_000 * (n + 1)))
}

pub fn source(topic: &str) -> KafkaSource {
    KafkaSource::topics(&brokers(), [topic])
}

fn records<V: Send + 'static>(source: KafkaSource<V>) -> Result<Vec<KafkaRecord<V>>, Error> {
    within(PATIENCE, move || {
        let (pipeline, all) = (Pipeline::new().workers(2), Collector::new());
        pipeline.source(source.until_present_end()).sink(all.clone());
        pipeline.run()?;
        let mut all = all.take();
        all.sort_by_key(|record| (record.topic.clone(), record.partition, record.offset));
        Ok(all)
    })
}

fn values(source: KafkaSource) -> Vec<i64> {
    records(source.json()).unwrap().into_iter().map(|record| record.value.unwrap()).collect()
}

fn failure(source: KafkaSource) -> String {
    records(source).unwrap_err().to_string()
}

fn at(topic: &str, partition: i32, offset: i64) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, partition, Offset::Offset(offset)).unwrap();
    list
}

fn member_of(group: &str) -> BaseConsumer {
    config().set("group.id", group).create().unwrap()
}

fn commit(group: &str, offsets: &TopicPartitionList) {
    let member = member_of(group);
    eventually("the group takes a commit", || member.commit(offsets, CommitMode::Sync).is_ok());
}

fn committed(group: &str, topic: &str) -> Offset {
    member_of(group).committed_offsets(at(topic, 0, 0), PATIENCE).unwrap().elements()[0].offset()
}

pub fn remove_before(topic: &str, offset: i64) {
    block_on(admin().delete_records(&at(topic, 0, offset), &AdminOptions::new())).unwrap();
}

/// A job with checkpoints, and the values that it has read.
pub struct Reading {
    pub job: Job,
    sink: Collector<i64>,
    seen: Vec<i64>,
}

impl Reading {
    pub fn start(source: KafkaSource, folder: &std::path::Path) -> Self {
        let checkpoints = Checkpoints::new(folder).every(None);
        let (pipeline, sink) = (Pipeline::new().checkpoints(checkpoints), Collector::new());
        pipeline.source(source.json::<i64>()).id("in").map(|r| r.value.unwrap()).sink(sink.clone());
        Self { job: pipeline.spawn().unwrap(), sink, seen: Vec::new() }
    }

    /// Waits for `count` values in all, or for the job's end.
    pub fn await_values(&mut self, count: usize) {
        eventually("the values have come", || {
            self.seen.extend(self.sink.take());
            self.seen.len() >= count || self.job.handle().is_finished()
        });
    }

    /// Stops with a checkpoint once there are `count` values, and returns all.
    pub fn stop_at(mut self, count: usize) -> Result<Vec<i64>, Error> {
        self.await_values(count);
        let Self { job, sink, mut seen } = self;
        within(PATIENCE, || job.stop())?;
        seen.extend(sink.take());
        seen.sort();
        Ok(seen)
    }
}

pub fn follow(source: KafkaSource, folder: &std::path::Path, count: usize) -> Vec<i64> {
    Reading::start(source, folder).stop_at(count).unwrap()
}

#[test]
fn a_bounded_read_waits_for_an_open_transaction_and_ends_at_the_measured_end() {
    for commits in [true, false] {
        let (topic, folder) = (topic("held", 1, &[]), tempfile::tempdir().unwrap());
        produce(&topic, numbers(0, 0..1));
        let open = open_transaction(&topic, "200");
        produce(&topic, numbers(0, 1..200));
        let mut reading = Reading::start(source(&topic).until_present_end(), folder.path());
        reading.await_values(1);
        produce(&topic, numbers(0, 300..301));
        match commits {
            true => open.commit_transaction(PATIENCE).unwrap(),
            false => open.abort_transaction(PATIENCE).unwrap(),
        }
        assert_eq!(reading.stop_at(usize::MAX).unwrap(), Vec::from_iter(0..200 + commits as i64));
    }
}

#[test]
fn workers_that_share_a_client_read_each_message_once_as_partitions_start_and_end() {
    let topic = topic("shared", 16, &[]);
    let start = |partition| i64::from(partition * partition * 100);
    produce(&topic, (0..16).flat_map(|n| numbers(n, start(n)..start(n + 1))));
    assert_eq!(values(source(&topic)), Vec::from_iter(0..start(16)));
}

#[test]
fn a_record_carries_all_of_its_message_and_a_tombstone_is_not_an_empty_value() {
    let topic = topic("parts", 2, &[]);
    let headers = vec![("a".to_owned(), Some(b"1".to_vec())), ("a".to_owned(), None)];
    let key = Some(b"k".to_vec());
    let tombstone = Message { partition: 1, key, headers: headers.clone(), ..Message::default() };
    produce(&topic, [Message::new(1, "").at(5), tombstone.at(7)]);

    let [empty, tombstone] = records(source(&topic).text()).unwrap().try_into().unwrap();
    assert_eq!((empty.value.as_deref(), empty.key, empty.offset), (Some(""), None, 0));
    assert_eq!((&*tombstone.topic, tombstone.partition, tombstone.offset), (&*topic, 1, 1));
    assert_eq!((tombstone.value, tombstone.key.as_deref()), (None, Some(&b"k"[..])));
    assert_eq!(tombstone.headers, headers);
    let seven = Timestamp::from_millis(7).unwrap();
    assert_eq!(tombstone.timestamp, Some(KafkaTimestamp::CreateTime(seven)));
}

#[test]
fn an_undecodable_message_stops_the_job_unless_it_is_split_off() {
    let topic = topic("bad", 1, &[]);
    produce(&topic, ["1", "x", "3"].map(|text| Message::new(0, text)));
    let error = records(source(&topic).json::<u8>()).unwrap_err().to_string();
    assert!(error.contains(&format!("{topic}-0 offset 1")), "{error}");

    let (pipeline, rejects) = (Pipeline::new(), Collector::new());
    let (good, bad) = pipeline
        .source(source(&topic).until_present_end().json::<u8>())
        .decode(|record| record.value.filter(|&n| n < 3).ok_or_else(|| "too large".into()))
        .split_unreadable();
    good.discard();
    bad.map(|reject| (reject.position, reject.raw)).sink(rejects.clone());
    assert_eq!(within(PATIENCE, || pipeline.run()).unwrap().unreadable(), 2);
    assert_eq!(
        rejects.take(),
        [("offset 1".into(), b"x".into()), ("offset 2".into(), b"3".into())]
    );
}

#[test]
fn each_start_begins_where_it_says() {
    let (topic, group) = (topic("starts", 2, &[]), unique("group"));
    produce(&topic, numbers(0, 0..4).chain(numbers(1, 10..12)));
    commit(&group, &at(&topic, 0, 3));
    let from = |start| values(source(&topic).group(&group).start_at(start));
    let nanos = |nanos| Start::Time(Timestamp::from_nanos(nanos));

    assert_eq!(from(Start::Earliest), [0, 1, 2, 3, 10, 11]);
    assert_eq!(from(Start::Latest), [0; 0]);
    assert_eq!(from(nanos(3_000_000_000)), [2, 3, 10, 11]);
    assert_eq!(from(nanos(11_000_000_001)), [11]);
    assert_eq!(from(Start::GroupOffsets), [3, 10, 11]);
    assert_eq!(from(Start::Offsets(vec![(topic.clone(), 1, 1)])), [0, 1, 2, 3, 11]);

    let beyond = |partition| Start::Offsets(vec![(topic.clone(), partition, 99)]);
    assert!(failure(source(&topic).start_at(beyond(2))).contains("no such partition"));
    assert!(failure(source(&topic).start_at(beyond(0))).contains("past the partition's end"));
}

/// Pitfall 14.
#[test]
fn a_restart_resumes_from_the_checkpoint_and_not_from_the_group() {
    let (topic, group, folder) =
        (topic("resume", 1, &[]), unique("g"), tempfile::tempdir().unwrap());
    let source = || source(&topic).group(&group).start_at(Start::GroupOffsets);
    produce(&topic, numbers(0, 0..5));
    assert_eq!(follow(source(), folder.path(), 5), [0, 1, 2, 3, 4]);
    eventually("the position is committed", || committed(&group, &topic) == Offset::Offset(5));

    commit(&group, &at(&topic, 0, 2));
    produce(&topic, numbers(0, 5..10));
    assert_eq!(follow(source(), folder.path(), 5), [5, 6, 7, 8, 9]);
}

#[test]
fn what_came_while_the_job_was_down_is_read_though_it_starts_at_the_latest() {
    let (topic, folder) = (topic("latest", 1, &[]), tempfile::tempdir().unwrap());
    produce(&topic, numbers(0, 0..3));
    assert_eq!(follow(source(&topic).start_at(Start::Latest), folder.path(), 0), [0; 0]);
    add_partition(&topic);
    produce(&topic, numbers(0, 3..4).chain(numbers(1, 4..5)));
    assert_eq!(follow(source(&topic).start_at(Start::Latest), folder.path(), 2), [3, 4]);
}

fn add_partition(topic: &str) {
    let two = NewPartitions::new(topic, 2);
    block_on(admin().create_partitions([&two], &AdminOptions::new())).unwrap().remove(0).unwrap();
    await_leaders(topic, 2);
}

#[test]
fn new_partitions_and_matching_topics_are_found_and_a_deleted_topic_holds_nothing_up() {
    let prefix = unique("pattern");
    let [first, second, other] = ["a", "b", "bb"].map(|end| format!("{prefix}-{end}"));
    create_topic(&first, 1, &[]);
    produce(&first, numbers(0, 0..1));
    let source = KafkaSource::pattern(&brokers(), format!("{prefix}-."));
    let (pipeline, sink, mut seen) = (Pipeline::new(), Collector::new(), Vec::<i64>::new());
    let source = source.discover_every(Duration::from_millis(100)).json::<i64>();
    pipeline.source(source).map(|record| record.value.unwrap()).sink(sink.clone());
    let _job = pipeline.spawn().unwrap();
    let mut await_values = |expected: &[i64]| {
        eventually("the values have come", || {
            seen.extend(sink.take());
            seen.len() >= expected.len()
        });
        assert_eq!(seen, expected);
    };
    await_values(&[0]);
    add_partition(&first);
    produce(&first, numbers(1, 1..2));
    await_values(&[0, 1]);

    delete_topic(&first);
    for (topic, range) in [(&other, 99..100), (&second, 2..3)] {
        create_topic(topic, 1, &[]);
        produce(topic, numbers(0, range));
    }
    await_values(&[0, 1, 2]);
}

#[test]
fn a_topic_made_while_the_job_was_down_is_read_whole_and_a_retired_one_may_go() {
    let (prefix, folder) = (unique("down"), tempfile::tempdir().unwrap());
    let matching =
        || KafkaSource::pattern(&brokers(), format!("{prefix}.*")).start_at(Start::Latest);
    assert_eq!(follow(matching(), folder.path(), 0), [0; 0]);
    create_topic(&prefix, 1, &[]);
    produce(&prefix, numbers(0, 0..2));
    assert_eq!(follow(matching(), folder.path(), 2), [0, 1]);

    delete_topic(&prefix);
    let next = topic("next", 1, &[]);
    produce(&next, numbers(0, 2..3));
    assert_eq!(follow(source(&next), folder.path(), 1), [2]);
}

#[test]
fn removed_offsets_are_an_error_unless_they_may_be_skipped() {
    let topic = topic("retention", 1, &[]);
    produce(&topic, numbers(0, 0..6));
    remove_before(&topic, 4);
    let from_one = || source(&topic).start_at(Start::Offsets(vec![(topic.clone(), 0, 1)]));
    let error = failure(from_one());
    assert!(error.contains("offsets 1 to 3 were removed"), "{error}");
    assert_eq!(values(from_one().skip_removed_offsets()), [4, 5]);
    assert_eq!(values(source(&topic)), [4, 5]);
}

#[test]
fn a_source_that_cannot_work_says_why_at_the_start() {
    let refused = brokers().property("enable.auto.commit", "true");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = Brokers::new(silent.local_addr().unwrap().to_string());
    let cases = [
        (source("no-such-topic"), "\"no-such-topic\" does not exist"),
        (source("a b"), "cannot name a Kafka topic"),
        (source("t").start_at(Start::GroupOffsets), "has no group"),
        (KafkaSource::pattern(&brokers(), "nothing-.*"), "matches \"nothing-.*\""),
        (KafkaSource::pattern(&brokers(), "a)|(b"), "no regular expression"),
        (KafkaSource::topics(&refused, ["t"]), "\"enable.auto.commit\" is refused"),
        (KafkaSource::topics(&silent, ["t"]), "cannot reach Kafka at"),
    ];
    std::thread::scope(|scope| {
        for (source, expected) in cases {
            scope.spawn(move || {
                let error = failure(source);
                assert!(error.contains(expected), "{error}");
            });
        }
    });
}
