//! The window join: a window that collects both sides, and then their cross product.

use std::fmt;
use std::marker::PhantomData;

use highwater_core::Data;
use highwater_time::{BoxError, Timestamp};

use super::rows::{FullOuter, Inner, LeftOuter, Rows};
use crate::keyed::Beside;
use crate::{
    Aggregate, Either, KeySelector, KeyedStream, Stream, WindowResult, WindowedStream, Windows,
};

impl<L: Data, A: KeySelector<L>> KeyedStream<L, A> {
    /// Pairs each record with those of `right` that share its key and its window.
    ///
    /// Any kind of window will do. Records of both sides keep a session going. A window holds its
    /// records until it fires.
    #[track_caller]
    pub fn window_join<R: Data, B: KeySelector<R, Key = A::Key>, W: Windows<Either<L, R>>>(
        self,
        right: KeyedStream<R, B>,
        windows: W,
    ) -> WindowJoin<L, R, A, B, W> {
        let keyed = self.beside(right).attach("window_join");
        // The first loose end is the one reported, and the windows' own would ask for `aggregate`.
        let loose_end = keyed.input.output(Vec::new(), super::UNFINISHED);
        WindowJoin { windows: WindowedStream::new(keyed, windows), loose_end, right: PhantomData }
    }
}

/// Two streams joined by [`KeyedStream::window_join`]. Finish it with [`inner`](Self::inner),
/// [`left_outer`](Self::left_outer) or [`full_outer`](Self::full_outer).
///
/// All rows of a window come out when it fires, each as a [`WindowResult`] with the timestamp that
/// any result of that window has. A record has no match if its key has nothing on the other side in
/// that window.
///
/// What is late depends on the kind of window. Late records are dropped, counted in the report and
/// warned of through `tracing`, unless you [split them off](Self::split_late).
#[must_use = "a join does nothing without `inner`, `left_outer` or `full_outer`"]
pub struct WindowJoin<L: Data, R: Data, A: KeySelector<L>, B, W> {
    windows: BothSides<A::Key, Either<L, R>, W>,
    right: PhantomData<B>,
    /// Has the pipeline refused if the join is not finished.
    loose_end: Stream<()>,
}

type BothSides<K, T, W> = WindowedStream<T, Beside<K, T>, W>;
type Joined<K, Row> = Stream<WindowResult<K, Row>>;

impl<L: Data, R: Data, A, B, W> WindowJoin<L, R, A, B, W>
where
    A: KeySelector<L>,
    B: KeySelector<R, Key = A::Key>,
    W: Windows<Either<L, R>>,
{
    /// Returns this join, the late records of its left side, and those of its right side.
    #[track_caller]
    pub fn split_late(self) -> (Self, Stream<L>, Stream<R>) {
        let (windows, late) = self.windows.split_late();
        let (left, right) = late.split(|record| record);
        (Self { windows, ..self }, left, right)
    }

    /// Emits the pairs.
    #[track_caller]
    pub fn inner(self) -> Joined<A::Key, (L, R)> {
        self.emit::<Inner>()
    }

    /// Emits the pairs, and the left records that have no match.
    #[track_caller]
    pub fn left_outer(self) -> Joined<A::Key, (L, Option<R>)> {
        self.emit::<LeftOuter>()
    }

    /// Emits the pairs, and the records of either side that have no match.
    #[track_caller]
    pub fn full_outer(self) -> Joined<A::Key, (Option<L>, Option<R>)> {
        self.emit::<FullOuter>()
    }

    #[track_caller]
    fn emit<M: Rows<L, R>>(self) -> Joined<A::Key, M::Row> {
        self.loose_end.discard();
        let collected = self.windows.aggregate(|_| CollectSides);
        let stateful = collected.node();
        let rows =
            collected.flat_map(|WindowResult { key, start, end, value: (left, right), firing }| {
                rows::<L, R, M>(left, right).map(move |value| WindowResult {
                    key: key.clone(),
                    start,
                    end,
                    value,
                    firing,
                })
            });
        rows.named_after(stateful)
    }
}

impl<L: Data, R: Data, A: KeySelector<L>, B, W: fmt::Debug> fmt::Debug
    for WindowJoin<L, R, A, B, W>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WindowJoin").field(&self.windows).finish()
    }
}

/// The rows of one key and window, each made only when it is asked for.
fn rows<L: Data, R: Data, M: Rows<L, R>>(
    left: Vec<L>,
    right: Vec<R>,
) -> impl Iterator<Item = M::Row> + Send {
    let ((left, right), (left_alone, right_alone)) = if left.is_empty() || right.is_empty() {
        (Default::default(), (left, right))
    } else {
        ((left, right), Default::default())
    };
    let width = right.len();
    let pairs = (0..left.len())
        .flat_map(move |row| (0..width).map(move |column| (row, column)))
        .map(move |(row, column)| M::pair(left[row].clone(), right[column].clone()));
    pairs
        .chain(left_alone.into_iter().filter_map(M::left_alone))
        .chain(right_alone.into_iter().filter_map(M::right_alone))
}

struct CollectSides;

impl<L: Data, R: Data> Aggregate<Either<L, R>> for CollectSides {
    type Acc = (Vec<L>, Vec<R>);
    type Out = Self::Acc;
    const GROWS: bool = true;

    fn describe(&self) -> String {
        "a join".into()
    }

    fn create(&self) -> Self::Acc {
        Default::default()
    }

    fn add(&self, (left, right): &mut Self::Acc, item: &Either<L, R>, _: Timestamp) {
        match item {
            Either::Left(record) => left.push(record.clone()),
            Either::Right(record) => right.push(record.clone()),
        }
    }

    fn merge(&self, (left, right): &mut Self::Acc, other: &Self::Acc) {
        left.extend_from_slice(&other.0);
        right.extend_from_slice(&other.1);
    }

    fn finish(&self, acc: &Self::Acc) -> Result<Self::Out, BoxError> {
        Ok(acc.clone())
    }
}
