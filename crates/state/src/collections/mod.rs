//! The lists and maps of one key, each under its name.

mod elements;
mod lifetime;
mod list;
mod map;
mod pages;

use std::any::{Any, type_name};
use std::borrow::Cow;

use highwater_time::{BoxError, Timestamp};
use serde::ser::Error;
use serde::{Deserialize, Serialize, Serializer};

use crate::deadlines::Deadlines;
use crate::deep_size::{OnHeap, heap_size, is_measuring};
use elements::{Drain, Elements, Saved};
use lifetime::Clock;
pub use lifetime::{Access, TimeToLive};
pub use list::{KeyList, ListState};
pub use map::{KeyMap, MapState};
use pages::Pager;
pub use pages::Pages;

#[doc(hidden)]
#[derive(Default, Deserialize)]
#[serde(from = "Vec<(String, Clock, Saved)>")]
pub struct Collections(Vec<Named>);

struct Named {
    name: Cow<'static, str>,
    clock: Clock,
    collection: Box<dyn Collection>,
}

/// A list or a map, whatever its types.
trait Collection: Any + Send {
    /// When its next element expires. It is `None` if there is no element.
    fn next_expiry(&self) -> Option<Timestamp>;
    /// Drops the elements that expire before `time`.
    fn expire(&mut self, time: Timestamp, pager: Pager<'_>);
    fn save(&self) -> Result<Saved, BoxError>;
    fn memory(&self) -> usize;
}

impl<C: Elements> Collection for C {
    fn next_expiry(&self) -> Option<Timestamp> {
        Elements::next_expiry(self)
    }

    fn expire(&mut self, time: Timestamp, pager: Pager<'_>) {
        while Elements::next_expiry(self).is_some_and(|expiry| expiry < time) {
            self.drop_next(pager);
        }
    }

    fn save(&self) -> Result<Saved, BoxError> {
        Saved::of(self)
    }

    fn memory(&self) -> usize {
        size_of::<C>() + Elements::memory(self)
    }
}

impl Collection for Saved {
    fn next_expiry(&self) -> Option<Timestamp> {
        (!self.elements.is_empty() || !self.pages.is_empty()).then_some(self.last_expiry)
    }

    fn expire(&mut self, time: Timestamp, pager: Pager<'_>) {
        if self.last_expiry < time {
            self.elements.clear();
            self.pages.drain(..).for_each(|(_, page)| pager.remove(&page));
        }
    }

    fn save(&self) -> Result<Saved, BoxError> {
        Ok(self.clone())
    }

    fn memory(&self) -> usize {
        size_of::<Self>() + heap_size(self)
    }
}

impl Collections {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The key's list that `state` names.
    pub fn list<'a, T: crate::Data>(
        &'a mut self,
        state: &ListState<T>,
        access: &Access<'a>,
    ) -> Result<KeyList<'a, T>, BoxError> {
        let expiry = access.expiry(state.time_to_live);
        Ok(KeyList {
            list: self.open(state.name, state.time_to_live, access)?,
            expiry,
            pager: access.pager(),
        })
    }

    /// The key's map that `state` names.
    pub fn map<'a, K: crate::Data + Ord, V: crate::Data>(
        &'a mut self,
        state: &MapState<K, V>,
        access: &Access<'a>,
    ) -> Result<KeyMap<'a, K, V>, BoxError> {
        let expiry = access.expiry(state.time_to_live);
        Ok(KeyMap {
            map: self.open(state.name, state.time_to_live, access)?,
            expiry,
            pager: access.pager(),
        })
    }

    fn open<C: Elements>(
        &mut self,
        name: &'static str,
        time_to_live: Option<TimeToLive>,
        access: &Access<'_>,
    ) -> Result<&mut C, BoxError> {
        let clock = Clock::of(time_to_live);
        let place = self.0.iter().position(|named| named.name == name).unwrap_or_else(|| {
            self.0.push(Named { name: name.into(), clock, collection: Box::<C>::default() });
            self.0.len() - 1
        });
        let Named { clock: own_clock, collection, .. } = &mut self.0[place];
        let saved = (&**collection as &dyn Any).downcast_ref::<Saved>();
        if let Some(saved) = saved.filter(|saved| saved.is_map == C::IS_MAP) {
            let read = saved.read::<C>(access.discarded_fields);
            let mut read = read.map_err(|cause| format!("{name:?}: {cause}"))?;
            read.adopt_pages(access.pager());
            // A time to live that is new, or is on the other clock, starts now.
            if std::mem::replace(own_clock, clock) != clock {
                let (expiry, pager) = (access.expiry(time_to_live), access.pager());
                Drain::new(&mut read, pager).for_each(|element| read.add(expiry, element, pager));
            }
            *collection = Box::new(read);
        }
        collection.expire(access.expired_before(*own_clock), access.pager());
        let typed =
            (&mut **collection as &mut dyn Any).downcast_mut().filter(|_| clock == *own_clock);
        typed.ok_or_else(|| {
            let (kind, element) =
                (if C::IS_MAP { "map" } else { "list" }, type_name::<C::Element>());
            format!(
                "{name:?} is used as a {kind} of {element}, but the key's own has another type or \
                 kind of time to live; give each list and map a name of its own"
            )
            .into()
        })
    }

    /// Drops the elements that have expired.
    pub fn expire(&mut self, access: &Access<'_>) {
        self.0
            .iter_mut()
            .for_each(|it| it.collection.expire(access.expired_before(it.clock), access.pager()));
    }

    /// Forgets the collections that are empty.
    pub fn tidy(&mut self) {
        self.0.retain(|named| named.collection.next_expiry().is_some());
    }

    /// When the next element expires.
    pub fn deadlines(&self) -> Deadlines {
        let deadlines = self.0.iter().map(|it| it.clock.deadlines(it.collection.next_expiry()));
        deadlines.fold(Deadlines::default(), Deadlines::and)
    }
}

impl Serialize for Collections {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if is_measuring(&to) {
            let sizes = self.0.iter().map(|it| 4 * size_of::<Named>() + it.collection.memory());
            return OnHeap(sizes.sum()).serialize(to);
        }
        let saved = self.0.iter().map(|it| Ok((&*it.name, it.clock, it.collection.save()?)));
        to.collect_seq(saved.collect::<Result<Vec<_>, BoxError>>().map_err(S::Error::custom)?)
    }
}

impl From<Vec<(String, Clock, Saved)>> for Collections {
    fn from(saved: Vec<(String, Clock, Saved)>) -> Self {
        let named = |(name, clock, saved): (String, _, Saved)| Named {
            name: name.into(),
            clock,
            collection: Box::new(saved),
        };
        Self(saved.into_iter().map(named).collect())
    }
}
