//! What a process function can see and do.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::plumbing::Batch;
use highwater_state::plumbing::{Access, Pages};
use highwater_state::{Data, Key, KeyList, KeyMap, ListState, MapState};
use highwater_time::{BoxError, Clock, TimeError, Timestamp, Watermark};

use super::Timer;
use super::key_state::Schedule;
use super::near_timers::{Near, timers};
use crate::keyed::Time;

/// The key, the time, the timers and the output of one call to a [`Process`](crate::Process).
pub struct ProcessContext<'a, K, O> {
    pub(super) key: &'a K,
    pub(super) ts: Timestamp,
    pub(super) schedule: &'a mut Option<Box<Schedule>>,
    pub(super) near: &'a mut [Timestamp],
    pub(super) out: &'a mut Batch<O>,
    pub(super) time: &'a Time,
    pub(super) setting: &'a Setting,
    /// The timer that is firing.
    pub(super) timer: Option<Timer>,
}

/// What is the same for all calls.
pub(super) struct Setting {
    pub clock: Clock,
    pub has_timestamps: bool,
    /// Why event time cannot be used.
    pub problem: Option<String>,
    pub discarded_fields: Vec<String>,
    pub pages: Arc<Pages>,
}

impl Setting {
    /// A function may fail only because a page of its list or map could not be read.
    #[cold]
    pub fn cause_of(&self, error: BoxError) -> BoxError {
        self.pages.check().err().unwrap_or(error)
    }

    pub fn access<'a>(
        &'a self,
        key: &'a impl Key,
        timestamp: Timestamp,
        passed: Timestamp,
        now: Timestamp,
    ) -> Access<'a> {
        let Self { discarded_fields, pages, .. } = self;
        Access { timestamp, passed, now, discarded_fields, pages, key }
    }
}

impl<'a, K, O> ProcessContext<'a, K, O> {
    /// The key of the record or timer.
    #[inline]
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// Sends a result on. All results of one call are held in memory at once.
    #[inline]
    pub fn emit(&mut self, result: O) {
        self.out.push((self.ts, result));
    }

    /// The timestamp that this call's results carry: the record's, or as [`Timer`] says. It is an
    /// error if the stream has no timestamps.
    #[inline]
    pub fn timestamp(&self) -> Result<Timestamp, TimeError> {
        if self.setting.has_timestamps {
            return Ok(self.ts);
        }
        Err(TimeError::new(
            "it asks for a timestamp, but its records have none; call `timestamps` on their source",
        ))
    }

    /// The input's watermark, if it has one yet. It is [`Watermark::END`] for the timers that fire
    /// because the input has ended. In event-time order it is the record's timestamp, or just past
    /// the timer's.
    #[inline]
    pub fn watermark(&self) -> Option<Watermark> {
        Some(self.time.watermark).filter(|&it| it > Watermark::at(Timestamp::MIN))
    }

    /// The wall clock, which is virtual in a test.
    pub fn now(&self) -> Timestamp {
        self.setting.clock.now()
    }

    /// Sets a timer for this key. Setting the same one twice makes it fire once.
    #[inline]
    pub fn set_timer(&mut self, timer: Timer) {
        if let (None, Timer::EventTime(time)) = (&self.schedule, timer)
            && !self.time.has_ended()
            && Near(self.near).set(time)
        {
            return;
        }
        self.set_in_schedule(timer);
    }

    #[inline(never)]
    fn set_in_schedule(&mut self, timer: Timer) {
        let schedule = Schedule::of(self.schedule, self.near);
        if self
            .timer
            .filter(|_| self.time.has_ended())
            .is_none_or(|firing| schedule.admits_at_end(firing, timer))
        {
            schedule.set(timer, self.ts);
        }
    }

    /// Deletes one of this key's timers, if it is set.
    pub fn delete_timer(&mut self, timer: Timer) {
        if let Some(schedule) = self.schedule {
            schedule.delete(timer);
        } else if let Timer::EventTime(time) = timer {
            Near(self.near).delete(time);
        }
    }

    /// Deletes this key's timers of both kinds.
    pub fn delete_all_timers(&mut self) {
        if let Some(schedule) = self.schedule {
            schedule.delete_all();
        }
        Near(self.near).delete_all();
    }
}

impl<'a, K: Key, O> ProcessContext<'a, K, O> {
    /// This key's list with the name of `state`. It starts empty, and holds no memory while it is.
    ///
    /// It is an error if the key has that name for another type, or a checkpoint's elements no
    /// longer fit theirs.
    ///
    /// ```
    /// use highwater::{ListState, Pipeline, sources};
    ///
    /// const RECENT: ListState<u32> = ListState::new("recent");
    ///
    /// let pipeline = Pipeline::new();
    /// pipeline
    ///     .source(sources::iter([('a', 1), ('a', 2), ('a', 4)]))
    ///     .key_by(|reading| reading.0)
    ///     .process(|_: &mut Option<()>, reading, cx| {
    ///         let mut recent = cx.list(&RECENT)?;
    ///         recent.push(reading.1);
    ///         if recent.len() > 2 {
    ///             let oldest = recent.pop_first();
    ///             cx.extend(oldest.map(|oldest| reading.1 - oldest));
    ///         }
    ///         Ok(())
    ///     })
    ///     .for_each(|rise| assert_eq!(rise, 3));
    /// pipeline.run()?;
    /// # Ok::<(), highwater::Error>(())
    /// ```
    pub fn list<T: Data>(&mut self, state: &ListState<T>) -> Result<KeyList<'_, T>, BoxError> {
        let access = self.access();
        Schedule::of(self.schedule, self.near).collections.list(state, &access)
    }

    /// This key's map with the name of `state`. Otherwise as [`list`](Self::list).
    pub fn map<M: Data + Ord, V: Data>(
        &mut self,
        state: &MapState<M, V>,
    ) -> Result<KeyMap<'_, M, V>, BoxError> {
        let access = self.access();
        Schedule::of(self.schedule, self.near).collections.map(state, &access)
    }

    fn access(&self) -> Access<'a> {
        let passed = match self.timer {
            Some(Timer::EventTime(time)) => time,
            // As for the key's value, a timer that the record has overtaken still finds its elements.
            _ => {
                let timer = self.schedule.as_ref().and_then(|it| it.timers().event);
                let timer = timer.or(timers(self.near).first().copied());
                let own = timer.map_or(self.ts, |timer| timer.min(self.ts));
                self.time.watermark.timestamp().map_or(own, |watermark| watermark.max(own))
            }
        };
        let now = match self.timer {
            // At the end of the input a timer fires before its time, and finds what it would have then.
            Some(Timer::ProcessingTime(time)) => {
                self.time.now.max(time.saturating_sub(Duration::from_nanos(1)))
            }
            _ => self.time.now,
        };
        // Elements in memory have expired up to the floor, and so must those that come from disk.
        self.setting.access(self.key, self.ts, passed.max(self.time.floor), now)
    }
}

impl<K, O> Extend<O> for ProcessContext<'_, K, O> {
    fn extend<I: IntoIterator<Item = O>>(&mut self, results: I) {
        results.into_iter().for_each(|result| self.emit(result));
    }
}

impl<K: fmt::Debug, O> fmt::Debug for ProcessContext<'_, K, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcessContext")
            .field("key", self.key)
            .field("timestamp", &self.timestamp().ok())
            .field("watermark", &self.watermark())
            .finish_non_exhaustive()
    }
}
