//! How a record's key is found, and how it travels with the record.

use std::borrow::Cow;
use std::hash::Hash;
use std::marker::PhantomData;

use highwater_core::plumbing::Batch;
use highwater_state::{Data, Key};

/// How a [`KeyedStream`](crate::KeyedStream) finds a record's key.
///
/// It is part of the stream's type so that the closure is compiled into the operators. To pass a
/// keyed stream to a function, write `KeyedStream<T, impl KeySelector<T, Key = K>>`. This trait is
/// sealed.
pub trait KeySelector<T>: sealed::Keying<T, Owned = Self::Key> {
    /// The key.
    type Key: Key;
}

impl<T, S: sealed::Keying<T>> KeySelector<T> for S {
    type Key = S::Owned;
}

pub(crate) mod sealed {
    use super::*;

    /// A record is an `Input` before the exchange. It is `Routed` behind it, and then has its key at
    /// hand, so that the user's function runs once.
    pub trait Keying<T>: Send + Sync + 'static {
        type Owned: Key;
        /// The key as it stands in the record.
        type View: ToOwned<Owned = Self::Owned> + Hash + Eq + ?Sized;
        type Input: Data;
        type Routed: Data;

        /// Whether all records have the same key.
        const IS_CONSTANT: bool = false;

        fn input_key<'a>(&self, input: &'a Self::Input) -> Cow<'a, Self::View>;
        fn input_record(input: &Self::Input) -> &T;
        fn route(&self, input: Self::Input) -> Self::Routed;

        fn route_all(&self, batch: &mut Batch<Self::Input>, out: &mut Batch<Self::Routed>) {
            out.extend(batch.drain(..).map(|(ts, input)| (ts, self.route(input))));
        }

        fn key<'a>(&self, routed: &'a Self::Routed) -> &'a Self::View;
        fn record(routed: &Self::Routed) -> &T;
        fn into_record(routed: Self::Routed) -> T;

        /// How many streams were [connected](crate::KeyedStream::connect) into this one.
        fn sides(&self) -> u8 {
            1
        }

        /// Which of those the record is from.
        fn side(_: &Self::Routed) -> u8 {
            0
        }

        fn split(&self, routed: Self::Routed) -> Parts<Self::Owned, T> {
            (self.key(&routed).to_owned(), Self::side(&routed), Self::into_record(routed))
        }

        fn join(parts: Parts<Self::Owned, T>) -> Self::Routed;

        /// The key of a record that was stored without it, if the record still tells.
        fn key_of(&self, record: &T) -> Option<Self::Owned>;
    }

    /// A key, a side and a record.
    pub type Parts<K, T> = (K, u8, T);
}

use sealed::{Keying, Parts};

/// The methods of a selector whose records are the same on both sides of the exchange.
macro_rules! routed_as_it_is {
    ($record:ty) => {
        #[inline]
        fn input_key<'a>(&self, input: &'a Self::Input) -> Cow<'a, Self::View> {
            Cow::Borrowed(self.key(input))
        }

        #[inline]
        fn input_record(input: &Self::Input) -> &$record {
            Self::record(input)
        }

        #[inline]
        fn route(&self, input: Self::Input) -> Self::Routed {
            input
        }

        fn route_all(&self, batch: &mut Batch<Self::Input>, out: &mut Batch<Self::Routed>) {
            if out.is_empty() { std::mem::swap(out, batch) } else { out.append(batch) }
        }
    };
}

pub(crate) struct ByValue<F>(pub F);

impl<T: Data, K: Key, F: Fn(&T) -> K + Send + Sync + 'static> Keying<T> for ByValue<F> {
    type Owned = K;
    type View = K;
    type Input = T;
    type Routed = (K, T);

    #[inline]
    fn input_key<'a>(&self, record: &'a T) -> Cow<'a, K> {
        Cow::Owned((self.0)(record))
    }

    #[inline]
    fn input_record(record: &T) -> &T {
        record
    }

    #[inline]
    fn route(&self, record: T) -> (K, T) {
        ((self.0)(&record), record)
    }

    #[inline]
    fn key<'a>(&self, (key, _): &'a (K, T)) -> &'a K {
        key
    }

    #[inline]
    fn record((_, record): &(K, T)) -> &T {
        record
    }

    #[inline]
    fn into_record((_, record): (K, T)) -> T {
        record
    }

    #[inline]
    fn split(&self, (key, record): (K, T)) -> Parts<K, T> {
        (key, 0, record)
    }

    fn join((key, _, record): Parts<K, T>) -> (K, T) {
        (key, record)
    }

    fn key_of(&self, record: &T) -> Option<K> {
        Some((self.0)(record))
    }
}

/// The key is a part of the record. `IS_CONSTANT` says that it is the same for all.
pub(crate) struct ByRef<K: ?Sized, F, const IS_CONSTANT: bool = false>(F, PhantomData<fn(&K)>);

impl<K: ?Sized, F, const IS_CONSTANT: bool> ByRef<K, F, IS_CONSTANT> {
    pub fn new(key: F) -> Self {
        Self(key, PhantomData)
    }
}

pub(crate) fn whole_stream<T: Data>() -> impl KeySelector<T, Key = (), Input = T> {
    fn unit<T>(_: &T) -> &() {
        &()
    }
    ByRef::<(), _, true>::new(unit)
}

impl<T: Data, K, F, const IS_CONSTANT: bool> Keying<T> for ByRef<K, F, IS_CONSTANT>
where
    K: ToOwned<Owned: Key> + Hash + Eq + ?Sized + 'static,
    F: Fn(&T) -> &K + Send + Sync + 'static,
{
    type Owned = K::Owned;
    type View = K;
    type Input = T;
    type Routed = T;

    const IS_CONSTANT: bool = IS_CONSTANT;

    routed_as_it_is!(T);

    #[inline]
    fn key<'a>(&self, record: &'a T) -> &'a K {
        (self.0)(record)
    }

    #[inline]
    fn record(record: &T) -> &T {
        record
    }

    #[inline]
    fn into_record(record: T) -> T {
        record
    }

    fn join((_, _, record): Parts<K::Owned, T>) -> T {
        record
    }

    fn key_of(&self, record: &T) -> Option<K::Owned> {
        Some((self.0)(record).to_owned())
    }
}

type KeyOf<K, T> = Box<dyn Fn(&T) -> Option<K> + Send + Sync>;

/// The key was found earlier, before a `map` or a `connect`, and stands beside the record.
pub struct Beside<K, T> {
    pub(super) sides: u8,
    pub(super) key_of: KeyOf<K, T>,
}

impl<K: Key, T: Data> Keying<T> for Beside<K, T> {
    type Owned = K;
    type View = K;
    type Input = Parts<K, T>;
    type Routed = Parts<K, T>;

    routed_as_it_is!(T);

    #[inline]
    fn key<'a>(&self, (key, ..): &'a Parts<K, T>) -> &'a K {
        key
    }

    #[inline]
    fn record((.., record): &Parts<K, T>) -> &T {
        record
    }

    #[inline]
    fn into_record((.., record): Parts<K, T>) -> T {
        record
    }

    fn sides(&self) -> u8 {
        self.sides
    }

    #[inline]
    fn side((_, side, _): &Parts<K, T>) -> u8 {
        *side
    }

    fn split(&self, parts: Parts<K, T>) -> Parts<K, T> {
        parts
    }

    fn join(parts: Parts<K, T>) -> Parts<K, T> {
        parts
    }

    fn key_of(&self, record: &T) -> Option<K> {
        (self.key_of)(record)
    }
}
