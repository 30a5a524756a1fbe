//! A job of one source and one sink, small enough for loom.

use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use highwater_time::{BoxError, Clock, Timestamp};
use parking_lot::Mutex;

use crate::checkpoint::{Checkpoints, Directory, Disk};
use crate::connector::{
    Discovery, OpenContext, ReadStatus, Reader, SinkContext, Source, SourceOutput, TwoPhaseSink,
};
use crate::graph::{Graph, Port};
use crate::run::Job;
use crate::sink::{ExactlyOnce, SinkStage};
use crate::source::SourcePlan;
use crate::sync::{self, AtomicU64, Condvar};

/// The record with this number ends the input.
pub const LAST: u64 = 2;

/// The host program's side of the source and the sink.
#[derive(Default)]
pub struct Host {
    /// Only ever relaxed, so that the wake-up has to publish it.
    offered: AtomicU64,
    reader: sync::Mutex<Option<Waker>>,
    has_opened: Condvar,
    pub seen: Mutex<Seen>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seen {
    pub committed: u64,
    pub acknowledged: u64,
    pub sinks_dropped: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Setup {
    pub has_two_workers: bool,
    pub has_checkpoints: bool,
    pub sink_fails: bool,
    /// The records that are there from the start.
    pub offered: u64,
}

impl Setup {
    pub fn spawn(self) -> (Arc<Host>, Job) {
        let host = Arc::new(Host { offered: self.offered.into(), ..Host::default() });
        let (graph, port) = (Graph::default(), Port::default());
        let checkpoints = Checkpoints::new(".").every(None).on_disk(Arc::new(Void));
        graph.configure(|settings| {
            settings.workers = 1 + usize::from(self.has_two_workers);
            settings.checkpoints = self.has_checkpoints.then_some(checkpoints);
        });
        let [source, sink] = ["source", "sink"].map(|kind| graph.node(kind));
        [&source, &sink].into_iter().zip(["in", "out"]).for_each(|(it, id)| it.set_id(id.into()));
        SourcePlan::new(Numbers(Arc::clone(&host))).install(&graph, source, port.clone());
        let theirs = Arc::clone(&host);
        port.connect(move |build| {
            let counter = Counter { host: Arc::clone(&theirs), fails: self.sink_fails, count: 0 };
            Box::new(SinkStage::new(|| ExactlyOnce::new(counter), &sink, false, 1, build))
        });
        (host, Job::spawn_with(&graph, Clock::virtual_at(Timestamp::MIN)).unwrap())
    }
}

impl Host {
    /// Waits until the partition is open.
    pub fn waker(&self) -> Waker {
        let mut reader = self.reader.lock();
        while reader.is_none() {
            self.has_opened.wait(&mut reader);
        }
        reader.clone().unwrap()
    }

    pub fn offer(&self, waker: &Waker) {
        self.offered.fetch_add(1, Relaxed);
        waker.wake_by_ref();
    }
}

struct Numbers(Arc<Host>);

struct Reading {
    host: Arc<Host>,
    read: u64,
    /// Goes to the host in the first read, as `open` runs under a lock that loom cannot see.
    waker: Option<Waker>,
}

impl Source for Numbers {
    type Item = ();
    type Partition = ();
    type Reader = Reading;

    fn discover(&mut self, cx: &mut Discovery<'_, ()>) -> Result<(), BoxError> {
        cx.add(());
        Ok(())
    }

    fn open(&mut self, (): &(), _: Option<u64>, cx: &OpenContext<'_>) -> Result<Reading, BoxError> {
        Ok(Reading { host: Arc::clone(&self.0), read: 0, waker: Some(cx.waker().clone()) })
    }

    fn checkpointed(&mut self, (): &(), position: u64) -> Result<(), BoxError> {
        self.0.seen.lock().acknowledged = position;
        Ok(())
    }
}

impl Reader for Reading {
    type Item = ();
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<'_, ()>) -> Result<ReadStatus, BoxError> {
        let offered = self.host.offered.load(Relaxed);
        out.extend((self.read..offered).map(drop));
        self.read = offered;
        if let Some(waker) = self.waker.take() {
            *self.host.reader.lock() = Some(waker);
            self.host.has_opened.notify_all();
        }
        Ok(if offered == LAST { ReadStatus::End } else { ReadStatus::Pending })
    }

    fn position(&self) -> u64 {
        self.read
    }
}

struct Counter {
    host: Arc<Host>,
    fails: bool,
    count: u64,
}

impl TwoPhaseSink<()> for Counter {
    type Transaction = u64;

    fn open(&mut self, _: Option<u64>, _: &SinkContext<'_>) -> Result<(), BoxError> {
        Ok(())
    }

    fn write(&mut self, (): (), cx: &SinkContext<'_>) -> Result<(), BoxError> {
        if self.fails {
            return Err("the sink broke".into());
        }
        self.count += 1;
        if cx.cancellation().is_cancelled() { Err("the sink gave up".into()) } else { Ok(()) }
    }

    fn prepare(&mut self, _: &SinkContext<'_>) -> Result<u64, BoxError> {
        Ok(self.count)
    }

    fn commit(&mut self, count: u64, _: &SinkContext<'_>) -> Result<(), BoxError> {
        self.host.seen.lock().committed = count;
        Ok(())
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        self.host.seen.lock().sinks_dropped += 1;
    }
}

/// A disk that takes everything and keeps nothing.
#[derive(Debug)]
struct Void;

impl Disk for Void {
    fn lock(&self, _: &Path) -> io::Result<Box<dyn Directory>> {
        Ok(Box::new(Void))
    }
}

impl Directory for Void {
    fn list(&mut self) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn read(&mut self, _: &str) -> io::Result<(Box<dyn Read>, u64)> {
        Err(ErrorKind::NotFound.into())
    }

    fn write(&mut self, _: &str, _: &[&[u8]]) -> io::Result<()> {
        Ok(())
    }

    fn rename(&mut self, _: &str, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn remove(&mut self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        Ok(())
    }
}
