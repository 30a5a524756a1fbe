//! The methods that call an async function for each record.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::Data;
use highwater_core::plumbing::{Call, CallRules, CallStage, Placement, Port, SameWorker};
use highwater_time::BoxError;
use serde::{Deserialize, Serialize};

use super::{Either, Input, Stream};

/// # Async calls
impl<T: Data> Stream<T> {
    /// Turns each record into another with an async function, such as a request to a database.
    ///
    /// ```
    /// use highwater::{Pipeline, sinks, sources};
    ///
    /// let (pipeline, names) = (Pipeline::new(), sinks::Collector::new());
    /// pipeline
    ///     .source(sources::iter([1, 2]))
    ///     .map_async(|id| async move { Ok(format!("user {id}")) })
    ///     .concurrency(50)
    ///     .results()
    ///     .sink(names.clone());
    /// pipeline.run()?;
    /// assert_eq!(names.take(), ["user 1", "user 2"]);
    /// # Ok::<(), highwater::Error>(())
    /// ```
    #[track_caller]
    pub fn map_async<U: Send + 'static, F>(
        self,
        call: impl Fn(T) -> F + Send + Sync + 'static,
    ) -> AsyncMap<T, U, impl AsyncCall<T, U>>
    where
        F: Future<Output = Result<U, BoxError>> + Send + 'static,
    {
        AsyncMap::new(self, 1, One(call))
    }

    /// Like [`map_async`](Self::map_async), with up to `most` records in each call. It must return one
    /// result for each, in their order. No record waits for a batch to fill.
    #[track_caller]
    pub fn map_async_batches<U: Send + 'static, F>(
        self,
        most: usize,
        call: impl Fn(Vec<T>) -> F + Send + Sync + 'static,
    ) -> AsyncMap<T, U, impl AsyncCall<T, U>>
    where
        F: Future<Output = Result<Vec<U>, BoxError>> + Send + 'static,
    {
        AsyncMap::new(self, most, Many(call))
    }
}

/// Async calls that wait for their settings. Finish them with [`results`](Self::results) or
/// [`split_failures`](Self::split_failures).
///
/// A result keeps its record's timestamp, and no watermark overtakes it. A checkpoint holds the
/// records that have no result yet, and a restart calls for them again. So a call may be repeated, but
/// its result comes out once.
///
/// One worker of each process polls the futures. They must not block.
#[must_use = "async calls do nothing without `results` or `split_failures`"]
pub struct AsyncMap<T, U, C> {
    input: Input<T>,
    call: C,
    rules: CallRules,
    loose_end: Stream<U>,
}

/// A record whose calls have all failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failed<T> {
    /// The record.
    pub record: T,
    /// What its last call said.
    pub error: String,
}

impl<T: Data, U: Send + 'static, C: AsyncCall<T, U>> AsyncMap<T, U, C> {
    #[track_caller]
    fn new(stream: Stream<T>, batch: usize, call: C) -> Self {
        let input = stream.attach("map_async");
        let node = Arc::clone(&input.node);
        let input = input.exchange(&node, Placement::EveryWorker, |_| SameWorker(0));
        let rules = CallRules {
            concurrency: 16,
            batch,
            is_ordered: true,
            timeout: Duration::from_secs(30),
            retries: 3,
            first_wait: Duration::from_millis(100),
            may_retry: None,
            enter: None,
        };
        let loose_end = input.output(Vec::new(), "calls have no `results`, so their records");
        Self { input, call, rules, loose_end }
    }

    /// Sets how many calls a process may have in flight. The default is 16.
    pub fn concurrency(mut self, calls: usize) -> Self {
        self.rules.concurrency = calls;
        self
    }

    /// Lets each result leave as it comes. By default they keep the order of their records.
    pub fn unordered(mut self) -> Self {
        self.rules.is_ordered = false;
        self
    }

    /// Sets how long a call may take before its future is dropped, and it counts as failed. The
    /// default is 30 seconds.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.rules.timeout = limit;
        self
    }

    /// Sets how often a failed call is made again, and the wait before the first time. Each later wait
    /// is twice as long, up to 30 seconds. The default is 3 times, from 100 ms.
    pub fn retries(mut self, count: u32, first_wait: Duration) -> Self {
        (self.rules.retries, self.rules.first_wait) = (count, first_wait);
        self
    }

    /// Makes a call again only if its error passes this test. A timeout is such an error too.
    pub fn retry_if(mut self, test: impl Fn(&BoxError) -> bool + Send + Sync + 'static) -> Self {
        self.rules.may_retry = Some(Arc::new(test));
        self
    }

    /// Has the futures made and polled inside a runtime that they need, as tokio's do. `enter` must
    /// call the work that it is given, as in `move |work| { let _inside = handle.enter(); work() }`.
    pub fn in_runtime(mut self, enter: impl Fn(&mut dyn FnMut()) + Send + Sync + 'static) -> Self {
        self.rules.enter = Some(Arc::new(enter));
        self
    }

    /// Emits the results. A record whose calls all fail stops the job.
    pub fn results(self) -> Stream<U> {
        self.run(|result| result, |_, _| None)
    }

    /// Emits the results, and the records whose calls have all failed.
    pub fn split_failures(self) -> (Stream<U>, Stream<Failed<T>>) {
        let failed = |record: &T, error: &BoxError| {
            Some(Either::Right(Failed { record: record.clone(), error: error.to_string() }))
        };
        self.run(Either::Left, failed).fork("results", "failed records")
    }

    fn run<O: Send + 'static>(
        self,
        wrap: impl Fn(U) -> O + Send + Sync + 'static,
        give_up: fn(&T, &BoxError) -> Option<O>,
    ) -> Stream<O> {
        let Self { input, call, rules, loose_end } = self;
        loose_end.discard();
        if rules.concurrency == 0 || rules.batch == 0 || rules.timeout.is_zero() {
            input.refuse("its concurrency, batch or timeout is zero; choose more");
        }
        let parts = (Arc::new(Calls { call, wrap, give_up, results: PhantomData }), rules);
        let (node, out) = (Arc::clone(&input.node), Port::default());
        let next = out.clone();
        input.ports[0].connect(move |build| {
            Box::new(CallStage::new(parts.clone(), &node, next.build(build), build))
        });
        input.output(vec![out], "records")
    }
}

impl<T, U, C> fmt::Debug for AsyncMap<T, U, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AsyncMap({})", self.input.node)
    }
}

/// The function of an [`AsyncMap`]. This trait is sealed.
pub trait AsyncCall<T, U>: sealed::Function<T, U> {}

impl<T, U, C: sealed::Function<T, U>> AsyncCall<T, U> for C {}

mod sealed {
    use highwater_time::BoxError;

    pub trait Function<T, U>: Send + Sync + 'static {
        type Results: IntoIterator<Item = U>;
        type Future: Future + Send + 'static;

        fn start(&self, records: impl Iterator<Item = T>) -> Self::Future;
        fn results(output: <Self::Future as Future>::Output) -> Result<Self::Results, BoxError>;
    }
}

struct One<C>(C);

impl<T, U, F, C: Fn(T) -> F + Send + Sync + 'static> sealed::Function<T, U> for One<C>
where
    F: Future<Output = Result<U, BoxError>> + Send + 'static,
{
    type Results = [U; 1];
    type Future = F;

    fn start(&self, mut records: impl Iterator<Item = T>) -> F {
        self.0(records.next().expect("a call has a record"))
    }

    fn results(output: Result<U, BoxError>) -> Result<[U; 1], BoxError> {
        output.map(|result| [result])
    }
}

struct Many<C>(C);

impl<T, U, F, C: Fn(Vec<T>) -> F + Send + Sync + 'static> sealed::Function<T, U> for Many<C>
where
    F: Future<Output = Result<Vec<U>, BoxError>> + Send + 'static,
{
    type Results = Vec<U>;
    type Future = F;

    fn start(&self, records: impl Iterator<Item = T>) -> F {
        self.0(records.collect())
    }

    fn results(output: Result<Vec<U>, BoxError>) -> Result<Vec<U>, BoxError> {
        output
    }
}

struct Calls<T, U, O, C, W> {
    call: C,
    wrap: W,
    give_up: fn(&T, &BoxError) -> Option<O>,
    results: PhantomData<fn(U)>,
}

impl<T: 'static, U: 'static, O: Send + 'static, C, W> Call<T> for Calls<T, U, O, C, W>
where
    C: AsyncCall<T, U>,
    W: Fn(U) -> O + Send + Sync + 'static,
{
    type Future = C::Future;
    type Out = O;

    fn start(&self, records: impl Iterator<Item = T>) -> C::Future {
        self.call.start(records)
    }

    fn finish(
        &self,
        output: <C::Future as Future>::Output,
        all: &mut Vec<O>,
    ) -> Result<(), BoxError> {
        C::results(output).map(|results| all.extend(results.into_iter().map(&self.wrap)))
    }

    fn give_up(&self, record: &T, error: &BoxError) -> Option<O> {
        (self.give_up)(record, error)
    }
}
