//! A SASL login, right and wrong. The password shows in no error, log or `Debug` form.

use std::fmt::{Debug, Write};
use std::io::{self, Read};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Once};
use std::thread;
use std::time::{Duration, SystemTime};

use highwater::{Error, Pipeline, Report, sources};
use highwater_kafka::{Brokers, KafkaSink, KafkaSource, OAuthToken};
use parking_lot::Mutex;
use tracing::field::Field;
use tracing::{Event, Metadata, Subscriber, span};

use crate::sink::{assert_fails, numbers_in, write};
use crate::support::{Message, PATIENCE, eventually, produce, topic, variable, within};

const WRONG_PASSWORD: &str = "not-the-password";

/// `{"sub":"highwater","exp":9999999999}`, unsigned.
const TOKEN: &str = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJoaWdod2F0ZXIiLCJleHAiOjk5OTk5OTk5OTl9.";

/// Of every thread and test, at every level.
static LOG: Mutex<String> = Mutex::new(String::new());

struct Recorder;

impl Subscriber for Recorder {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut record);
    }

    fn new_span(&self, span: &span::Attributes<'_>) -> span::Id {
        span.record(&mut record);
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, values: &span::Record<'_>) {
        values.record(&mut record);
    }

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

fn record(field: &Field, value: &dyn Debug) {
    writeln!(LOG.lock(), "{field}={value:?}").unwrap();
}

fn sasl() -> Brokers {
    static RECORDING: Once = Once::new();
    RECORDING.call_once(|| tracing::subscriber::set_global_default(Recorder).unwrap());
    Brokers::new(variable("KAFKA_SASL_BOOTSTRAP"))
        .property("security.protocol", "sasl_plaintext")
        .property("debug", "security,conf")
}

fn login(password: &str) -> Brokers {
    sasl()
        .property("sasl.mechanism", "PLAIN")
        .property("sasl.username", variable("KAFKA_SASL_USERNAME"))
        .property("sasl.password", password)
}

fn right_login() -> Brokers {
    login(&variable("KAFKA_SASL_PASSWORD"))
}

#[track_caller]
fn assert_no_password_in_log_or(shown: &dyn Debug) {
    let text = format!("{shown:?}\n{}", LOG.lock());
    for password in [WRONG_PASSWORD, TOKEN, &variable("KAFKA_SASL_PASSWORD")] {
        assert_eq!(text.lines().find(|line| line.contains(password)), None);
    }
}

#[track_caller]
fn assert_turned_down<T: Debug>(outcome: Result<T, Error>) {
    assert_no_password_in_log_or(&outcome);
    assert_fails(outcome, &["cannot log in", &variable("KAFKA_SASL_BOOTSTRAP"), "sasl."]);
    assert!(LOG.lock().contains("Invalid username or password"));
}

fn write_exactly_once(brokers: &Brokers, topic: &str) -> Result<Report, Error> {
    let sink = KafkaSink::json(brokers, topic).exactly_once(topic);
    assert_no_password_in_log_or(&sink);
    let pipeline = Pipeline::new();
    pipeline.source(sources::iter([2])).sink_exactly_once(sink);
    let job = pipeline.spawn()?;
    within(PATIENCE, || job.join())
}

#[test]
fn both_sinks_write_with_the_right_password() {
    let (topic, brokers) = (topic("login", 1, &[]), right_login());
    write(vec![1], KafkaSink::json(&brokers, &topic)).unwrap();
    write_exactly_once(&brokers, &topic).unwrap();
    eventually("both numbers show", || numbers_in(&topic) == [1, 2]);
    assert_no_password_in_log_or(&brokers);
    assert!(LOG.lock().contains("Send SASL"), "the client's debug log is missing");
}

#[test]
fn both_sinks_fail_at_the_start_with_a_wrong_password() {
    let (topic, brokers) = (topic("login", 1, &[]), login(WRONG_PASSWORD));
    within(Duration::from_secs(20), move || {
        assert_turned_down(write(vec![1], KafkaSink::json(&brokers, &topic)));
        assert_turned_down(write_exactly_once(&brokers, &topic));
    });
}

fn read(brokers: &Brokers, topic: &str) -> Result<Report, Error> {
    let source = KafkaSource::topics(brokers, [topic]).until_present_end();
    assert_no_password_in_log_or(&source);
    let pipeline = Pipeline::new();
    pipeline.source(source).for_each(drop);
    let job = pipeline.spawn()?;
    within(Duration::from_secs(20), || job.join())
}

#[test]
fn the_source_reads_with_the_right_password() {
    let (topic, brokers) = (topic("login", 1, &[]), right_login());
    produce(&topic, [Message::new(0, "a"), Message::new(0, "b")]);
    assert_eq!(read(&brokers, &topic).unwrap().written(), 2);
    assert_no_password_in_log_or(&brokers);
}

#[test]
fn the_source_fails_at_the_start_with_a_wrong_password() {
    assert_turned_down(read(&login(WRONG_PASSWORD), &topic("login", 1, &[])));
}

#[test]
fn kerberos_is_offered_to_the_broker() {
    let brokers = sasl()
        .property("sasl.mechanism", "GSSAPI")
        // So that the client does not run `kinit`.
        .property("sasl.kerberos.min.time.before.relogin", "0");
    let outcome = read(&brokers, &topic("login", 1, &[]));
    assert_fails(outcome, &["cannot log in", "GSSAPI", "broker's supported mechanisms"]);
}

/// An exactly-once sink and a source use every kind of client between them.
fn assert_logs_in(brokers: &Brokers) {
    let topic = topic("token", 1, &[]);
    write_exactly_once(brokers, &topic).unwrap();
    assert_eq!(read(brokers, &topic).unwrap().written(), 1);
}

#[test]
fn a_token_comes_from_an_oidc_server() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/token", server.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let body = format!(r#"{{"access_token":"{TOKEN}"}}"#);
            let length = body.len();
            let head = format!("Content-Type: application/json\r\nContent-Length: {length}");
            let answer = format!("HTTP/1.0 200 OK\r\n{head}\r\n\r\n{body}");
            _ = client.read(&mut [0; 4096]);
            _ = io::Write::write_all(&mut client, answer.as_bytes());
            _ = io::copy(&mut client, &mut io::sink());
        }
    });
    assert_logs_in(
        &sasl()
            .property("sasl.mechanism", "OAUTHBEARER")
            .property("sasl.oauthbearer.method", "oidc")
            .property("sasl.oauthbearer.token.endpoint.url", url)
            .property("sasl.oauthbearer.client.id", "highwater")
            .property("sasl.oauthbearer.client.secret", WRONG_PASSWORD),
    );
}

#[test]
fn a_token_comes_from_a_callback_and_is_renewed() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&calls);
    let brokers = sasl().oauth_token(move || {
        counted.fetch_add(1, SeqCst);
        Ok(OAuthToken::new(TOKEN, SystemTime::now() + Duration::from_secs(5)))
    });
    assert_logs_in(&brokers);

    let (pipeline, before) = (Pipeline::new(), calls.load(SeqCst));
    pipeline.source(KafkaSource::topics(&brokers, [topic("token", 1, &[])])).discard();
    let _job = pipeline.spawn().unwrap();
    eventually("both clients have asked twice", || calls.load(SeqCst) >= before + 4);
    assert_no_password_in_log_or(&(brokers, OAuthToken::new(TOKEN, SystemTime::now())));
}

#[test]
fn a_token_that_cannot_be_had_fails_the_start_with_the_reason() {
    let topic = topic("token", 1, &[]);
    for (brokers, reason) in [
        (sasl().oauth_token(|| Err("the vault is sealed".into())), "the vault is sealed"),
        (sasl().oauth_token(|| panic!("on purpose")), "panicked"),
        (sasl().property("sasl.mechanism", "OAUTHBEARER"), "call `Brokers::oauth_token`"),
    ] {
        assert_fails(read(&brokers, &topic), &["cannot log in", reason]);
        assert_fails(write_exactly_once(&brokers, &topic), &["cannot log in", reason]);
    }
}
