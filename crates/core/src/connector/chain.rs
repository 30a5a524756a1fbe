//! One source after another.
//!
//! The live partitions are open from the start, but idle. The history's last partition ends only once
//! all of them are active, so that the watermark never lacks an input.

use std::collections::HashSet;
use std::fmt;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use highwater_time::BoxError;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    Discovery, OpenContext, Origin, Overlap, PathTest, ReadBatch, ReadStatus, Reader, Source,
    SourceOutput,
};

/// A source that reads `history` to its end, and then `live`, with one watermark.
///
/// The end of the history fires no open window, and a restart goes on where the job was. Records that
/// are in both are read twice, so start the live source where the history ends. One worker reads
/// both, so that no live record overtakes the history. It does not run in a cluster.
///
/// ```
/// use highwater::{Pipeline, sinks, sources};
///
/// let ((input, live), all) = (sources::push(16), sinks::Collector::new());
/// input.send(3)?;
/// input.end();
///
/// let pipeline = Pipeline::new();
/// pipeline.source(sources::chain(sources::iter([1, 2]), live)).sink(all.clone());
/// pipeline.run()?;
/// assert_eq!(all.take(), [1, 2, 3]);
/// # Ok::<(), highwater::BoxError>(())
/// ```
pub fn chain<A: Source, B: Source<Item = A::Item>>(history: A, live: B) -> Chain<A, B> {
    chain_with(history, live, |record| record)
}

/// Like [`chain`], for a live source whose records `convert` must turn into those of the history.
pub fn chain_with<A: Source, B: Source>(
    history: A,
    live: B,
    convert: impl Fn(B::Item) -> A::Item + Send + Sync + 'static,
) -> Chain<A, B> {
    Chain {
        gate: Arc::new(Mutex::new(Gate { may_not_end: history.is_live(), ..Gate::default() })),
        history,
        live,
        convert: Arc::new(convert),
        looks: [true; 2],
        known: HashSet::new(),
    }
}

type Convert<A, B> = Arc<dyn Fn(<B as Source>::Item) -> <A as Source>::Item + Send + Sync>;

/// The source that [`chain`] and [`chain_with`] return.
pub struct Chain<A: Source, B: Source> {
    history: A,
    live: B,
    convert: Convert<A, B>,
    gate: Arc<Mutex<Gate>>,
    /// Whether each wants another discovery.
    looks: [bool; 2],
    /// The partitions that were found before the gate opened.
    known: HashSet<Side<A::Partition, B::Partition>>,
}

/// A partition, a position or a reader of one of the two. The names are stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Side<A, B> {
    History(A),
    Live(B),
}

use Side::{History, Live};

#[derive(Default)]
struct Gate {
    /// The partitions of the history that have not ended, and the live ones that are not active yet.
    history: usize,
    inactive: usize,
    may_find_history: bool,
    /// Whether a stop cannot wait for the end of the history.
    may_not_end: bool,
    /// The job is stopping, and a live partition holds records that no later run could read.
    must_open: bool,
    /// Decided when the first partition is opened, and later by the two counts.
    is_open: Option<bool>,
    waiting: Vec<Waker>,
}

impl Gate {
    fn has_no_history(&self) -> bool {
        self.history == 0 && !self.may_find_history
    }

    fn update(&mut self) {
        if self.has_no_history() {
            self.is_open = self.is_open.map(|is_open| is_open || self.inactive == 0);
            self.waiting.drain(..).for_each(Waker::wake);
        }
    }
}

/// Has one source add its partitions. Returns whether it wants another call.
fn discover<S: Source, P>(
    source: &mut S,
    mut found: Vec<S::Partition>,
    wrap: fn(S::Partition) -> P,
    cx: &mut Discovery<'_, P>,
) -> Result<bool, BoxError> {
    let (saved, &mut Discovery { is_restored, is_shared, is_draining, .. }) =
        (found.len(), &mut *cx);
    let (again_in, is_complete) = (None, true);
    let mut own = Discovery {
        found: &mut found,
        saved,
        is_restored,
        is_shared,
        is_draining,
        again_in,
        is_complete,
    };
    source.discover(&mut own)?;
    let Discovery { again_in, is_complete, .. } = own;
    cx.again_in = cx.again_in.into_iter().chain(again_in).min();
    cx.is_complete &= is_complete;
    cx.found.extend(found.drain(saved..).map(wrap));
    Ok(again_in.is_some())
}

type Partition<A, B> = Side<<A as Source>::Partition, <B as Source>::Partition>;
type Position<A, B> = Side<PositionOf<A>, PositionOf<B>>;
type PositionOf<S> = <<S as Source>::Reader as Reader>::Position;

/// Calls the source that a partition and its position belong to.
macro_rules! with_position {
    ($chain:ident.$method:ident($partition:ident, $position:ident)) => {
        match ($partition, $position) {
            (History(partition), History(position)) => $chain.history.$method(partition, position),
            (Live(partition), Live(position)) => $chain.live.$method(partition, position),
            _ => Err(MIXED.into()),
        }
    };
}

const MIXED: &str = "the checkpoint's position belongs to the other source";

impl<A: Source, B: Source> Source for Chain<A, B> {
    type Item = A::Item;
    type Partition = Partition<A, B>;
    type Reader = ChainReader<A, B>;

    fn discover(&mut self, cx: &mut Discovery<'_, Self::Partition>) -> Result<(), BoxError> {
        if cx.is_shared() {
            return Err("a chain of sources does not run in a cluster; use `union`, which keeps \
                        the live records waiting until the history's watermark has reached them"
                .into());
        }
        let (mut history, mut live) = (Vec::new(), Vec::new());
        for partition in cx.saved().iter().cloned() {
            match partition {
                History(partition) => history.push(partition),
                Live(partition) => live.push(partition),
            }
        }
        self.looks[0] = self.looks[0] && discover(&mut self.history, history, History, cx)?;
        self.looks[1] = self.looks[1] && discover(&mut self.live, live, Live, cx)?;
        let mut gate = self.gate.lock();
        let is_closed = gate.is_open != Some(true);
        for new in cx.found.iter().filter(|&it| is_closed && self.known.insert(it.clone())) {
            *if let History(_) = new { &mut gate.history } else { &mut gate.inactive } += 1;
        }
        gate.may_find_history = self.looks[0] && !cx.is_draining();
        gate.update();
        Ok(())
    }

    fn open(
        &mut self,
        partition: &Self::Partition,
        resume: Option<Position<A, B>>,
        cx: &OpenContext<'_>,
    ) -> Result<ChainReader<A, B>, BoxError> {
        let inner = match (partition, resume) {
            (History(it), None) => History(self.history.open(it, None, cx)?),
            (History(it), Some(History(at))) => History(self.history.open(it, Some(at), cx)?),
            (Live(it), None) => Live(self.live.open(it, None, cx)?),
            (Live(it), Some(Live(at))) => Live(self.live.open(it, Some(at), cx)?),
            _ => return Err(MIXED.into()),
        };
        let mut gate = self.gate.lock();
        let has_no_history = gate.has_no_history();
        let is_open = *gate.is_open.get_or_insert(has_no_history);
        Ok(ChainReader {
            phase: if is_open || matches!(inner, History(_)) {
                Phase::Reading
            } else {
                Phase::Idle
            },
            inner,
            batch: ReadBatch::new(self.has_timestamps()),
            convert: Arc::clone(&self.convert),
            gate: Arc::clone(&self.gate),
            waker: cx.waker().clone(),
        })
    }

    fn checkpointed(&mut self, it: &Self::Partition, at: Position<A, B>) -> Result<(), BoxError> {
        with_position!(self.checkpointed(it, at))
    }

    fn already_ended(&mut self, it: &Self::Partition, at: Position<A, B>) -> Result<(), BoxError> {
        let gate = &mut *self.gate.lock();
        *if let History(_) = it { &mut gate.history } else { &mut gate.inactive } -= 1;
        with_position!(self.already_ended(it, at))
    }

    fn will_resume(&mut self, it: &Self::Partition, at: Position<A, B>) -> Result<(), BoxError> {
        with_position!(self.will_resume(it, at))
    }

    fn reopens(&mut self, it: &Self::Partition, at: Position<A, B>) -> Result<bool, BoxError> {
        with_position!(self.reopens(it, at))
    }

    fn partition_name(&self, partition: &Self::Partition) -> String {
        match partition {
            History(partition) => self.history.partition_name(partition),
            Live(partition) => format!("live {}", self.live.partition_name(partition)),
        }
    }

    fn forgets(&self, partition: &Self::Partition) -> bool {
        matches!(partition, Live(partition) if self.live.forgets(partition))
    }

    fn is_live(&self) -> bool {
        self.live.is_live()
    }

    fn needs_one_worker(&self) -> bool {
        true
    }

    fn has_timestamps(&self) -> bool {
        self.history.has_timestamps() && self.live.has_timestamps()
    }

    fn has_watermarks(&self) -> bool {
        self.history.has_watermarks() && self.live.has_watermarks()
    }

    fn input_files(&self) -> Option<PathTest> {
        let tests = [self.history.input_files(), self.live.input_files()];
        Some(Box::new(move |path| {
            let found = Vec::from_iter(tests.iter().flatten().map(|test| test(path)));
            [Overlap::Read, Overlap::LeftOut]
                .into_iter()
                .find(|it| found.contains(it))
                .unwrap_or(Overlap::None)
        }))
    }

    fn problem(&self) -> Option<String> {
        self.history.problem().or_else(|| self.live.problem())
    }

    fn problem_with_checkpoints(&self) -> Option<String> {
        self.history.problem_with_checkpoints().or_else(|| self.live.problem_with_checkpoints())
    }
}

impl<A: Source, B: Source> fmt::Debug for Chain<A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chain").finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    /// A live partition has said that it is active. By its next read the job has heard.
    Waking,
    /// For the gate to open.
    Waiting,
    Reading,
}

pub struct ChainReader<A: Source, B: Source> {
    inner: Side<A::Reader, B::Reader>,
    phase: Phase,
    /// What the live reader has read.
    batch: ReadBatch<B::Item>,
    convert: Convert<A, B>,
    gate: Arc<Mutex<Gate>>,
    waker: Waker,
}

impl<A: Source, B: Source> ChainReader<A, B> {
    /// Takes a partition that is not reading one phase on.
    fn wait(&mut self, out: &mut SourceOutput<'_, A::Item>) -> ReadStatus {
        let mut gate = self.gate.lock();
        match self.phase {
            Phase::Idle if gate.has_no_history() => {
                out.mark_active();
                self.phase = Phase::Waking;
                return ReadStatus::More;
            }
            Phase::Idle => out.mark_idle(),
            Phase::Waking => {
                (self.phase, gate.inactive) = (Phase::Waiting, gate.inactive.saturating_sub(1));
                gate.update();
            }
            Phase::Waiting | Phase::Reading => {}
        }
        match (gate.is_open, &self.inner) {
            (Some(true), History(_)) => ReadStatus::End,
            (Some(true), Live(_)) => {
                self.phase = Phase::Reading;
                ReadStatus::More
            }
            _ => {
                gate.waiting.push(self.waker.clone());
                ReadStatus::Pending
            }
        }
    }

    /// A live partition that holds records which it has accepted is read at once.
    fn hurry(&mut self, has_more: bool) -> bool {
        if has_more && matches!(self.inner, Live(_)) {
            self.phase = Phase::Reading;
            self.waker.wake_by_ref();
        }
        has_more
    }
}

macro_rules! either {
    ($inner:expr, $reader:ident => $call:expr) => {
        match $inner {
            History($reader) => $call,
            Live($reader) => $call,
        }
    };
}

impl<A: Source, B: Source> Reader for ChainReader<A, B> {
    type Item = A::Item;
    type Position = Position<A, B>;

    fn read(&mut self, out: &mut SourceOutput<'_, A::Item>) -> Result<ReadStatus, BoxError> {
        match &mut self.inner {
            _ if self.phase != Phase::Reading => Ok(self.wait(out)),
            Live(reader) => {
                self.batch.backlog = out.read_batch.backlog;
                let (limit, now) = (out.room(), out.now);
                let status =
                    reader.read(&mut SourceOutput { read_batch: &mut self.batch, limit, now });
                let (from, to) = (&mut self.batch, &mut *out.read_batch);
                to.records.extend(from.records.drain(..).map(|(ts, it)| (ts, (self.convert)(it))));
                to.marks.append(&mut from.marks);
                to.rejected.append(&mut from.rejected);
                to.gaps.append(&mut from.gaps);
                to.unstamped.append(&mut from.unstamped);
                (to.backlog, to.outage) = (from.backlog, from.outage.take());
                to.is_caught_up = mem::take(&mut from.is_caught_up);
                status
            }
            History(reader) => {
                let status = reader.read(out)?;
                let mut gate = self.gate.lock();
                gate.history -= usize::from(status == ReadStatus::End);
                if status != ReadStatus::End || gate.history > 0 {
                    return Ok(status);
                }
                self.phase = Phase::Waiting;
                gate.update();
                Ok(ReadStatus::More)
            }
        }
    }

    fn position(&self) -> Self::Position {
        match &self.inner {
            History(reader) => History(reader.position()),
            Live(reader) => Live(reader.position()),
        }
    }

    fn origin(&self, index: usize) -> Option<Origin> {
        either!(&self.inner, reader => reader.origin(index))
    }

    fn pause(&mut self) {
        either!(&mut self.inner, reader => reader.pause());
    }

    fn drain(&mut self) -> bool {
        let has_ended = matches!(self.inner, History(_)) && self.phase == Phase::Waiting;
        let has_more = !has_ended && either!(&mut self.inner, reader => reader.drain());
        // The others may end without a word, so none waits for them.
        self.gate.lock().is_open = Some(true);
        self.hurry(has_more)
    }

    fn stop(&mut self) -> bool {
        let has_more = either!(&mut self.inner, reader => reader.stop());
        let mut gate = self.gate.lock();
        if gate.may_not_end || gate.is_open == Some(true) {
            drop(gate);
            return self.hurry(has_more);
        }
        gate.must_open |= has_more && matches!(self.inner, Live(_));
        has_more || gate.must_open
    }
}
