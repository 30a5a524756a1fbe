//! The kinds of window that users choose from.

use std::time::Duration;

use highwater_core::Data;

use super::WindowResult;
use super::grid::Grid;
use super::panes::Panes;
use super::sessions::Sessions;
use super::setup::Setup;
use crate::{Aggregate, KeySelector, Stream};

/// A kind of window: [`Tumbling`] or [`Session`]. This trait is sealed.
pub trait Windows<T>: sealed::Kind<T> {}

impl<T, W: sealed::Kind<T>> Windows<T> for W {}

pub(super) mod sealed {
    use super::*;

    pub trait Kind<T> {
        /// What is wrong with the settings, if anything.
        fn problem(&self) -> Option<&'static str>;

        fn attach<S: KeySelector<T>, A: Aggregate<T>>(
            self,
            setup: Setup<T, S>,
            aggregate: A,
        ) -> Stream<WindowResult<S::Key, A::Out>>;
    }
}

/// Windows of one size, end to end, starting from the Unix epoch.
///
/// `[start, end)` fires when the watermark reaches `end`. A record is late if its window has fired.
#[derive(Clone, Copy, Debug)]
pub struct Tumbling(Grid);

impl Tumbling {
    /// Windows of this size.
    pub fn of(size: Duration) -> Self {
        Self(Grid { size, offset: Duration::ZERO })
    }

    /// Starts every window this much later. An offset is not a time zone: it knows nothing of
    /// daylight saving.
    #[must_use]
    pub fn with_offset(self, offset: Duration) -> Self {
        Self(Grid { offset, ..self.0 })
    }
}

impl<T: Data> sealed::Kind<T> for Tumbling {
    fn problem(&self) -> Option<&'static str> {
        self.0.size.is_zero().then_some("the window's size is zero; give it a length")
    }

    fn attach<S: KeySelector<T>, A: Aggregate<T>>(
        self,
        setup: Setup<T, S>,
        aggregate: A,
    ) -> Stream<WindowResult<S::Key, A::Out>> {
        setup.apply(aggregate, move |parts| Panes::new(self.0, parts))
    }
}

/// Windows that each hold one burst of a key's records.
///
/// Records at most one gap apart share a session. It runs from its first record to one gap after
/// its last, and fires when the watermark has passed that end. A record is late if the session it
/// would belong to has ended behind the watermark.
#[derive(Clone, Copy, Debug)]
pub struct Session {
    gap: Duration,
}

impl Session {
    /// Sessions that end after `gap` without a record.
    pub fn with_gap(gap: Duration) -> Self {
        Self { gap }
    }
}

impl<T: Data> sealed::Kind<T> for Session {
    fn problem(&self) -> Option<&'static str> {
        self.gap.is_zero().then_some("the session's gap is zero; give it a length")
    }

    fn attach<S: KeySelector<T>, A: Aggregate<T>>(
        self,
        setup: Setup<T, S>,
        aggregate: A,
    ) -> Stream<WindowResult<S::Key, A::Out>> {
        setup.apply(aggregate, move |parts| Sessions::new(self.gap, parts))
    }
}
