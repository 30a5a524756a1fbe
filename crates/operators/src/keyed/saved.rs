//! Saves and restores the keyed stage, whatever its operator.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use highwater_state::plumbing::{
    AnyItems, Items, KeyHasher, SavedRuns, StateReader, StateWriter, Store, Waiting, sort_by_time,
    take,
};
use highwater_state::{Data, Key};
use highwater_time::{BoxError, Timestamp};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::selector::sealed::Keying;
use super::{KeySelector, KeyedOperator};

/// Stored for each key: a list of the key and then its state, or the fields of its state.
struct Entry<K, T, O: KeyedOperator<K, T>>(K, O::State);

/// The entries that are not such a list.
#[derive(Serialize, Deserialize)]
enum Other<E, K, T> {
    /// A record that waits for the watermark, with its number, key and side.
    Waiting(Timestamp, u64, K, u8, T),
    /// How far time runs before the input ends.
    Highest(Timestamp),
    /// The first release's two entries for sessions of a greatest length.
    Key(E),
    Held(Timestamp, T),
}

type StoredOther<K, T, O> = Other<Entry<K, T, O>, K, T>;

/// Takes a key and its state.
pub(crate) type Add<'a, K, V> = &'a mut dyn FnMut(K, V) -> Result<(), BoxError>;

/// The waiting records, each with its number, and the highest time.
pub(crate) type Restored<T, S> = (Vec<(Timestamp, u64, <S as Keying<T>>::Routed)>, Timestamp);

/// How waiting records lie on disk.
pub(super) struct Records<T, S>(pub Arc<S>, pub KeyHasher, pub PhantomData<fn(T)>);

impl<T: Data, S: KeySelector<T>> Items for Records<T, S> {
    type Item = S::Routed;
    type Rank = u8;

    fn order(&self, routed: &S::Routed) -> u64 {
        self.1.order(self.0.key(routed))
    }

    fn rank(&self, routed: &S::Routed) -> u8 {
        S::side(routed)
    }

    fn sort(&self, records: &mut [(Timestamp, S::Routed)]) {
        sort_by_time(records, S::side);
    }

    fn encode(&self, routed: &S::Routed, to: &mut StateWriter) -> Result<(), BoxError> {
        let key = self.0.key(routed).to_owned();
        to.put::<(S::Key, u8, T)>(&(key, S::side(routed), S::record(routed)))
    }

    fn decode(&self, mut bytes: &[u8], discarded_fields: &[String]) -> Result<S::Routed, BoxError> {
        take(&mut bytes, discarded_fields).map(S::join)
    }
}

/// Writes what is not in segments.
pub(super) fn save<T: Data, S: KeySelector<T>, O: KeyedOperator<S::Key, T>>(
    selector: &S,
    store: &Store<S::Key, O::State>,
    waiting: &Waiting<AnyItems<S::Routed, u8>>,
    highest: Option<Timestamp>,
    to: &mut StateWriter,
) -> Result<(), BoxError> {
    if let Some(time) = highest {
        to.put::<StoredOther<S::Key, T, O>>(&Other::<(), (), ()>::Highest(time))?;
    }
    store
        .iter()
        .take_while(|_| !store.is_tiered())
        .try_for_each(|(key, state)| to.put::<Entry<S::Key, T, O>>(&O::entry(key, state)))?;
    waiting.numbered().try_for_each(|(ts, number, routed)| {
        let (key, side) = (selector.key(routed).to_owned(), S::side(routed));
        to.put::<StoredOther<S::Key, T, O>>(&Other::<(), _, _>::Waiting(
            ts,
            number,
            key,
            side,
            S::record(routed),
        ))
    })
}

/// Hands `add` this instance's keys, and returns its waiting records and the highest time.
pub(super) fn restore<T: Data, S: KeySelector<T>, O: KeyedOperator<S::Key, T>>(
    selector: &S,
    from: &StateReader<'_>,
    add: Add<'_, S::Key, O::State>,
) -> Result<Restored<T, S>, BoxError> {
    let (mut records, mut highest) = (Vec::new(), Timestamp::MIN);
    for entry in
        from.lists_or_variants::<Entry<S::Key, T, O>, StoredOther<S::Key, T, O>>(Other::Key)
    {
        let (ts, number, key, side, record) = match entry? {
            Other::Key(Entry(key, state)) => {
                if from.owns(&key) {
                    add(key, state)?;
                }
                continue;
            }
            Other::Highest(time) => {
                highest = highest.max(time);
                continue;
            }
            Other::Waiting(ts, number, key, side, record) => (ts, number, key, side, record),
            Other::Held(ts, record) => {
                let lost = "its saved records have no keys; take out the `map` after `key_by`";
                (ts, 0, selector.key_of(&record).ok_or(lost)?, 0, record)
            }
        };
        if from.owns(&key) {
            records.push((ts, number, S::join((key, side, record))));
        }
    }
    Ok((records, highest))
}

/// The same, with the keys in segments too.
pub(crate) fn restore_whole<T: Data, S: KeySelector<T>, O: KeyedOperator<S::Key, T>>(
    selector: &S,
    from: &StateReader<'_>,
    runs: &SavedRuns<'_>,
    add: Add<'_, S::Key, O::State>,
) -> Result<Restored<T, S>, BoxError> {
    Store::read_all(runs, add)?;
    restore::<T, S, O>(selector, from, add)
}

/// Hands `add` all keys, and passes over the records that wait.
pub(crate) fn read_keys<K: Key, T, O: KeyedOperator<K, T>>(
    from: &StateReader<'_>,
    runs: &SavedRuns<'_>,
    add: Add<'_, K, O::State>,
) -> Result<(), BoxError> {
    Store::read_all(runs, add)?;
    from.lists::<Entry<K, T, O>>().try_for_each(|entry| entry.and_then(|it| add(it.0, it.1)))
}

impl<K: Key, T, O: KeyedOperator<K, T>> Serialize for Entry<K, T, O> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        O::entry(&self.0, &self.1).serialize(to)
    }
}

impl<'de, K: Key, T, O: KeyedOperator<K, T>> Deserialize<'de> for Entry<K, T, O> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(EntryVisitor(PhantomData))
    }
}

struct EntryVisitor<E>(PhantomData<E>);

impl<'de, K: Key, T, O: KeyedOperator<K, T>> Visitor<'de> for EntryVisitor<Entry<K, T, O>> {
    type Value = Entry<K, T, O>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key and its state")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let key = list.next_element()?.ok_or_else(|| A::Error::invalid_length(0, &self))?;
        let state = match list.size_hint() {
            Some(1) => list.next_element()?.ok_or_else(|| A::Error::invalid_length(1, &self))?,
            _ => Deserialize::deserialize(SeqAccessDeserializer::new(list))?,
        };
        Ok(Entry(key, state))
    }
}
