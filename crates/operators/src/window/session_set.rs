//! The open sessions of one key.

use std::collections::BTreeMap;
use std::mem;

use highwater_time::Timestamp;

/// One session. It holds both its bounds: a record exactly at `end` still joins it.
pub(super) struct Burst<V> {
    pub start: Timestamp,
    pub end: Timestamp,
    pub acc: V,
}

impl<V> Burst<V> {
    #[inline]
    pub fn touches(&self, start: Timestamp, end: Timestamp) -> bool {
        self.start <= end && start <= self.end
    }

    #[inline]
    pub fn cover(&mut self, start: Timestamp, end: Timestamp) {
        (self.start, self.end) = (self.start.min(start), self.end.max(end));
    }
}

/// Sessions that do not touch one another. Most keys have one, which needs no allocation.
pub(super) enum SessionSet<V> {
    One(Burst<V>),
    /// By their ends.
    Many(BTreeMap<Timestamp, Burst<V>>),
}

impl<V> SessionSet<V> {
    pub fn first_end(&self) -> Option<Timestamp> {
        match self {
            Self::One(only) => Some(only.end),
            Self::Many(all) => all.keys().next().copied(),
        }
    }

    /// Takes out the earliest session that touches the span.
    pub fn take_touching(&mut self, start: Timestamp, end: Timestamp) -> Option<Burst<V>> {
        match self {
            Self::One(only) if only.touches(start, end) => self.take_first(),
            Self::One(_) => None,
            Self::Many(all) => {
                let (&at, _) = all.range(start..).next().filter(|(_, next)| next.start <= end)?;
                all.remove(&at)
            }
        }
    }

    pub fn take_first(&mut self) -> Option<Burst<V>> {
        match mem::replace(self, Self::Many(BTreeMap::new())) {
            Self::One(only) => Some(only),
            Self::Many(mut all) => {
                let first = all.pop_first();
                let only = if all.len() == 1 { all.pop_first() } else { None };
                *self = only.map_or(Self::Many(all), |(_, only)| Self::One(only));
                first.map(|(_, first)| first)
            }
        }
    }

    /// Adds a session that touches none of the others.
    pub fn insert(&mut self, new: Burst<V>) {
        *self = match mem::replace(self, Self::Many(BTreeMap::new())) {
            Self::One(only) => Self::Many([(only.end, only), (new.end, new)].into()),
            Self::Many(all) if all.is_empty() => Self::One(new),
            Self::Many(mut all) => {
                all.insert(new.end, new);
                Self::Many(all)
            }
        };
    }
}
