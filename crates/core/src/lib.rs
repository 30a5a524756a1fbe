//! The highwater runtime: it turns a graph of operators into tasks, joins them with bounded
//! channels, and runs them on threads or under a virtual clock.
//!
//! Programs use these types through the `highwater` crate.

#[doc(hidden)]
mod calls;
mod checkpoint;
mod connector;
mod error;
#[doc(hidden)]
mod exchange;
#[doc(hidden)]
mod flow;
#[doc(hidden)]
mod graph;
#[doc(hidden)]
mod network;
mod observe;
mod run;
#[doc(hidden)]
mod settings;
mod shared_merge;
#[doc(hidden)]
mod shortcuts;
#[doc(hidden)]
mod sink;
#[doc(hidden)]
mod source;
mod sync;
mod watermark;

pub use checkpoint::Checkpoints;
pub use connector::{Cancellation, TwoPhaseSink};
pub use connector::{Chain, Overlap, PathTest, chain, chain_with};
pub use connector::{
    Discovery, OpenContext, Origin, RawRecord, ReadStatus, Reader, Sink, SinkContext, Source,
    SourceOutput, Unreadable, WithMetadata,
};
pub use error::Error;
pub use highwater_state::{Data, Key};
pub use observe::Report;
pub use run::{Job, JobHandle, QueryError, StateQuery};
pub use watermark::WatermarkStrategy;

/// What the other highwater crates build on. None of it is public API.
#[doc(hidden)]
pub mod plumbing {
    pub use highwater_state::plumbing::{Files, ReadAt};

    pub use crate::calls::{Call, CallRules, CallStage};
    pub use crate::checkpoint::{
        Directory, Disk, LatestCheckpoint, create_directory, is_checkpoint_file, owner_only,
    };
    pub use crate::connector::{
        FileKey, Helpers, Receipt, SharedWork, is_regular_or_missing, real_path,
    };
    pub use crate::error::located;
    pub use crate::exchange::{Combiner, Exchange, Router, SameWorker};
    pub use crate::flow::{
        Batch, Build, Flow, Inlet, Operator, Output, Partials, Placement, Signal, Stage, Step,
        set_bits, take_out,
    };
    pub use crate::graph::{Graph, Port};
    pub use crate::network::{
        Connections, Endpoint, Frame, Network, OpenEndpoint, PendingConnections,
    };
    pub use crate::observe::{Answer, AnswerTypes, Node, StateStats};
    pub use crate::run::Simulation;
    pub use crate::settings::Settings;
    pub use crate::shortcuts::Switch;
    pub use crate::sink::{AtLeastOnce, Delivery, ExactlyOnce, SinkStage};
    pub use crate::source::{Retimer, SourcePlan};
}
