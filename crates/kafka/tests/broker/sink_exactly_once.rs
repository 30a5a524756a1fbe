//! The exactly-once sink, through crashes, rivals and lost transactions.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use highwater::testing::{TestInput, TestJob, TestStorage};
use highwater::{Checkpoints, Job, Pipeline, Timestamp};
use highwater_kafka::{Brokers, KafkaSink};
use rdkafka::admin::{AdminOptions, AlterConfig, ResourceSpecifier};
use rdkafka::producer::{BaseProducer, Producer};
use tempfile::tempdir;

use crate::relay::{CREATE_TOPICS, END_TRANSACTION, Fate, PRODUCE, Relay};
use crate::sink::{assert_fails, numbers_in};
use crate::support::{
    Message, PATIENCE, admin, block_on, brokers, config, delete_topic, eventually,
    open_transaction, produce, topic, within,
};

/// What outlives a crash. The topic's name is also the sink's id.
struct World {
    topic: String,
    input: TestInput<u32>,
    storage: TestStorage,
}

fn scenario(test: impl FnOnce(&World) + Send + 'static) {
    within(2 * PATIENCE, || {
        let topic = topic("once", 1, &[]);
        test(&World { topic, input: TestInput::new(), storage: TestStorage::new() });
    });
}

/// Ends the open transaction of this id, and its producer's right to begin another.
fn fence(id: &str) {
    let other: BaseProducer = config().set("transactional.id", id).create().unwrap();
    other.init_transactions(PATIENCE).unwrap();
}

impl World {
    fn pipeline(&self, brokers: &Brokers, checkpoints: Checkpoints) -> Pipeline {
        let pipeline = Pipeline::new().workers(1).checkpoints(checkpoints);
        let sink = KafkaSink::json(brokers, &self.topic).exactly_once(&self.topic);
        pipeline.source(self.input.source()).id("input").sink_exactly_once(sink).id("output");
        pipeline
    }

    fn job(&self, checkpoints: Checkpoints) -> TestJob {
        TestJob::new(self.pipeline(&brokers(), checkpoints)).unwrap()
    }

    fn start(&self) -> TestJob {
        let mut job = self.job(self.storage.checkpoints());
        job.poll().unwrap();
        job
    }

    fn push(&self, numbers: &[u32]) {
        numbers.iter().for_each(|&n| self.input.send_at(n, Timestamp::EPOCH));
    }

    fn start_in(&self, directory: &Path) -> TestJob {
        let mut job = self.job(Checkpoints::new(directory).every(None));
        job.poll().unwrap();
        job
    }

    /// Leaves the job with a durable checkpoint that it has not committed, and returns its file.
    fn checkpoint_only(&self, job: &mut TestJob, directory: &Path, numbers: &[u32]) -> PathBuf {
        self.push(numbers);
        job.poll().unwrap();
        let files = || fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
        let earlier: Vec<_> = files().collect();
        job.request_checkpoint();
        loop {
            assert!(job.step().unwrap());
            if let Some(file) = files().find(|file| !earlier.contains(file)) {
                return file;
            }
        }
    }

    fn commit(&self, job: &mut TestJob, numbers: &[u32]) {
        self.push(numbers);
        job.checkpoint().unwrap();
    }

    /// A job on threads, whose request to commit 1 and 2 has met `fate`.
    fn stalled_in_commit(&self, relay: &Relay, brokers: &Brokers, fate: Fate) -> Job {
        self.push(&[1, 2]);
        let job = self.pipeline(brokers, self.storage.checkpoints()).spawn().unwrap();
        eventually("the sink has both", || job.handle().report().written() == 2);
        relay.disturb(END_TRANSACTION, fate);
        job.handle().request_checkpoint();
        relay.await_hits(1);
        job
    }

    /// A commit shows a moment after the broker has confirmed it.
    #[track_caller]
    fn expect(&self, numbers: &[u32]) {
        let mut found = Vec::new();
        eventually("the last number shows", || {
            found = numbers_in(&self.topic);
            found.last() >= numbers.last()
        });
        assert_eq!(found, numbers);
    }

    fn commit_topic(&self) -> String {
        format!("highwater-commits-{}", self.topic)
    }
}

#[test]
fn a_crash_between_checkpoint_and_commit_loses_nothing() {
    scenario(|world| {
        let directory = tempdir().unwrap();
        let mut job = world.start_in(directory.path());
        world.commit(&mut job, &[1]);
        world.checkpoint_only(&mut job, directory.path(), &[2, 3]);
        drop(job);
        world.expect(&[1]);

        let mut job = world.start_in(directory.path());
        world.expect(&[1, 2, 3]);
        world.commit(&mut job, &[4]);
        world.expect(&[1, 2, 3, 4]);
    });
}

#[test]
fn a_round_that_is_committed_is_not_sent_again() {
    scenario(|world| {
        let mut job = world.start();
        world.commit(&mut job, &[1, 2]);
        world.push(&[3]);
        job.poll().unwrap();
        drop(job);

        let mut job = world.start();
        world.expect(&[1, 2]);
        world.commit(&mut job, &[]);
        // The latest checkpoint now has an empty round.
        world.commit(&mut job, &[]);
        drop(job);
        world.push(&[4]);
        world.start().drain().unwrap();
        world.expect(&[1, 2, 3, 4]);
    });
}

#[test]
fn a_crash_during_the_commit_neither_loses_nor_repeats() {
    for fate in [Fate::Lost, Fate::Unanswered] {
        scenario(move |world| {
            let relay = Relay::start();
            world.stalled_in_commit(&relay, &relay.brokers(), fate).cancel().unwrap();
            world.commit(&mut world.start(), &[3]);
            world.expect(&[1, 2, 3]);
        });
    }
}

#[test]
fn a_zombie_is_fenced_and_its_successor_carries_on() {
    scenario(|world| {
        let (old, new) = (tempdir().unwrap(), tempdir().unwrap());
        let mut zombie = world.start_in(old.path());
        let file = world.checkpoint_only(&mut zombie, old.path(), &[1, 2]);
        fs::copy(&file, new.path().join(file.file_name().unwrap())).unwrap();
        let mut successor = world.start_in(new.path());
        assert_fails(zombie.poll(), &["fenced", &world.topic, "another job has started"]);
        world.commit(&mut successor, &[3]);
        world.expect(&[1, 2, 3]);
    });
}

#[test]
fn a_job_that_is_fenced_without_a_successor_takes_its_id_back() {
    scenario(|world| {
        let mut job = world.start();
        world.commit(&mut job, &[1]);
        fence(&world.topic);
        world.commit(&mut job, &[2, 3]);
        world.expect(&[1, 2, 3]);
    });
}

#[test]
fn a_transaction_that_times_out_in_an_outage_is_sent_again() {
    scenario(|world| {
        let relay = Relay::start();
        let brokers = relay.brokers().property("transaction.timeout.ms", "2000");
        let job = world.stalled_in_commit(&relay, &brokers, Fate::Lost);
        // This shows only once the broker has aborted the transaction ahead of it.
        produce(&world.topic, [Message::new(0, "0")]);
        world.expect(&[0]);
        relay.mend();
        within(Duration::from_secs(30), || job.stop()).unwrap();
        world.expect(&[0, 1, 2]);
    });
}

/// Takes 20 ms for every ten messages, and gives a transaction 2 s.
fn slow_brokers(relay: &Relay) -> Brokers {
    relay.disturb(PRODUCE, Fate::Delayed(Duration::from_millis(20)));
    let brokers = relay.brokers().property("batch.num.messages", "10");
    brokers.property("transaction.timeout.ms", "2000")
}

#[test]
fn a_round_that_outlasts_the_timeout_is_committed_in_parts_even_across_a_crash() {
    scenario(|world| {
        let (relay, numbers) = (Relay::start(), Vec::from_iter(0..8000));
        world.push(&numbers);
        let pipeline = world.pipeline(&slow_brokers(&relay), world.storage.checkpoints());
        let job = pipeline.spawn().unwrap();
        eventually("the sink has all", || job.handle().report().written() == 8000);
        job.handle().request_checkpoint();
        eventually("a part shows", || !numbers_in(&world.topic).is_empty());
        job.cancel().unwrap();
        assert!(numbers_in(&world.topic).len() < numbers.len());
        world.start();
        world.expect(&numbers);
    });
}

#[test]
fn a_smallest_transaction_that_never_gets_through_is_an_error_that_loses_nothing() {
    scenario(|world| {
        let relay = Relay::start();
        let pipeline = world.pipeline(&relay.brokers(), world.storage.checkpoints());
        let mut job = TestJob::new(pipeline).unwrap();
        job.poll().unwrap();
        world.push(&[1]);
        // The broker looks for late transactions only every 10 s. A rival ends them the same way.
        relay.disturb(END_TRANSACTION, Fate::Delayed(Duration::from_secs(2)));
        let is_over = AtomicBool::new(false);
        let outcome = thread::scope(|scope| {
            scope.spawn(|| {
                let mut ended = 0;
                while !is_over.load(SeqCst) {
                    if relay.hits() > ended {
                        ended = relay.hits();
                        fence(&world.topic);
                    }
                    thread::sleep(Duration::from_millis(10));
                }
            });
            let outcome = job.checkpoint();
            is_over.store(true, SeqCst);
            outcome
        });
        assert_fails(outcome, &["raise the property `transaction.timeout.ms`", "restart"]);
        drop(job);
        world.start();
        world.expect(&[1]);
    });
}

#[test]
fn a_marker_is_found_behind_an_open_transaction() {
    scenario(|world| {
        let mut job = world.start();
        let open = open_transaction(&world.commit_topic(), "?");
        world.commit(&mut job, &[1]);
        drop(job);
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(Duration::from_secs(4));
                open.abort_transaction(PATIENCE).unwrap();
            });
            world.commit(&mut world.start(), &[2]);
        });
        world.expect(&[1, 2]);
    });
}

#[test]
fn the_marker_topic_is_replicated_as_the_output_is() {
    within(PATIENCE, || {
        let topic = topic("replicas", 1, &[("min.insync.replicas", "2")]);
        let world = World { topic, input: TestInput::new(), storage: TestStorage::new() };
        let relay = Relay::start();
        relay.disturb(CREATE_TOPICS, Fate::Delayed(Duration::ZERO));
        let pipeline = world.pipeline(&relay.brokers(), world.storage.checkpoints());
        TestJob::new(pipeline).unwrap().poll().unwrap();

        // On one node, only the request tells the output's one replica from the broker's default.
        let markers = world.commit_topic();
        let asked = [markers.as_bytes(), &1_i32.to_be_bytes(), &1_i16.to_be_bytes()].concat();
        assert!(relay.last_hit().windows(asked.len()).any(|bytes| bytes == asked));
        let topic = [&ResourceSpecifier::Topic(&markers)];
        let described = block_on(admin().describe_configs(topic, &AdminOptions::new()));
        let config = described.unwrap().remove(0).unwrap();
        assert_eq!(config.get("min.insync.replicas").unwrap().value.as_deref(), Some("2"));
    });
}

#[test]
fn a_lost_marker_is_an_error_until_the_state_is_discarded() {
    scenario(|world| {
        world.commit(&mut world.start(), &[1]);
        let markers = world.commit_topic();
        delete_topic(&markers);
        let outcome = world.job(world.storage.checkpoints()).poll();
        assert_fails(outcome, &[&markers, "is lost", "discard_state"]);

        world.commit(&mut world.job(world.storage.checkpoints().discard_state("output")), &[2]);
        world.expect(&[1, 2]);
    });
}

#[test]
fn a_checkpoint_older_than_the_marker_is_an_error() {
    scenario(|world| {
        let mut job = world.start();
        world.commit(&mut job, &[1]);
        world.commit(&mut job, &[2]);
        drop(job);
        assert!(world.storage.damage_latest());
        let outcome = world.job(world.storage.checkpoints().allow_fallback()).poll();
        assert_fails(outcome, &["output would be repeated"]);
        world.expect(&[1, 2]);
    });
}

#[test]
fn a_marker_is_found_far_from_the_end_of_a_shared_topic() {
    scenario(|world| {
        world.commit(&mut world.start(), &[1]);
        let foreign = Message { key: Some("other/marker".into()), ..Message::new(0, "?") };
        produce(&world.commit_topic(), vec![foreign; 1000]);
        world.commit(&mut world.start(), &[2]);
        world.expect(&[1, 2]);
    });
}

#[test]
fn a_round_that_the_broker_turns_down_is_an_error_and_is_sent_once_the_topic_allows_it() {
    scenario(|world| {
        let set_policy = |policy| {
            let change = AlterConfig::new(ResourceSpecifier::Topic(&world.topic));
            let (admin, change) = (admin(), change.set("cleanup.policy", policy));
            let changed = block_on(admin.alter_configs([&change], &AdminOptions::new()));
            changed.unwrap().remove(0).unwrap();
            // The controller confirms a change before the broker has applied it.
            eventually("the broker has the policy", || {
                let topic = [&ResourceSpecifier::Topic(&world.topic)];
                let described = block_on(admin.describe_configs(topic, &AdminOptions::new()));
                let config = described.unwrap().remove(0).unwrap();
                config.get("cleanup.policy").unwrap().value.as_deref() == Some(policy)
            });
        };
        let mut job = world.start();
        world.commit(&mut job, &[0]);
        set_policy("compact");
        world.push(&[1, 2, 3]);
        assert_fails(job.checkpoint(), &[&world.topic, "give each message a key", "restart"]);
        drop(job);

        set_policy("delete");
        world.start();
        world.expect(&[0, 1, 2, 3]);
    });
}

#[test]
fn a_message_too_large_for_the_client_gets_into_no_checkpoint() {
    scenario(|world| {
        let (input, pipeline) = (TestInput::new(), Pipeline::new());
        let pipeline = pipeline.checkpoints(world.storage.checkpoints());
        let brokers = brokers().property("message.max.bytes", "1000");
        let sink = KafkaSink::json(&brokers, &world.topic).exactly_once(&world.topic);
        pipeline.source(input.source()).id("input").sink_exactly_once(sink).id("output");
        input.send_at("x".repeat(1000), Timestamp::EPOCH);
        let outcome = TestJob::new(pipeline).unwrap().poll();
        assert_fails(outcome, &["too large", "`message.max.bytes` from 1000"]);
    });
}
