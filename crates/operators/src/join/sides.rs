//! Two keyed streams as one, so that the channels of both reach a single watermark merge.

use std::borrow::Cow;
use std::sync::Arc;

use highwater_core::Data;

use crate::key::sealed::Sealed;
use crate::{Either, KeySelector, KeyedStream};

/// Finds a key with the selector of the record's own side.
pub struct SideKey<A, B>(Arc<A>, Arc<B>);

impl<A, B> Sealed for SideKey<A, B> {}

impl<L, R, A, B> KeySelector<Either<L, R>> for SideKey<A, B>
where
    A: KeySelector<L>,
    B: KeySelector<R, Key = A::Key>,
{
    type Key = A::Key;
    type View = A::View;
    const IS_CONSTANT: bool = A::IS_CONSTANT && B::IS_CONSTANT;

    #[inline]
    fn key<'a>(&self, record: &'a Either<L, R>) -> Cow<'a, A::View> {
        match record {
            Either::Left(left) => self.0.key(left),
            // The two sides may view a key as different types, and only the owned one is common.
            Either::Right(right) => Cow::Owned(self.1.key(right).into_owned()),
        }
    }
}

impl<L: Data, A: KeySelector<L>> KeyedStream<L, A> {
    /// [`connect`](Self::connect), with a selector whose type has a name.
    #[track_caller]
    pub(crate) fn beside<R: Data, B: KeySelector<R, Key = A::Key>>(
        self,
        other: KeyedStream<R, B>,
    ) -> KeyedStream<Either<L, R>, SideKey<A, B>> {
        let ((left, left_key), (right, right_key)) = (self.into_parts(), other.into_parts());
        let both = left.map(Either::Left).union(right.map(Either::Right));
        KeyedStream::new(both, SideKey(left_key, right_key))
    }
}
