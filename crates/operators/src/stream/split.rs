//! Sends each record down one of two streams.

use std::sync::Arc;

use highwater_core::plumbing::{Batch, Flow, Inlet, Output, Port, Signal, Step};
use highwater_time::BoxError;
use serde::{Deserialize, Serialize};

use super::Stream;
use super::stateless::PerBatch;

/// A record of one of two streams, for [`Stream::split`] and
/// [`KeyedStream::connect`](crate::KeyedStream::connect).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Either<L, R> {
    /// Of the first stream.
    Left(L),
    /// Of the second stream.
    Right(R),
}

/// # Side outputs
impl<T: Send + 'static> Stream<T> {
    /// Moves each record into one of two streams, which may differ in type. Both get every
    /// watermark. For more than two, split again.
    ///
    /// ```
    /// # use highwater::{Either, Pipeline, sinks, sources};
    /// # let (pipeline, good, bad) = (Pipeline::new(), sinks::Collector::new(), sinks::Collector::new());
    /// let (numbers, rejects) = pipeline
    ///     .source(sources::iter(["1", "two", "3"]))
    ///     .split(|text| text.parse::<u32>().map_or(Either::Right(text), Either::Left));
    /// numbers.sink(good.clone());
    /// rejects.sink(bad.clone());
    /// pipeline.run()?;
    /// assert_eq!((good.take(), bad.take()), (vec![1, 3], vec!["two"]));
    /// # Ok::<(), highwater::Error>(())
    /// ```
    #[track_caller]
    pub fn split<L: Send + 'static, R: Send + 'static>(
        self,
        choose: impl Fn(T) -> Either<L, R> + Send + Sync + 'static,
    ) -> (Stream<L>, Stream<R>) {
        let choose = Arc::new(move |input: &mut Batch<T>, out: &mut Output<Either<L, R>, ()>| {
            out.records.extend(input.drain(..).map(|(ts, record)| (ts, choose(record))));
            Ok(())
        });
        let chosen = self.attach("split").apply(None, move |_| PerBatch::new(Arc::clone(&choose)));
        chosen.fork("left records", "right records")
    }
}

impl<L: Send + 'static, R: Send + 'static> Stream<Either<L, R>> {
    /// Makes two outputs of the operator before it. The arguments say what they hold.
    pub(crate) fn fork(self, left: &'static str, right: &'static str) -> (Stream<L>, Stream<R>) {
        let connect = |port: &Port<Either<L, R>>| {
            let ends = (Port::default(), Port::default());
            let (left, right) = ends.clone();
            port.connect(move |build| {
                let (left, right) = (left.build(build), right.build(build));
                Box::new(Fork { left, right, lefts: Vec::new(), rights: Vec::new() })
            });
            ends
        };
        let (lefts, rights) = self.ports.iter().map(connect).unzip();
        let left = self.sibling(lefts, self.timing.clone(), left);
        let right = self.sibling(rights, self.timing.clone(), right);
        self.take_ports();
        (left, right)
    }
}

struct Fork<L, R> {
    left: Box<dyn Inlet<L>>,
    right: Box<dyn Inlet<R>>,
    lefts: Batch<L>,
    rights: Batch<R>,
}

impl<L: Send, R: Send> Inlet<Either<L, R>> for Fork<L, R> {
    fn deliver(&mut self, batch: &mut Batch<Either<L, R>>, signal: Option<Signal>) {
        for (ts, record) in batch.drain(..) {
            match record {
                Either::Left(record) => self.lefts.push((ts, record)),
                Either::Right(record) => self.rights.push((ts, record)),
            }
        }
        self.left.deliver(&mut self.lefts, signal);
        self.right.deliver(&mut self.rights, signal);
    }

    fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        Ok(self.left.drain(step)?.and(self.right.drain(step)?))
    }

    fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        self.left.flush(step)?;
        self.right.flush(step)
    }
}
