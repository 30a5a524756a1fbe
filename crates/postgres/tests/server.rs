//! The sink against a real server. `.ci/postgres` starts one, and runs these.

use std::collections::BTreeMap;
use std::env::var;
use std::process::Command;
use std::sync::RwLock;

use highwater::testing::{TestJob, TestStorage};
use highwater::{Pipeline, Timestamp, sources};
use highwater_postgres::PostgresSink;
use postgres::{Client, NoTls};
use serde::{Deserialize, Serialize};

/// The test that restarts the server has it to itself.
static SERVER: RwLock<()> = RwLock::new(());

#[derive(Clone, Serialize, Deserialize)]
struct Row {
    #[serde(rename = "Key\"; --")]
    key: String,
    total: Option<i64>,
    at: Timestamp,
}

const KEY: [&str; 1] = ["Key\"; --"];

fn address() -> String {
    var("POSTGRES_URL").expect("run this through .ci/postgres")
}

fn connect() -> Client {
    Client::connect(&address(), NoTls).unwrap()
}

fn create(table: &str) {
    let columns = r#""Key""; --" text PRIMARY KEY, total int CHECK (total >= 0), at timestamptz, note text DEFAULT 'kept'"#;
    connect().batch_execute(&format!("CREATE TABLE {table} ({columns})")).unwrap();
}

fn totals(table: &str) -> BTreeMap<String, i64> {
    let query = format!("SELECT * FROM {table} WHERE note = 'kept' AND at = 'epoch'");
    connect()
        .query(&query, &[])
        .unwrap()
        .iter()
        .map(|row| (row.get(0), row.get::<_, i32>(1).into()))
        .collect()
}

fn row(key: &str, total: Option<i64>) -> Row {
    Row { key: key.into(), total, at: Timestamp::from_nanos(0) }
}

fn write(rows: Vec<Row>, sink: PostgresSink<Row>) -> Result<(), String> {
    let pipeline = Pipeline::new().workers(1);
    pipeline.source(sources::iter(rows)).sink(sink);
    TestJob::new(pipeline)
        .and_then(|mut job| job.poll())
        .map_err(|error| format!("{error} {error:?}"))
}

#[test]
fn the_last_change_of_each_key_counts_and_text_stays_text() {
    let (_shared, odd) = (SERVER.read().unwrap(), "'); DROP TABLE line; \\ \" é");
    create("line");
    let sink =
        || PostgresSink::new(address(), "line", KEY).delete_if(|row: &Row| row.total.is_none());
    write(vec![row("a", Some(1)), row("b", Some(1)), row(odd, Some(2)), row("a", Some(3))], sink())
        .unwrap();
    write(
        vec![row("b", None), row("c", Some(1)), row("c", None), row("a", None), row("a", Some(4))],
        sink(),
    )
    .unwrap();
    assert_eq!(totals("line"), [("a".into(), 4), (odd.into(), 2)].into());
}

#[test]
fn tls_checks_the_certificate_and_no_error_shows_the_password() {
    let _shared = SERVER.read().unwrap();
    create("secure");
    let sink = |address: &str| PostgresSink::new(address, "public.secure", KEY);
    let (required, rows) =
        (format!("{}?sslmode=verify-full", address()), || vec![row("a", Some(1))]);
    assert!(write(rows(), sink(&required)).unwrap_err().contains("root_certificate"));
    write(rows(), sink(&required).root_certificate(var("POSTGRES_CERTIFICATE").unwrap())).unwrap();
    assert_eq!(totals("secure").len(), 1);

    for wrong in [address().replace('@', "hunter2@"), "host=127.0.0.1 password=a hunter2=".into()] {
        let error = write(rows(), sink(&wrong)).unwrap_err();
        assert!(!error.contains("hunter2"), "{error}");
    }
    let missing = PostgresSink::new(address(), "Secure", KEY);
    assert!(write(rows(), missing).unwrap_err().contains("no such table"));
}

#[test]
fn a_row_that_does_not_fit_stays_out_of_the_checkpoint() {
    let (_shared, storage) = (SERVER.read().unwrap(), TestStorage::new());
    create("narrow");
    for total in [i64::MAX, -1, 1] {
        let pipeline = Pipeline::new().checkpoints(storage.checkpoints());
        let rows =
            pipeline.source(sources::iter([()])).id("in").map(move |()| row("a", Some(total)));
        rows.sink_exactly_once(PostgresSink::new(address(), "narrow", KEY)).id("out");
        assert_eq!(TestJob::new(pipeline).unwrap().poll().is_ok(), total == 1);
    }
}

#[test]
fn counts_only_rise_and_end_exact_through_crashes_and_restarts_of_the_server() {
    let (_alone, storage, mut random) =
        (SERVER.write().unwrap(), TestStorage::new(), fastrand::Rng::with_seed(1));
    create("counts");
    let (mut before, mut restarts) = (BTreeMap::new(), 0);
    for crashes_left in (0..30).rev() {
        let pipeline = Pipeline::new()
            .workers(random.usize(1..4))
            .batch_size(8)
            .checkpoints(storage.checkpoints());
        let counts = pipeline
            .source(sources::iter(0..9_000))
            .id("in")
            .key_by(|n| n % 9)
            .running()
            .aggregate(|a| a.count())
            .id("counts");
        let rows = counts.map(|(key, count)| row(&key.to_string(), count.try_into().ok()));
        rows.sink_exactly_once(PostgresSink::new(address(), "counts", KEY)).id("out");
        let mut job = TestJob::builder().seed(random.u64(..)).start(pipeline).unwrap();
        let mut restart = None;
        for round in 0..4 {
            (0..random.usize(..40)).for_each(|_| _ = job.step().unwrap());
            job.request_checkpoint();
            if round == 1 && crashes_left % 10 == 0 {
                restart = Some(Command::new(var("POSTGRES_RESTART").unwrap()).spawn().unwrap());
                let down = (0..10_000).any(|_| Client::connect(&address(), NoTls).is_err());
                restarts += usize::from(down);
            }
        }
        if crashes_left == 0 {
            job.poll().unwrap();
        }
        assert!(restart.is_none_or(|mut restart| restart.wait().unwrap().success()));
        let now = totals("counts");
        assert!(before.iter().all(|(key, count)| now[key] >= *count));
        before = now;
    }
    assert_eq!((before, restarts), ((0..9).map(|key| (key.to_string(), 1_000)).collect(), 3));
}

#[test]
fn a_record_sets_only_its_own_columns_with_bytes_and_infinities_as_they_are() {
    #[derive(Serialize)]
    #[serde(untagged)]
    enum Change {
        Bytes { k: u8, b: Vec<u8> },
        Float { k: u8, f: f64 },
    }
    let (_shared, pipeline) = (SERVER.read().unwrap(), Pipeline::new().workers(1));
    connect().batch_execute("CREATE TABLE mixed (k int PRIMARY KEY, b bytea, f float8)").unwrap();
    let changes =
        [Change::Bytes { k: 1, b: vec![1, 255] }, Change::Float { k: 1, f: f64::NEG_INFINITY }];
    pipeline.source(sources::iter(changes)).sink(PostgresSink::new(address(), "mixed", ["k"]));
    TestJob::new(pipeline).unwrap().poll().unwrap();
    let row = connect().query_one("SELECT b, f FROM mixed", &[]).unwrap();
    assert_eq!((row.get(0), row.get(1)), (vec![1_u8, 255], f64::NEG_INFINITY));
}

#[test]
fn unique_values_may_move_between_keys_and_a_round_can_be_applied_again() {
    #[derive(Clone, Serialize)]
    struct User {
        k: i32,
        mail: Option<String>,
    }
    let (_shared, storage) = (SERVER.read().unwrap(), TestStorage::new());
    let table = "CREATE TABLE users (k int PRIMARY KEY, mail text UNIQUE); \
                 INSERT INTO users VALUES (-1, 'z'), (-2, 'w')";
    connect().batch_execute(table).unwrap();
    let user = |k, mail: &str| User { k, mail: Some(mail.into()) };
    let mut all =
        vec![user(1, "x"), User { k: -1, mail: None }, user(-3, "z"), user(-2, "v"), user(-4, "w")];
    all.extend((3..5_003).map(|k| user(k, &k.to_string())).chain([user(1, "y"), user(2, "x")]));
    for _ in 0..2 {
        let pipeline = Pipeline::new().workers(1).checkpoints(storage.checkpoints());
        let sink =
            PostgresSink::new(address(), "users", ["k"]).delete_if(|it: &User| it.mail.is_none());
        pipeline.source(sources::iter(all.clone())).id("in").sink_exactly_once(sink).id("out");
        TestJob::new(pipeline).unwrap().poll().unwrap();
    }
    let query = "SELECT string_agg(mail, '' ORDER BY k) FROM users WHERE k < 3";
    assert_eq!(connect().query_one(query, &[]).unwrap().get::<_, &str>(0), "wzvyx");
}

#[test]
fn short_floats_and_bytes_in_domains_and_arrays_keep_their_values() {
    #[derive(Serialize)]
    struct Odd {
        k: i32,
        price: f32,
        one: Vec<u8>,
        many: Vec<Vec<u8>>,
    }
    let (_shared, pipeline) = (SERVER.read().unwrap(), Pipeline::new().workers(1));
    let table = "CREATE DOMAIN blob AS bytea; CREATE TABLE odd \
        (k int PRIMARY KEY GENERATED ALWAYS AS IDENTITY, price numeric, one blob, many bytea[])";
    connect().batch_execute(table).unwrap();
    let odd = Odd { k: 1, price: 0.1, one: vec![1, 2], many: vec![vec![3], vec![]] };
    pipeline.source(sources::iter([odd])).sink(PostgresSink::new(address(), "odd", ["k"]));
    TestJob::new(pipeline).unwrap().poll().unwrap();
    let row = connect().query_one("SELECT price::text, one::bytea, many FROM odd", &[]).unwrap();
    assert_eq!(
        (row.get(0), row.get(1), row.get(2)),
        ("0.1", vec![1_u8, 2], vec![vec![3_u8], vec![]])
    );
}

#[test]
fn a_read_only_session_is_refused_at_the_start() {
    let _shared = SERVER.read().unwrap();
    create("frozen");
    let address = format!("{}?options=-c%20default_transaction_read_only%3Don", address());
    let error = write(Vec::new(), PostgresSink::new(address, "frozen", KEY)).unwrap_err();
    assert!(error.contains("read-only"), "{error}");
}
