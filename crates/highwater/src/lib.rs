//! An embedded dataflow runtime for event time.
//!
//! Sources emit records and watermarks. Windows fire when the watermark passes their end, on every
//! core, inside your process.
//!
//! ```
//! use std::time::Duration;
//!
//! use highwater::{Pipeline, Timestamp, Tumbling, WatermarkStrategy, sinks, sources};
//!
//! // Client, seconds since the epoch, bytes.
//! let requests = [('a', 5, 100), ('b', 20, 30), ('a', 12, 50), ('a', 75, 7)];
//! let totals = sinks::Collector::new();
//!
//! let pipeline = Pipeline::new();
//! pipeline
//!     .source(sources::iter(requests))
//!     .try_timestamps(|r| Ok(Timestamp::from_secs(r.1)?))
//!     .watermarks(WatermarkStrategy::bounded_out_of_orderness(Duration::from_secs(10)))
//!     .key_by(|r| r.0)
//!     .window(Tumbling::of(Duration::from_secs(60)))
//!     .aggregate(|a| (a.count(), a.sum(|r| r.2)))
//!     .sort_by_time(|total| total.key)
//!     .map(|total| (total.key, total.start.as_secs(), total.value))
//!     .sink(totals.clone());
//! let report = pipeline.run()?;
//!
//! assert_eq!(totals.take(), [('a', 0, (2, 150)), ('b', 0, (1, 30)), ('a', 60, (1, 7))]);
//! assert_eq!(report.late(), 0);
//! # Ok::<(), highwater::Error>(())
//! ```
//!
//! Records that are grouped by key, and all state, must be [`Data`]: derive `Clone` and serde's
//! `Serialize` and `Deserialize`. The folder `docs` in the repository is the manual.
//!
//! # Where to look
//!
//! | To | See |
//! |---|---|
//! | start, watch and stop a job | [`Pipeline`], [`Job`], [`Report`], [`Error`] |
//! | read and write | [`sources`], [`sinks`] |
//! | say how time advances | [`Stream::timestamps`], [`WatermarkStrategy`] |
//! | transform, branch and merge | [`Stream`] |
//! | compute over windows | [`KeyedStream::window`], [`Windows`], [`Aggregates`] |
//! | aggregate without a window | [`KeyedStream::running`], [`KeyedStream::rolling`] |
//! | join two streams | [`KeyedStream::interval_join`], [`KeyedStream::window_join`], [`KeyedStream::join`] |
//! | look up a table | [`KeyedStream::as_of_join`], [`Stream::broadcast`] |
//! | find sequences of records | [`KeyedStream::pattern`] |
//! | keep your own state and timers | [`KeyedStream::process`], [`Process`] |
//! | call an async API | [`Stream::map_async`] |
//! | read state from outside | [`JobHandle::state`], [`SavedState`] |
//! | keep late or unreadable records | [`Stream::split_late`], [`Stream::split_unreadable`] |
//! | find out why there is no output | [`JobHandle::snapshot`], [`inspect`] |
//! | test without threads or sleeping | [`testing`] |

pub mod testing;

#[cfg(feature = "cluster")]
pub use highwater_cluster::Cluster;
pub use highwater_core::{
    Checkpoints, Data, Error, Job, JobHandle, Key, RawRecord, Report, Unreadable, WatermarkStrategy,
};
pub use highwater_core::{QueryError, StateQuery};
pub use highwater_operators::{AfterMatch, Match, Pattern, Rolling, Running};
pub use highwater_operators::{
    Aggregate, Aggregates, CountResult, CountWindowedStream, Emitter, KeySelector, KeyedStream,
    Number, Pipeline, Session, SinkNode, Stream, Tumbling, WindowResult, WindowedStream, Windows,
};
pub use highwater_operators::{AsOfJoin, Broadcast, IntervalJoin, JoinUntil, Offset, WindowJoin};
pub use highwater_operators::{AsyncCall, AsyncMap, Failed, SavedOperator, SavedState, StateSetup};
pub use highwater_operators::{Calendar, Firing, SessionGap, Sliding};
pub use highwater_operators::{Deduplicated, Either, Process, ProcessContext, TimeToLive, Timer};
pub use highwater_operators::{KeyList, KeyMap, ListState, MapState};
pub use highwater_operators::{Trigger, TriggerContext, WindowAssigner};
pub use highwater_time::{
    Backlog, BoxError, MetricGroup, OnDescending, TimeCharacteristic, TimeError, Timestamp,
    TimestampAssigner, TimestampContext, Watermark, WatermarkContext, WatermarkGenerator,
};

/// Where records come from, and the traits for a source of your own.
pub mod sources {
    pub use highwater_core::{Chain, Overlap, PathTest, chain, chain_with};
    pub use highwater_core::{
        Discovery, OpenContext, Origin, ReadStatus, Reader, Source, SourceOutput, WithMetadata,
    };
    pub use highwater_sources::*;
}

/// Where results go, and the trait for a sink of your own.
pub mod sinks {
    pub use highwater_core::{Cancellation, Sink, SinkContext, TwoPhaseSink};
    pub use highwater_formats::{EventRow, OutputTimestamp};
    pub use highwater_sinks::*;
}

/// Why there is no output, and which lag to pick. Start from [`JobHandle::snapshot`].
pub mod inspect {
    pub use highwater_inspect::{
        Cause, CheckpointSnapshot, Explanation, Finding, LagAdvice, Leap, OperatorSnapshot,
        OutlierAdvice, PartitionSnapshot, PartitionState, Snapshot,
    };
}

/// A source and a sink for Apache Kafka. It needs the feature `kafka`.
#[cfg(feature = "kafka")]
pub mod kafka {
    pub use highwater_kafka::*;
}

/// A source and sinks for Parquet files. It needs the feature `parquet`.
#[cfg(feature = "parquet")]
pub mod parquet {
    pub use highwater_parquet::*;
}

/// A sink for PostgreSQL. It needs the feature `postgres`.
#[cfg(feature = "postgres")]
pub mod postgres {
    pub use highwater_postgres::*;
}

/// File formats, their fields, and times written as text.
pub mod formats {
    pub use highwater_formats::{
        DecodeError, EpochUnit, Field, FieldDecoder, Format, LogFormat, RepeatedTime, TimeOptions,
    };
}
