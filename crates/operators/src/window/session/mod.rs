//! The operator for session windows.

mod state;

use std::sync::Arc;
use std::time::Duration;

use highwater_core::plumbing::{Answer, AnswerTypes, Batch, StateStats};
use highwater_state::Key;
use highwater_state::plumbing::{Deadlines, Timeline, in_words};
use highwater_time::{BoxError, Timestamp, Watermark};

use super::result::{mark_partial, open_windows};
use super::rules::EarlyRounds;
use super::setup::Parts;
use super::{Firing, WindowResult};
use crate::Aggregate;
use crate::keyed::{Context, KeyedOperator};
use state::{Phase, SessionState};

/// How long a session waits after a record.
pub trait Gap<T>: Clone + Send + Sync + 'static {
    fn after(&self, record: &T) -> Duration;

    fn fixed(&self) -> Option<Duration> {
        None
    }

    fn in_words(&self) -> String {
        self.fixed().map_or_else(|| "each record's own".into(), in_words)
    }
}

impl<T> Gap<T> for Duration {
    #[inline]
    fn after(&self, _: &T) -> Duration {
        *self
    }

    fn fixed(&self) -> Option<Duration> {
        Some(*self)
    }
}

impl<T, F: Fn(&T) -> Duration + Send + Sync + 'static> Gap<T> for Arc<F> {
    #[inline]
    fn after(&self, record: &T) -> Duration {
        self(record).max(Duration::from_nanos(1))
    }
}

pub(super) struct Sessions<A, G> {
    gap: G,
    parts: Parts<A>,
    /// Whether a record that only extends or starts a session needs nothing more.
    is_plain: bool,
    /// The sessions that are yet to fire.
    unfired: usize,
    early: EarlyRounds,
    /// How many records of the last batch were not so plain, and how many it had.
    irregular: (usize, usize),
}

type Set<V> = Timeline<SessionState<V>>;
type Cx<'a, K, T, A> = Context<'a, K, T, WindowResult<K, <A as Aggregate<T>>::Out>>;

#[inline(always)]
fn emit<K: Key, T, A: Aggregate<T>>(
    aggregate: &A,
    session: &SessionState<A::Acc>,
    firing: Firing,
    cx: &mut Cx<'_, K, T, A>,
) -> Result<(), BoxError> {
    let (start, end, value) = (session.start, session.end, aggregate.finish(&session.acc)?);
    cx.out.push(end, WindowResult { key: cx.key.clone(), start, end, value, firing });
    Ok(())
}

/// The last session, if it is at hand and no other reaches `ts`.
#[inline(always)]
fn last_alone<V>(sessions: &mut Set<V>, ts: Timestamp) -> Option<&mut SessionState<V>> {
    match sessions {
        Timeline::One(only) => Some(only),
        Timeline::List(list) => {
            let is_alone = list.iter().rev().nth(1).is_none_or(|before| before.end < ts);
            list.back_mut().filter(|_| is_alone)
        }
        Timeline::Tree(_) => None,
    }
}

impl<A, G> Sessions<A, G> {
    pub fn new(gap: G, parts: Parts<A>) -> Self {
        let is_plain = !parts.rules.has_early_results() && parts.rules.max_length.is_none();
        Self {
            gap,
            is_plain,
            unfired: 0,
            early: EarlyRounds::new(&parts.rules),
            parts,
            irregular: (0, 0),
        }
    }

    /// Adds a record that does more than start or extend its key's last session.
    #[inline(never)]
    fn place<K: Key, T>(
        &mut self,
        state: &mut Option<Set<A::Acc>>,
        (ts, end): (Timestamp, Timestamp),
        record: T,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError>
    where
        A: Aggregate<T>,
    {
        self.irregular.0 += 1;
        let (sessions, rules) = (state.get_or_insert_default(), self.parts.rules);
        let taken = match rules.max_length {
            Some(length) => Some(self.take_last(sessions, (ts, end), length)),
            None => self.take_touching(sessions, (ts, end), cx.time.watermark),
        };
        let Some(mut session) = taken else {
            cx.out.late(ts, record);
            state.take_if(|sessions| sessions.is_empty());
            return Ok(());
        };
        let aggregate = &*self.parts.aggregate;
        aggregate.add(&mut session.acc, &record, ts);
        if !session.is_unfired() {
            emit(aggregate, &session, Firing::Update, cx)?;
        } else if let Some(every) = rules.early_records {
            session.uncounted = session.uncounted.saturating_add(1);
            if session.uncounted >= every {
                session.uncounted = 0;
                emit(aggregate, &session, Firing::Early, cx)?;
            }
        }
        cx.wake_at(session.end);
        self.early.note(&mut session.has_changed, cx);
        self.unfired += usize::from(session.is_unfired());
        sessions.insert(session);
        Ok(())
    }

    /// Takes out the sessions that a record's span touches, as one that covers it. There is none if
    /// the record is late.
    fn take_touching<T>(
        &mut self,
        sessions: &mut Set<A::Acc>,
        (start, end): (Timestamp, Timestamp),
        watermark: Watermark,
    ) -> Option<SessionState<A::Acc>>
    where
        A: Aggregate<T>,
    {
        let (aggregate, rules) = (&*self.parts.aggregate, &self.parts.rules);
        let has_expired =
            |time: Timestamp| watermark.has_passed(time.saturating_add(rules.lateness));
        // Before its own start, an open session could reach one that has been emitted and forgotten.
        let is_held = || sessions.first_from(start).is_some_and(|holder| holder.start <= start);
        if !rules.may_overlap && has_expired(start) && !is_held() {
            return None;
        }
        let mut touching = || {
            let taken = sessions.take_from(start, |next| next.start <= end)?;
            self.unfired -= usize::from(taken.is_unfired());
            Some(taken)
        };
        let new = || (!has_expired(end)).then(|| SessionState::new(start, end, aggregate.create()));
        let mut session = touching().or_else(new)?;
        let mut has_fired = session.phase != Phase::Open;
        while let Some(next) = touching() {
            session.cover(next.start, next.end);
            session.uncounted = session.uncounted.saturating_add(next.uncounted);
            has_fired |= next.phase != Phase::Open;
            aggregate.merge(&mut session.acc, &next.acc);
        }
        session.cover(start, end);
        if watermark.has_passed(session.end) {
            session.phase = Phase::Fired;
        } else if has_fired {
            session.phase = Phase::Reopened;
        }
        Some(session)
    }

    /// The same for sessions of a greatest `length`, whose records come in order of time: an earlier
    /// one would move every cut after it.
    fn take_last<T>(
        &mut self,
        sessions: &mut Set<A::Acc>,
        (ts, end): (Timestamp, Timestamp),
        length: Duration,
    ) -> SessionState<A::Acc>
    where
        A: Aggregate<T>,
    {
        let cut = |session: &SessionState<_>| session.start.saturating_add(length);
        let last_end = sessions.last_until(Timestamp::MAX).map_or(ts, |last| last.end.max(ts));
        let last =
            sessions.take_from(last_end, |last| ts < cut(last) || cut(last) == Timestamp::MAX);
        self.unfired -= usize::from(last.as_ref().is_some_and(SessionState::is_unfired));
        let mut session =
            last.unwrap_or_else(|| SessionState::new(ts, ts, self.parts.aggregate.create()));
        session.cover(ts, end.min(cut(&session)));
        session
    }

    /// Fires the key's next session if it is due, and forgets the first if it has expired. No open
    /// session ends before the deadline.
    #[inline(never)]
    fn fire<K: Key, T>(
        &mut self,
        state: &mut Option<Set<A::Acc>>,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError>
    where
        A: Aggregate<T>,
    {
        let Some(sessions) = state else { return Ok(()) };
        let (aggregate, rules, from) =
            (&*self.parts.aggregate, &self.parts.rules, cx.time.deadline);
        let next = sessions.range_mut(from, Timestamp::MAX).find(|it| it.is_unfired());
        if let Some(next) = next.filter(|next| cx.has_passed(next.end)) {
            let was_open = std::mem::replace(&mut next.phase, Phase::Fired) == Phase::Open;
            self.unfired -= 1;
            emit(aggregate, next, if was_open { rules.on_time() } else { Firing::Update }, cx)?;
        }
        let expiry = |session: &SessionState<_>| session.end.saturating_add(rules.lateness);
        if let Some(first) = sessions.take_first_if(|first| cx.has_passed(expiry(first)))
            && rules.fires_at_expiry()
        {
            emit(aggregate, &first, Firing::Final, cx)?;
        }
        let next = sessions.range(from, Timestamp::MAX).find(|it| it.is_unfired());
        next.map(|next| next.end)
            .into_iter()
            .chain(sessions.first().map(expiry))
            .for_each(|it| cx.wake_at(it));
        state.take_if(|sessions| sessions.is_empty());
        Ok(())
    }
}

impl<K: Key, T, A: Aggregate<T>, G: Gap<T>> KeyedOperator<K, T> for Sessions<A, G> {
    type State = Set<A::Acc>;
    type Out = WindowResult<K, A::Out>;

    const FANS_OUT: bool = false;
    const EMITS_AT_DEADLINES: bool = true;
    const MARKS_PARTIAL: bool = true;

    fn descriptor(&self) -> String {
        let gap = self.gap.in_words();
        let cap =
            self.parts.rules.max_length.map(|length| format!(" at most {} long", in_words(length)));
        self.parts.descriptor(&format!("sessions{} with a gap of {gap}", cap.unwrap_or_default()))
    }

    fn deadline_settings(&self) -> String {
        format!("{:?}", self.parts.rules.early_interval)
    }

    fn is_strict(&self) -> bool {
        self.parts.rules.is_strict
    }

    const ADDS_QUICKLY: bool = true;

    #[inline(always)]
    fn add_quickly(
        &self,
        sessions: &mut Self::State,
        ts: Timestamp,
        record: &T,
        watermark: Watermark,
    ) -> bool {
        let Some(last) = last_alone(sessions, ts)
            .filter(|last| ts <= last.end && last.phase == Phase::Open && self.is_plain)
        else {
            return false;
        };
        let end = ts.saturating_add(self.gap.after(record));
        if ts < last.start {
            if end < last.start || watermark.has_passed(ts) {
                return false;
            }
            last.start = ts;
        }
        last.end = last.end.max(end);
        self.parts.aggregate.add(&mut last.acc, record, ts);
        true
    }

    #[inline(always)]
    fn on_record(
        &mut self,
        state: &mut Option<Self::State>,
        ts: Timestamp,
        record: T,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError> {
        let watermark = cx.time.watermark;
        if state
            .as_mut()
            .is_some_and(|it| KeyedOperator::<K, T>::add_quickly(self, it, ts, &record, watermark))
        {
            return Ok(());
        }
        let (end, aggregate) = (ts.saturating_add(self.gap.after(&record)), &*self.parts.aggregate);
        let is_apart =
            |all: &mut Set<_>| all.last_until(Timestamp::MAX).is_some_and(|last| last.end < ts);
        if self.is_plain && !cx.has_passed(ts) && state.as_mut().is_none_or(is_apart) {
            let mut session = SessionState::new(ts, end, aggregate.create());
            aggregate.add(&mut session.acc, &record, ts);
            match state {
                // Dropping the `None` would cost a call.
                None => std::mem::forget(state.replace(Timeline::One(session))),
                Some(sessions) => {
                    self.irregular.0 += 1;
                    sessions.insert(session);
                }
            }
            self.unfired += 1;
            cx.wake_at(end);
        } else {
            cx.apart(|cx| self.place(state, (ts, end), record, cx))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn on_due(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError> {
        match state {
            Some(Timeline::One(only)) if !cx.has_passed(only.end) => cx.wake_at(only.end),
            Some(Timeline::One(only)) if self.parts.rules.lateness.is_zero() => {
                self.unfired -= 1;
                emit(&*self.parts.aggregate, only, self.parts.rules.on_time(), cx)?;
                *state = None;
            }
            Some(all @ Timeline::List(_))
                if self.parts.rules.lateness.is_zero()
                    && all.len() > 1
                    && all.first().is_some_and(|first| first.phase == Phase::Open) =>
            {
                if let Some(first) = all.take_first_if(|first| cx.has_passed(first.end)) {
                    self.unfired -= 1;
                    emit(&*self.parts.aggregate, &first, self.parts.rules.on_time(), cx)?;
                }
                all.first().into_iter().for_each(|next| cx.wake_at(next.end));
            }
            _ => cx.apart(|cx| self.fire(state, cx))?,
        }
        Ok(())
    }

    fn on_clock(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError> {
        let from = cx.time.watermark.timestamp().unwrap_or(Timestamp::MAX);
        for session in state.iter_mut().flat_map(|all| all.range_mut(from, Timestamp::MAX)) {
            if std::mem::take(&mut session.has_changed) && session.is_unfired() {
                emit(&*self.parts.aggregate, session, Firing::Early, cx)?;
            }
        }
        Ok(())
    }

    fn restored(&mut self, sessions: &mut Self::State, now: Timestamp) -> Deadlines {
        self.unfired += sessions.iter().filter(|session| session.is_unfired()).count();
        let clock = self.early.next_round(now).filter(|_| sessions.iter().any(|it| it.has_changed));
        Deadlines { event: sessions.first().map(|first| first.end), clock }
    }

    #[inline(always)]
    fn next_deadline(sessions: &Self::State) -> Option<Timestamp> {
        if let Timeline::One(only) = sessions {
            only.is_unfired().then_some(only.end)
        } else {
            None
        }
    }

    fn evicted(&mut self, sessions: &Self::State) {
        self.unfired -= sessions.iter().filter(|session| session.is_unfired()).count();
    }

    fn view_types() -> Option<AnswerTypes> {
        Some(AnswerTypes::of::<K, Vec<Self::Out>>())
    }

    fn view(&self, key: &K, sessions: &Self::State) -> Result<Answer, BoxError> {
        let open = sessions.iter().filter(|it| it.is_unfired());
        open_windows(key, open.map(|it| (it.start, it.end, self.parts.aggregate.finish(&it.acc))))
    }

    fn state_stats(&self, usual: StateStats, _: Watermark) -> StateStats {
        // The earliest deadline may be one that a session has outgrown, or an expiry.
        StateStats {
            waits_for: usual.waits_for.filter(|_| self.unfired > 0),
            open_windows: self.unfired,
            ..usual
        }
    }

    /// Many keys seem to have several sessions open.
    fn prefetches(&mut self, records: usize) -> bool {
        let (irregular, all) = std::mem::replace(&mut self.irregular, (0, records));
        16 * irregular > all
    }

    fn prefetches_when_due(&self) -> bool {
        16 * self.irregular.0 > self.irregular.1
    }

    #[inline]
    fn prefetch(sessions: &Self::State, _: bool) {
        sessions.prefetch(false);
    }

    fn mark_partial(&self, results: &mut Batch<Self::Out>, until: Timestamp) -> Timestamp {
        let latest = mark_partial(results, |session| {
            // The gaps of the missed records are not known, so the session's own length stands in.
            let gap =
                self.gap.fixed().unwrap_or(session.end.saturating_duration_since(session.start));
            session.start <= until.saturating_add(gap)
        });
        // A session that was missed altogether ended within a gap.
        latest.max(until.saturating_add(self.gap.fixed().unwrap_or_default()))
    }
}
