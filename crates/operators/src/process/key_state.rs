//! All that a process remembers about one key.

use std::collections::BTreeMap;
use std::time::Duration;

use highwater_state::plumbing::{Collections, Deadlines, OnHeap, Slot, Timeline, is_measuring};
use highwater_time::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::near_timers::{NONE, Near, timers};
use super::{TimeToLive, Timer};
use crate::keyed::Time;

pub(crate) struct KeyState<V, const NEAR: usize> {
    pub value: Option<V>,
    /// Boxed, so that keys which have only a value stay small.
    pub(super) schedule: Option<Box<Schedule>>,
    /// See [`Near`]. It has no timer while there is a schedule.
    pub near: [Timestamp; NEAR],
}

/// A key's timers, when its value expires, and its lists and maps.
#[derive(Default)]
pub(super) struct Schedule {
    event: Timeline<Timestamp>,
    /// Each with the timestamp of the call that set it.
    processing: BTreeMap<Timestamp, Timestamp>,
    expiry: Deadlines,
    /// How far event-time timers go on after the input has ended.
    horizon: Option<Timestamp>,
    pub collections: Collections,
}

#[derive(Clone, Copy, Default)]
pub(super) struct TimerCount {
    pub event: usize,
    pub processing: usize,
}

impl TimerCount {
    /// Follows a call for a key that had some timers `before`.
    #[inline(always)]
    pub fn change(&mut self, before: Self, after: Self) {
        self.event = self.event + after.event - before.event;
        self.processing = self.processing + after.processing - before.processing;
    }
}

pub(super) enum Due {
    /// With the earliest timestamp that its results may carry.
    Timer(Timer, Timestamp),
    Value,
    /// Those of lists and maps that have expired by then.
    Elements {
        passed: Timestamp,
        now: Timestamp,
    },
}

impl<V, const NEAR: usize> KeyState<V, NEAR> {
    #[inline(always)]
    pub(super) fn new(value: Option<V>, schedule: Option<Box<Schedule>>) -> Self {
        Self {
            value,
            schedule,
            near: std::array::from_fn(|at| if at == 0 { Timestamp::MIN } else { NONE }),
        }
    }

    #[inline(always)]
    pub(super) fn timers(&self) -> TimerCount {
        match &self.schedule {
            Some(it) => TimerCount { event: it.event.len(), processing: it.processing.len() },
            None => TimerCount { event: timers(&self.near).len(), processing: 0 },
        }
    }

    /// The schedule as it is stored.
    pub(super) fn stored_schedule(&self) -> StoredSchedule<'_> {
        StoredSchedule(&self.schedule, &self.near)
    }

    /// Drops what is empty, and returns the key's deadlines.
    pub fn tidy(&mut self, has_ended: bool) -> Deadlines {
        let Some(schedule) = &mut self.schedule else {
            return Deadlines { event: timers(&self.near).first().copied(), clock: None };
        };
        if self.value.is_none() {
            schedule.expiry = Deadlines::default();
        }
        schedule.collections.tidy();
        let deadlines = schedule.deadlines(has_ended);
        let Schedule { event, processing, expiry, collections, horizon } = &mut **schedule;
        let fits_near = event.len() < NEAR.saturating_sub(1)
            && processing.is_empty()
            && expiry.is_empty()
            && event.first_from(NONE).is_none();
        if collections.is_empty() && (deadlines.is_empty() || fits_near && !has_ended) {
            let horizon = horizon.filter(|_| !event.is_empty()).unwrap_or(Timestamp::MIN);
            let places = std::iter::once(horizon).chain(event.iter().copied());
            self.near.iter_mut().zip(places).for_each(|(place, time)| *place = time);
            self.schedule = None;
        }
        deadlines
    }
}

impl Schedule {
    /// The key's schedule. A new one takes over its `near` timers.
    #[inline(never)]
    pub fn of<'a>(schedule: &'a mut Option<Box<Self>>, near: &mut [Timestamp]) -> &'a mut Self {
        schedule.get_or_insert_with(|| {
            let mut new = Self::default();
            timers(near).iter().for_each(|&time| new.event.insert(time));
            new.horizon = near.first().copied().filter(|&time| time > Timestamp::MIN);
            Near(near).delete_all();
            Box::new(new)
        })
    }

    pub fn set(&mut self, timer: Timer, ts: Timestamp) {
        match timer {
            Timer::EventTime(time) if self.event.first_from(time) == Some(&time) => {}
            Timer::EventTime(time) => self.event.insert(time),
            Timer::ProcessingTime(time) => _ = self.processing.entry(time).or_insert(ts),
        }
    }

    pub fn delete(&mut self, timer: Timer) {
        match timer {
            Timer::EventTime(time) => _ = self.event.take_from(time, |&set| set == time),
            Timer::ProcessingTime(time) => _ = self.processing.remove(&time),
        }
    }

    pub fn delete_all(&mut self) {
        self.event = Timeline::default();
        if !self.processing.is_empty() {
            self.processing.clear();
        }
    }

    pub fn timers(&self) -> Deadlines {
        Deadlines {
            event: self.event.first().copied(),
            clock: self.processing.keys().next().copied(),
        }
    }

    /// At the end, state expires only on the way to a timer on the same clock.
    fn deadlines(&self, has_ended: bool) -> Deadlines {
        let timers = self.timers();
        let Deadlines { event, clock } = timers.and(self.expiry).and(self.collections.deadlines());
        Deadlines {
            event: event.filter(|_| !has_ended || timers.event.is_some()),
            clock: clock.filter(|_| !has_ended || timers.clock.is_some()),
        }
    }

    /// What is to happen next, if its time has come.
    pub fn due(&self, time: &Time) -> Option<Due> {
        let Deadlines { event, clock } = self.deadlines(time.has_ended());
        if let Some(next) = event.filter(|&next| time.watermark.has_passed(next)) {
            return Some(match Some(next) {
                due if due == self.timers().event => Due::Timer(Timer::EventTime(next), next),
                due if due == self.expiry.event => Due::Value,
                _ => Due::Elements {
                    passed: next.saturating_add(Duration::from_nanos(1)),
                    now: time.now,
                },
            });
        }
        let next = clock.filter(|&next| next <= time.now || time.has_ended())?;
        Some(match self.processing.get(&next) {
            Some(&ts) => Due::Timer(Timer::ProcessingTime(next), ts),
            None if Some(next) == self.expiry.clock => Due::Value,
            None => Due::Elements { passed: Timestamp::MIN, now: next },
        })
    }

    /// Whether the value is too old for a record. It is kept for a timer that comes before its end.
    pub fn has_expired(&self, ts: Timestamp, now: Timestamp) -> bool {
        self.expiry.event.is_some_and(|expiry| {
            ts > expiry && self.event.first().is_none_or(|&timer| timer > expiry)
        }) || self.expiry.clock.is_some_and(|expiry| now >= expiry)
    }

    pub fn has_expiry(&self) -> bool {
        !self.expiry.is_empty()
    }

    pub fn prolong(&mut self, time_to_live: TimeToLive, ts: Timestamp, now: Timestamp) {
        let (expiry, time) = match time_to_live {
            TimeToLive::EventTime(span) => (&mut self.expiry.event, ts.saturating_add(span)),
            TimeToLive::ProcessingTime(span) => (&mut self.expiry.clock, now.saturating_add(span)),
            _ => return,
        };
        *expiry = (*expiry).max(Some(time));
    }

    pub fn note_record(&mut self, ts: Timestamp) {
        self.horizon = self.horizon.max(Some(ts));
    }

    /// Whether a timer that `firing` sets after the input has ended still counts.
    pub fn admits_at_end(&self, firing: Timer, new: Timer) -> bool {
        match (firing, new) {
            (Timer::ProcessingTime(_), _) => false,
            (Timer::EventTime(_), Timer::EventTime(time)) => {
                time < Timestamp::MAX && Some(time) <= self.horizon
            }
            (Timer::EventTime(_), Timer::ProcessingTime(_)) => true,
        }
    }

    pub fn extend_horizon_to_timers(&mut self) {
        // A timer at the very end means "when the input ends", not a time to count up to.
        let last = self.event.last_until(Timestamp::MAX.saturating_sub(Duration::from_nanos(1)));
        self.horizon = self.horizon.max(last.copied());
    }
}

impl<V: Serialize, const NEAR: usize> Serialize for KeyState<V, NEAR> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        (self.value.as_ref().map_or(Slot::Empty, Slot::Full), self.stored_schedule()).serialize(to)
    }
}

impl<'de, V: Deserialize<'de>, const NEAR: usize> Deserialize<'de> for KeyState<V, NEAR> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let (value, schedule) = <(Slot<V>, _)>::deserialize(from)?;
        Ok(Self::new(value.into_option(), schedule))
    }
}

/// The first release stored no collections.
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "E: Deserialize<'de>, P: Deserialize<'de>, C: Deserialize<'de>"))]
struct Stored<E, P, C>(
    E,
    P,
    Option<Timestamp>,
    Option<Timestamp>,
    Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<C>,
);

pub(super) struct StoredSchedule<'a>(&'a Option<Box<Schedule>>, &'a [Timestamp]);

impl Serialize for StoredSchedule<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (Self(schedule, near), none) = (self, BTreeMap::<(), ()>::new());
        if timers(near).is_empty() || is_measuring(&to) {
            return schedule.serialize(to);
        }
        let horizon = Some(near[0]).filter(|&time| time > Timestamp::MIN);
        Some(Stored(timers(near), none, None, None, horizon, None::<()>)).serialize(to)
    }
}

impl Serialize for Schedule {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self { event, processing, expiry, horizon, collections, .. } = self;
        if is_measuring(&to) {
            return (OnHeap(size_of::<Self>()), event, processing, collections).serialize(to);
        }
        let collections = Some(collections).filter(|it| !it.is_empty());
        Stored(event, processing, expiry.event, expiry.clock, *horizon, collections).serialize(to)
    }
}

impl<'de> Deserialize<'de> for Schedule {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Stored(event, processing, event_expiry, clock, horizon, collections) =
            Stored::deserialize(from)?;
        let (expiry, collections) =
            (Deadlines { event: event_expiry, clock }, Option::unwrap_or_default(collections));
        Ok(Self { event, processing, expiry, horizon, collections })
    }
}
