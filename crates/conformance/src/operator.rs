//! The operators that scenarios name, as pipelines. All their times are milliseconds.

use std::time::Duration;

use highwater::{
    BoxError, KeySelector, KeyedStream, Offset, Process, ProcessContext, Session, Sliding, Stream,
    Timer, Timestamp, Tumbling, WindowResult, WindowedStream, Windows,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    key: String,
    pub ts: i64,
    value: i64,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Operator {
    None,
    Tumbling(Grid),
    Sliding {
        slide: u64,
        #[serde(flatten)]
        grid: Grid,
    },
    Session {
        gap: u64,
        allowed_lateness: u64,
    },
    SessionDynamic {
        allowed_lateness: u64,
    },
    Chained {
        first: Grid,
        second: Grid,
    },
    Timers {
        timeout: u64,
    },
    IntervalJoin {
        lower: i64,
        upper: i64,
    },
    WindowJoin(Grid),
    CountTumbling {
        size: u64,
    },
    CountSliding {
        size: u64,
        slide: u64,
    },
}

#[derive(Clone, Copy, Deserialize)]
pub struct Grid {
    size: u64,
    offset: i64,
    #[serde(default)]
    allowed_lateness: u64,
}

/// An operator's results, and its late records if it can have any.
type Built = (Stream<Value>, Option<Stream<Record>>);

type Totals = WindowResult<String, (u64, i64)>;

impl Operator {
    pub fn build(self, inputs: Vec<Stream<Record>>) -> Result<Built, BoxError> {
        Ok(match self {
            Self::None => (unite(inputs)?.map(|record| json!(record)), None),
            Self::Tumbling(grid) => {
                report(totals(keyed(unite(inputs)?).window(grid.tumbling()), grid.allowed_lateness))
            }
            Self::Sliding { slide, grid } => {
                let windows = Sliding::of(ms(grid.size), ms(slide)).with_offset(grid.offset(slide));
                report(totals(keyed(unite(inputs)?).window(windows), grid.allowed_lateness))
            }
            Self::Session { gap, allowed_lateness } => {
                let windows = keyed(unite(inputs)?).window(Session::with_gap(ms(gap)));
                report(totals(windows.allow_overlaps(), allowed_lateness))
            }
            Self::SessionDynamic { allowed_lateness } => {
                let windows =
                    keyed(unite(inputs)?).dynamic_sessions(|r| ms(r.value.unsigned_abs()));
                report(totals(windows.allow_overlaps(), allowed_lateness))
            }
            Self::Chained { first, second } => {
                let windows = keyed(unite(inputs)?).window(first.tumbling());
                let (results, late) = totals(windows, first.allowed_lateness);
                let results = results
                    .each_firing()
                    .key_by_ref(|result| &result.key)
                    .window(second.tumbling())
                    .allowed_lateness(ms(second.allowed_lateness))
                    .aggregate(|a| (a.count(), a.sum(|result| result.value.1)))
                    .id("second windows");
                report((results, late))
            }
            Self::Timers { timeout } => (
                keyed(unite(inputs)?)
                    .in_arrival_order()
                    .process_with(Timeout(ms(timeout)))
                    .id("timers"),
                None,
            ),
            Self::IntervalJoin { lower, upper } => {
                let [left, right] = sides(inputs)?.map(keyed);
                let join = left.interval_join(right, offset(lower)..=offset(upper));
                let (join, late_left, late_right) = join.split_late();
                (join.inner().id("join").map(pair), Some(late_left.union(late_right)))
            }
            Self::WindowJoin(grid) => {
                let [left, right] = sides(inputs)?.map(keyed);
                let (join, late_left, late_right) =
                    left.window_join(right, grid.tumbling()).split_late();
                let pairs = join.inner().id("join").map(|row| pair(row.value));
                (pairs, Some(late_left.union(late_right)))
            }
            Self::CountTumbling { size } => (count(unite(inputs)?, size, size), None),
            Self::CountSliding { size, slide } => (count(unite(inputs)?, size, slide), None),
        })
    }

    /// Whether results have a member `ts`, which is the timestamp that the library gave them.
    pub fn reports_timestamps(self) -> bool {
        matches!(self, Self::IntervalJoin { .. } | Self::WindowJoin(_))
    }
}

impl Grid {
    fn tumbling(self) -> Tumbling {
        Tumbling::of(ms(self.size)).with_offset(self.offset(self.size))
    }

    /// The same windows, by an offset that is not negative. The library refuses a slide of zero.
    fn offset(self, slide: u64) -> Duration {
        let offset = i128::from(self.offset).checked_rem_euclid(slide.into());
        ms(offset.unwrap_or(0) as u64)
    }
}

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

fn offset(milliseconds: i64) -> Offset {
    let distance = ms(milliseconds.unsigned_abs());
    if milliseconds < 0 { Offset::before(distance) } else { Offset::after(distance) }
}

fn unite(inputs: Vec<Stream<Record>>) -> Result<Stream<Record>, &'static str> {
    inputs.into_iter().reduce(Stream::union).ok_or("it has no inputs")
}

fn sides(inputs: Vec<Stream<Record>>) -> Result<[Stream<Record>; 2], String> {
    let count = inputs.len();
    inputs.try_into().map_err(|_| format!("a join needs 2 inputs, but it has {count}"))
}

fn keyed(records: Stream<Record>) -> KeyedStream<Record, impl KeySelector<Record, Key = String>> {
    records.key_by_ref(|record| &record.key)
}

fn totals(
    windows: WindowedStream<Record, impl KeySelector<Record, Key = String>, impl Windows<Record>>,
    lateness: u64,
) -> (Stream<Totals>, Stream<Record>) {
    let (windows, late) = windows.allowed_lateness(ms(lateness)).split_late();
    (windows.aggregate(|a| (a.count(), a.sum(|r| r.value))).id("windows"), late)
}

fn report((results, late): (Stream<Totals>, Stream<Record>)) -> Built {
    let results = results.map(|WindowResult { key, start, end, value: (count, sum), .. }| {
        let [start, end] = [start, end].map(Timestamp::as_millis);
        json!({ "key": key, "start": start, "end": end, "count": count, "sum": sum })
    });
    (results, Some(late))
}

fn pair((left, right): (Record, Record)) -> Value {
    let side = |record: &Record| json!({ "ts": record.ts, "value": record.value });
    json!({ "key": left.key, "left": side(&left), "right": side(&right) })
}

fn count(records: Stream<Record>, size: u64, slide: u64) -> Stream<Value> {
    keyed(records)
        .count_window(size)
        .every(slide)
        .aggregate(|a| (a.count(), a.sum(|r| r.value)))
        .id("windows")
        .map(|result| json!({ "key": result.key, "count": result.value.0, "sum": result.value.1 }))
}

/// Counts a key's records until its timer, which each record replaces, fires.
struct Timeout(Duration);

impl Process<String, Record> for Timeout {
    type State = u64;
    type Out = Value;

    fn on_record(
        &self,
        count: &mut Option<u64>,
        _: Record,
        cx: &mut ProcessContext<'_, String, Value>,
    ) -> Result<(), BoxError> {
        *count.get_or_insert(0) += 1;
        cx.delete_all_timers();
        cx.set_timer(Timer::EventTime(cx.timestamp()?.saturating_add(self.0)));
        Ok(())
    }

    fn on_timer(
        &self,
        count: &mut Option<u64>,
        timer: Timer,
        cx: &mut ProcessContext<'_, String, Value>,
    ) -> Result<(), BoxError> {
        cx.emit(json!({ "key": cx.key(), "ts": timer.time().as_millis(), "count": count.take() }));
        Ok(())
    }
}
