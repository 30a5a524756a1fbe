//! One alert when a key falls silent.

use std::time::Duration;

use highwater_state::{Data, Key};
use highwater_time::{BoxError, Timestamp};

use crate::keyed::{Context, KeyedOperator, Order, Unfinished};
use crate::{KeySelector, KeyedStream, Stream};

/// # Silent keys
impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    /// Emits a key and the time of its latest record, once it has had none for longer than `after`
    /// in event time. The key is then forgotten, so each silence gives one alert.
    ///
    /// The end of the input is no silence. A record behind the watermark is late; to keep those, call
    /// [`split_late`](Stream::split_late) first.
    #[track_caller]
    pub fn silences(self, after: Duration) -> Stream<(S::Key, Timestamp)> {
        let input = Unfinished::new(self.attach("silences"), "records");
        input.finish(Order::EventTime, move |_| Silences { after })
    }
}

struct Silences {
    after: Duration,
}

impl<K: Key, T> KeyedOperator<K, T> for Silences {
    /// The time of the key's latest record.
    type State = Timestamp;
    type Out = (K, Timestamp);

    const FANS_OUT: bool = false;

    fn descriptor(&self) -> String {
        "alerts for silent keys".into()
    }

    fn deadline_settings(&self) -> String {
        format!("{:?}", self.after)
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn on_record(
        &mut self,
        latest: &mut Option<Timestamp>,
        ts: Timestamp,
        _: T,
        cx: &mut Context<'_, K, T, Self::Out>,
    ) -> Result<(), BoxError> {
        match latest.replace(ts).map(|before| (before, before.saturating_add(self.after))) {
            None => cx.wake_at(ts.saturating_add(self.after)),
            // On the wall clock, a record can come before the tick that would have found the silence.
            Some((before, due)) if due < ts => {
                cx.out.push(due.max(cx.time.floor), (cx.key.clone(), before))
            }
            Some(_) => {}
        }
        Ok(())
    }

    fn on_due(
        &mut self,
        state: &mut Option<Timestamp>,
        cx: &mut Context<'_, K, T, Self::Out>,
    ) -> Result<(), BoxError> {
        let Some(latest) = state.take().filter(|_| !cx.time.has_ended()) else { return Ok(()) };
        let due = latest.saturating_add(self.after);
        if cx.has_passed(due) {
            cx.out.push(due.max(cx.time.floor), (cx.key.clone(), latest));
        } else {
            *state = Some(latest);
            cx.wake_at(due);
        }
        Ok(())
    }

    fn needs_end(_: &Timestamp) -> bool {
        false
    }
}
