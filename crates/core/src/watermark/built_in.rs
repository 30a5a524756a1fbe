//! The constructors of the built-in strategies.

use std::time::Duration;

use highwater_time::policies::{
    AdaptiveLag, BoundedOutOfOrderness, LagAndDelay, LagAndLull, LagAndWallClock, LimitedDelay,
    LogAppendTime, Monotonous, NoWatermarks,
};
use highwater_time::{OnDescending, Timestamp};

use super::{NO_POLICY, WatermarkStrategy};

impl<T: 'static> WatermarkStrategy<T> {
    /// For partitions whose timestamps never descend: the watermark is the greatest one so far.
    ///
    /// Hazard: a record that does descend is behind the watermark, and may be late.
    /// [`monotonous_with`](Self::monotonous_with) can warn of it, or fail.
    pub fn monotonous() -> Self {
        Self::monotonous_with(OnDescending::Ignore)
    }

    /// Like [`monotonous`](Self::monotonous), with a choice of what a descending timestamp does.
    pub fn monotonous_with(on_descending: OnDescending) -> Self {
        let checks_order = !matches!(on_descending, OnDescending::Ignore);
        Self {
            checks_order,
            ..Self::of_records("monotonous", Monotonous { on_descending }).with_lag(Duration::ZERO)
        }
    }

    /// The watermark trails the greatest timestamp by `lag`. A record exactly `lag` behind is on
    /// time.
    ///
    /// Hazard: the watermark stops when the records do. One timestamp far in the future makes all
    /// that follow late, which fails the job, unless you allow for [outliers](Self::with_outliers).
    #[doc(alias = "fixed_lag")]
    pub fn bounded_out_of_orderness(lag: Duration) -> Self {
        Self::of_records("bounded_out_of_orderness", BoundedOutOfOrderness { lag }).with_lag(lag)
    }

    /// Learns the lag at which about `late_share` of a partition's records are behind the
    /// watermark, up to `max_lag`. The share is above 0 and below 1: 0.01 is one record in 100.
    ///
    /// The lag starts at `max_lag`, and is first estimated after `4 / late_share` records. Later it
    /// is renewed every `64 / late_share` records, and rises sooner if the disorder grows. It keeps
    /// 64 numbers for each partition and reads no clock, so a replay gives the same result.
    ///
    /// Hazard: it loses records by design, and more than the share while delays are growing or
    /// exceed `max_lag`. Otherwise as [`bounded_out_of_orderness`](Self::bounded_out_of_orderness).
    pub fn adaptive_lag(late_share: f64, max_lag: Duration) -> Self {
        let strategy = Self::of_records("adaptive_lag", AdaptiveLag::new(late_share, max_lag));
        if late_share > 0.0 && late_share < 1.0 {
            return strategy;
        }
        strategy.refused(format!(
            "the late share is {late_share}; choose one above 0 and below 1, such as 0.01 for 1%"
        ))
    }

    /// The watermark trails the greatest timestamp by `lag`, and reaches each record's timestamp
    /// once `max_delay` has passed since that record was read. `max_delay` must not be zero.
    ///
    /// Hazard: it never passes the greatest timestamp, so the window that holds the last record
    /// stays open. A stall longer than `max_delay` uses up the whole lag.
    pub fn lag_and_delay(lag: Duration, max_delay: Duration) -> Self {
        let strategy = Self::clocked("lag_and_delay", LagAndDelay { lag, max_delay }).with_lag(lag);
        if max_delay.is_zero() {
            return strategy
                .refused("the greatest delay is zero; choose a longer one, or use `monotonous`");
        }
        strategy
    }

    /// The watermark trails the greatest timestamp by `lag`. After `max_lull` without a record it
    /// moves on at the pace of the clock, so the last windows of a quiet stream close.
    ///
    /// Hazard: it runs ahead without limit, so after an outage upstream the whole backlog is late.
    /// A partition that has never had a record has no watermark.
    pub fn lag_and_lull(lag: Duration, max_lull: Duration) -> Self {
        Self::clocked("lag_and_lull", LagAndLull { lag, max_lull }).with_lag(lag)
    }

    /// The watermark trails the greatest timestamp by `lag` or the wall clock by `wall_clock_lag`,
    /// whichever is later. It moves even before the first record.
    ///
    /// Hazard: replayed history is all late, and a forward jump of the clock is never taken back.
    pub fn lag_and_wall_clock(lag: Duration, wall_clock_lag: Duration) -> Self {
        Self::clocked("lag_and_wall_clock", LagAndWallClock { lag, wall_clock_lag }).with_lag(lag)
    }

    /// The watermark trails the greatest timestamp by `max_delay`, and stays at least that far
    /// behind the wall clock. If the source finds no [backlog](highwater_time::Backlog) more than
    /// `max_delay` after the greatest timestamp, it trails the time of that check instead.
    ///
    /// Hazard: a partition that has never had a record has no watermark. A producer that stalls for
    /// longer than `max_delay` looks caught up, and its records come late. After one timestamp far
    /// in the future, the watermark follows the clock whatever the backlog.
    pub fn limited_delay(max_delay: Duration) -> Self {
        Self::clocked("limited_delay", LimitedDelay { max_delay, previous_watermark: None })
            .with_lag(max_delay)
    }

    /// Like [`limited_delay`](Self::limited_delay), with each partition starting at
    /// `previous_watermark`. One that is empty then follows the clock too.
    pub fn limited_delay_from(max_delay: Duration, previous_watermark: Timestamp) -> Self {
        Self::clocked(
            "limited_delay",
            LimitedDelay { max_delay, previous_watermark: Some(previous_watermark) },
        )
        .with_lag(max_delay)
    }

    /// For timestamps that a broker gives its records as it appends them. The watermark is the
    /// greatest timestamp or, if later, two seconds before the source last found no
    /// [backlog](highwater_time::Backlog). It moves even before the first record.
    ///
    /// Hazard: it trusts the broker's clock to be within two seconds of this machine's.
    pub fn log_append_time() -> Self {
        Self::clocked("log_append_time", LogAppendTime)
    }

    /// No watermarks: windows fire only when the input ends.
    ///
    /// Hazard: until then, every window stays in memory.
    pub fn none() -> Self {
        Self { makes_watermarks: false, ..Self::of_records(NO_POLICY, NoWatermarks) }
    }
}
