//! Whether a stream can be used in event time.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use highwater_core::plumbing::Node;
use highwater_time::{TimeCharacteristic, Timestamp};

/// The nodes are those upstream that are to blame.
#[derive(Clone, Default)]
pub(crate) struct Timing {
    pub without_timestamps: Option<Arc<Node>>,
    pub without_watermarks: Option<Arc<Node>>,
    pub late_from: Option<Arc<Node>>,
    /// Whether it has passed an operator that works in time.
    pub is_windowed: bool,
    /// Whether in a cluster all its records are in process 0.
    pub is_gathered: bool,
    pub repeats: Option<Repeats>,
    /// The numbers of all its sources' nodes.
    pub sources: BTreeSet<usize>,
    /// The sources that may be quiet for long, each with whether others then stop waiting for it.
    pub live_sources: Vec<(Arc<Node>, bool)>,
    /// For the results of fixed windows, until they are mixed with others.
    pub next_window: Option<NextWindow>,
    /// Whether they are the results of sessions, of which each replaces those that it contains.
    pub are_sessions: bool,
    /// One that holds records of a live source, or their results, until the watermark has passed them.
    pub held_by: Option<Arc<Node>>,
    /// One whose results come at the end of time.
    pub at_end: Option<Arc<Node>>,
}

/// The window after the one with this end.
pub(crate) type NextWindow = Arc<dyn Fn(Timestamp) -> Range<Timestamp> + Send + Sync>;

/// An operator upstream whose results replace earlier ones.
#[derive(Clone)]
pub(crate) struct Repeats {
    pub window: Arc<Node>,
    pub lateness: Duration,
    /// How to get one result in place of several.
    pub cure: &'static str,
    /// Has the window mark its final results, unless they have since been mixed with others.
    pub wants_final: Option<Arc<AtomicBool>>,
}

impl Repeats {
    pub fn mixed(self) -> Self {
        Self { wants_final: None, ..self }
    }
}

impl Timing {
    pub fn and(self, other: &Self) -> Self {
        Self {
            is_windowed: self.is_windowed && other.is_windowed,
            is_gathered: self.is_gathered && other.is_gathered,
            repeats: self.repeats.or_else(|| other.repeats.clone()).map(Repeats::mixed),
            sources: &self.sources | &other.sources,
            live_sources: [&self.live_sources[..], &other.live_sources].concat(),
            next_window: None,
            are_sessions: false,
            held_by: self.held_by.or_else(|| other.held_by.clone()),
            at_end: self.at_end.or_else(|| other.at_end.clone()),
            late_from: self.late_from.or_else(|| other.late_from.clone()),
            without_timestamps: self
                .without_timestamps
                .or_else(|| other.without_timestamps.clone()),
            without_watermarks: self
                .without_watermarks
                .or_else(|| other.without_watermarks.clone()),
        }
    }

    pub fn late_from(&self, node: &Arc<Node>) -> Self {
        Self { late_from: Some(Arc::clone(node)), ..self.clone() }
    }

    pub fn has_timestamps(&self, time: TimeCharacteristic) -> bool {
        match time {
            TimeCharacteristic::Ingestion => true,
            TimeCharacteristic::Processing => self.is_windowed,
            _ => self.without_timestamps.is_none(),
        }
    }

    pub fn problem(&self) -> Option<String> {
        if let Some(node) = &self.late_from {
            return Some(format!(
                "it works in event time, but the late records of {node} are behind their \
                 watermark and would be late again; send them to a sink, or call `reassign_watermarks`"
            ));
        }
        if let Some(source) = &self.without_timestamps {
            return Some(format!(
                "it works in event time, but records from {source} have no timestamps; \
                 call `timestamps` on that source, or let your own `Source` say `has_timestamps`"
            ));
        }
        let source = self.without_watermarks.as_ref()?;
        Some(format!(
            "it waits for watermarks, but {source} has none; call `watermarks` on a source, or \
             `reassign_watermarks` elsewhere, \
             with `WatermarkStrategy::none()` if you send them yourself or mean to wait for the \
             end; your own `Source` can say `has_watermarks` instead"
        ))
    }
}
