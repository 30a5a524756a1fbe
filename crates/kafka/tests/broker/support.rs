//! What the tests share: the broker, topics on it, and deadlines.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant, SystemTime};

use highwater_kafka::Brokers;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message as _, Offset, TopicPartitionList};

/// How long any one step may take on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The limit of a request that is repeated.
const REQUEST: Duration = Duration::from_secs(2);

/// One of the variables that `.ci/kafka` sets.
pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!("{name} is not set: this test needs a broker, so run it with .ci/kafka")
    })
}

pub fn bootstrap() -> String {
    variable("KAFKA_BOOTSTRAP")
}

pub fn brokers() -> Brokers {
    Brokers::new(bootstrap())
}

/// For a bare client of the broker.
pub fn config() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", bootstrap()).set("allow.auto.create.topics", "false");
    config
}

/// A broker that has just started may list no broker yet, and a client would not ask again.
pub fn admin() -> AdminClient<DefaultClientContext> {
    let admin: AdminClient<_> = config().create().unwrap();
    eventually("the broker lists itself", || {
        admin.inner().fetch_metadata(None, REQUEST).is_ok_and(|all| !all.brokers().is_empty())
    });
    admin
}

/// A name for a topic, a group or a transactional id that no other test or run has.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
    format!("{prefix}-{now}-{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Creates a topic with a unique name, and returns the name.
pub fn topic(prefix: &str, partitions: i32, configs: &[(&str, &str)]) -> String {
    let name = unique(prefix);
    create_topic(&name, partitions, configs);
    name
}

/// Returns once each partition has a leader that answers.
pub fn create_topic(name: &str, partitions: i32, configs: &[(&str, &str)]) {
    // Many tests date their messages in 1970, which retention would remove at its next round.
    let topic =
        NewTopic::new(name, partitions, TopicReplication::Fixed(1)).set("retention.ms", "-1");
    let topic = configs.iter().fold(topic, |topic, (key, value)| topic.set(key, value));
    block_on(admin().create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
    await_leaders(name, partitions);
}

/// The controller confirms a change before the broker knows of it.
pub fn await_leaders(topic: &str, partitions: i32) {
    let admin = admin();
    let client = admin.inner();
    eventually("the partitions have leaders", || {
        // Only this renews the client's cache, where it would keep a listing that came too early.
        client.fetch_metadata(Some(topic), REQUEST).is_ok()
            && (0..partitions).all(|n| client.fetch_watermarks(topic, n, REQUEST).is_ok())
    });
}

/// Returns once the broker no longer lists the topic.
pub fn delete_topic(topic: &str) {
    let admin = admin();
    block_on(admin.delete_topics(&[topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
    eventually("the topic is gone", || {
        let metadata = admin.inner().fetch_metadata(Some(topic), PATIENCE).unwrap();
        metadata.topics()[0].error().is_some()
    });
}

/// A message to write, or one that was read back.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    pub partition: i32,
    /// Ignored when writing.
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    /// `None` is a tombstone.
    pub value: Option<Vec<u8>>,
    /// In milliseconds. When writing, `None` and 0 mean now.
    pub timestamp: Option<i64>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Message {
    pub fn new(partition: i32, value: impl Into<Vec<u8>>) -> Self {
        Self { partition, value: Some(value.into()), ..Self::default() }
    }

    pub fn at(self, millis: i64) -> Self {
        Self { timestamp: Some(millis), ..self }
    }

    /// The value, as text.
    pub fn text(&self) -> &str {
        str::from_utf8(self.value.as_deref().expect("a tombstone has no text")).unwrap()
    }

    fn read(message: &BorrowedMessage<'_>) -> Self {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            partition: message.partition(),
            offset: message.offset(),
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            timestamp: message.timestamp().to_millis(),
            headers: headers.map(|h| (h.key.to_owned(), h.value.map(Vec::from))).collect(),
        }
    }
}

#[derive(Default)]
struct Failures(parking_lot::Mutex<Vec<KafkaError>>);

impl ClientContext for Failures {}

impl ProducerContext for Failures {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        self.0.lock().extend(result.as_ref().err().map(|(error, _)| error.clone()));
    }
}

/// Writes the messages in order, and returns once the broker has them all.
pub fn produce(topic: &str, messages: impl IntoIterator<Item = Message>) {
    let producer: BaseProducer<Failures> = config()
        .set("enable.idempotence", "true")
        .set("queue.buffering.max.messages", "0")
        .create_with_context(Failures::default())
        .unwrap();
    for message in messages {
        let mut record = BaseRecord::<[u8], [u8]>::to(topic).partition(message.partition);
        (record.key, record.payload) = (message.key.as_deref(), message.value.as_deref());
        record.timestamp = message.timestamp;
        for (key, value) in &message.headers {
            let headers = record.headers.take().unwrap_or_else(OwnedHeaders::new);
            record.headers = Some(headers.insert(Header { key, value: value.as_ref() }));
        }
        producer.send(record).map_err(|(error, _)| error).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    assert_eq!(*producer.context().0.lock(), [], "writing to {topic} failed");
}

/// Writes a message to partition 0 in a transaction, and leaves that open.
pub fn open_transaction(topic: &str, value: &str) -> BaseProducer {
    let producer: BaseProducer = config().set("transactional.id", unique("t")).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    producer.send(BaseRecord::to(topic).partition(0).key("open").payload(value)).unwrap();
    producer.flush(PATIENCE).unwrap();
    producer
}

/// All that a `read_committed` consumer sees now, by partition and then by offset.
pub fn read_all(topic: &str) -> Vec<Message> {
    let consumer: BaseConsumer = config()
        .set("group.id", unique("read-all"))
        .set("enable.auto.commit", "false")
        .set("enable.partition.eof", "true")
        .set("isolation.level", "read_committed")
        .set("fetch.wait.max.ms", "10")
        .create()
        .unwrap();
    let metadata = consumer.fetch_metadata(Some(topic), PATIENCE).unwrap();
    assert_eq!(metadata.topics()[0].error(), None, "{topic} cannot be read");
    let mut unfinished: Vec<_> = metadata.topics()[0].partitions().iter().map(|p| p.id()).collect();
    let mut assignment = TopicPartitionList::new();
    for &partition in &unfinished {
        assignment.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
    }
    consumer.assign(&assignment).unwrap();

    let mut messages = Vec::new();
    while !unfinished.is_empty() {
        match consumer.poll(PATIENCE).expect("the broker should answer") {
            Ok(message) => messages.push(Message::read(&message)),
            Err(KafkaError::PartitionEOF(ended)) => unfinished.retain(|&other| other != ended),
            Err(error) => panic!("reading {topic} failed: {error}"),
        }
    }
    messages.sort_by_key(|message| (message.partition, message.offset));
    messages
}

/// Runs `work` on a thread of its own, so that a hang fails the test.
pub fn within<R: Send + 'static>(limit: Duration, work: impl FnOnce() -> R + Send + 'static) -> R {
    let (running, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _running = running;
        work()
    });
    let has_ended = ended.recv_timeout(limit) == Err(mpsc::RecvTimeoutError::Disconnected);
    assert!(has_ended, "still running after {limit:?}");
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Waits until `holds` does.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "waited {PATIENCE:?} in vain until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// For the calls of the admin client.
pub fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let (mut future, deadline) = (pin!(future), Instant::now() + PATIENCE);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        let left = deadline.checked_duration_since(Instant::now());
        thread::park_timeout(left.expect("the broker should answer"));
    }
}
