//! Reads and writes Apache Kafka.
//!
//! Programs use these types through `highwater::kafka`.

#![cfg(feature = "client")]

mod admin;
mod brokers;
mod client;
mod names;
mod outage;
mod queue;
mod sink;
mod source;
mod timestamp;
mod token;

pub use brokers::Brokers;
pub use sink::{ExactlyOnceKafkaSink, KafkaMessage, KafkaSink};
pub use source::{KafkaKey, KafkaRecord, KafkaSource, Start};
pub use timestamp::KafkaTimestamp;
pub use token::OAuthToken;
