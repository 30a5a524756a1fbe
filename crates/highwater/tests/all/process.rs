//! Process functions: state, timers, the end of the input, and side outputs.

use highwater::testing::{TestInput, TestJob, TestOutput};
use highwater::{
    BoxError, Either, Pipeline, Process, ProcessContext, Stream, TimeCharacteristic, TimeToLive,
    Timer, Timestamp, Watermark, sources,
};
use serde::{Deserialize, Serialize};

use crate::support::{at, mark, output, run_to_end, secs, sorted};

/// A record that says what to do, with times in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Do {
    Event(i64),
    Clock(i64),
    DeleteEvent(i64),
    DeleteClock(i64),
    DeleteAll,
    Echo,
    /// From now on, each timer sets another this much later.
    Repeat(u64),
}
use Do::{Clock, DeleteAll, DeleteClock, DeleteEvent, Echo, Event, Repeat};

/// Emits each timer that fires, as the record that would set it.
struct Obey(Option<TimeToLive>);

impl Process<u8, Do> for Obey {
    type State = u64;
    type Out = Do;

    fn time_to_live(&self) -> Option<TimeToLive> {
        self.0
    }

    fn on_record(
        &self,
        period: &mut Option<u64>,
        record: Do,
        cx: &mut ProcessContext<'_, u8, Do>,
    ) -> Result<(), BoxError> {
        match record {
            Event(time) => cx.set_timer(Timer::EventTime(at(time))),
            Clock(time) => cx.set_timer(Timer::ProcessingTime(at(time))),
            DeleteEvent(time) => cx.delete_timer(Timer::EventTime(at(time))),
            DeleteClock(time) => cx.delete_timer(Timer::ProcessingTime(at(time))),
            DeleteAll => cx.delete_all_timers(),
            Echo => cx.emit(Echo),
            Repeat(every) => *period = Some(every),
        }
        Ok(())
    }

    fn on_timer(
        &self,
        period: &mut Option<u64>,
        timer: Timer,
        cx: &mut ProcessContext<'_, u8, Do>,
    ) -> Result<(), BoxError> {
        let (time, is_event) = (timer.time(), matches!(timer, Timer::EventTime(_)));
        cx.emit(if is_event { Event } else { Clock }(time.as_secs()));
        if let Some(next) = period.map(|period| time.saturating_add(secs(period))) {
            cx.set_timer(if is_event { Timer::EventTime } else { Timer::ProcessingTime }(next));
        }
        Ok(())
    }
}

struct Rig {
    input: TestInput<Do>,
    out: TestOutput<Do>,
    job: TestJob,
}

impl Rig {
    fn new(batch_size: usize) -> Self {
        let (input, pipeline) =
            (TestInput::new(), Pipeline::new().workers(2).batch_size(batch_size));
        let out = output(obey(pipeline.source(input.source())));
        Self { input, out, job: TestJob::new(pipeline).unwrap() }
    }

    fn send(&self, ts: i64, records: impl IntoIterator<Item = Do>) {
        records.into_iter().for_each(|record| self.input.send_at(record, at(ts)));
    }

    /// What has come out, with its timestamps.
    fn seen(&mut self) -> Vec<(i64, Do)> {
        self.job.poll().unwrap();
        let seen = self.out.take_with_timestamps().into_iter();
        seen.map(|(ts, record)| (ts.unwrap().as_secs(), record)).collect()
    }

    fn seen_at(&mut self, watermark: i64) -> Vec<(i64, Do)> {
        self.input.advance_watermark(at(watermark));
        self.seen()
    }
}

fn obey(stream: Stream<Do>) -> Stream<Do> {
    stream.key_by(|_| 0).in_arrival_order().process_with(Obey(None))
}

fn failure(pipeline: Pipeline) -> String {
    let error = TestJob::new(pipeline).and_then(|mut job| job.poll()).unwrap_err();
    let cause = std::error::Error::source(&error).map(ToString::to_string);
    format!("{error} {}", cause.unwrap_or_default())
}

#[test]
fn event_timers_fire_once_in_order_when_the_watermark_is_above_them() {
    let mut rig = Rig::new(64);
    rig.send(0, [Event(9), Event(3), Event(7), Event(3), Event(1), Event(5), DeleteEvent(1)]);
    assert_eq!(rig.seen_at(7), [(3, Event(3)), (5, Event(5))]);
    assert_eq!(rig.seen_at(8), [(7, Event(7))]);
    rig.send(8, [Clock(50), DeleteAll]);
    rig.input.end();
    assert_eq!(rig.seen(), []);
}

#[test]
fn a_timer_set_in_the_past_fires_before_the_next_record_and_is_not_late() {
    for batch_size in [1, 2, 64] {
        let mut rig = Rig::new(batch_size);
        rig.seen_at(10);
        rig.job.advance_clock(secs(5)).unwrap();
        rig.send(12, [Event(4), Echo, Clock(5), Echo, Event(10)]);
        assert_eq!(rig.seen(), [(10, Event(4)), (12, Echo), (12, Clock(5)), (12, Echo)]);
    }
}

#[test]
fn processing_timers_follow_the_clock() {
    let mut rig = Rig::new(64);
    rig.send(2, [Clock(30), Clock(10), Clock(5), Clock(20), DeleteClock(5)]);
    rig.job.advance_clock(secs(9)).unwrap();
    assert_eq!(rig.seen(), []);
    rig.job.advance_clock(secs(1)).unwrap();
    assert_eq!(rig.seen_at(4), [(2, Clock(10))]);
    rig.job.advance_clock(secs(100)).unwrap();
    assert_eq!(rig.seen(), [(4, Clock(20)), (4, Clock(30))]);
}

#[test]
fn timers_that_set_themselves_again_stop_at_the_end() {
    let mut rig = Rig::new(2);
    rig.send(0, [Repeat(10), Event(10), Clock(7)]);
    rig.send(45, [Echo]);
    assert_eq!(rig.seen_at(21), [(45, Echo), (10, Event(10)), (20, Event(20))]);
    rig.input.end();
    (0..1000).for_each(|_| _ = rig.job.step().unwrap());
    assert!(rig.job.is_finished());
    assert_eq!(rig.seen(), [(30, Event(30)), (40, Event(40)), (21, Clock(7))]);
}

#[test]
fn timers_neither_prolong_state_nor_expire_with_it() {
    let (input, pipeline) = (TestInput::new(), Pipeline::new().workers(1));
    let obey = Obey(Some(TimeToLive::EventTime(secs(20))));
    let out =
        output(pipeline.source(input.source()).key_by(|_| 0).in_arrival_order().process_with(obey));
    let mut job = TestJob::new(pipeline).unwrap();
    [Repeat(10), Event(10)].into_iter().for_each(|record| input.send_at(record, at(0)));
    input.advance_watermark(at(100));
    job.poll().unwrap();
    assert_eq!(out.take(), [10, 20, 30].map(Event));
}

#[test]
fn a_big_firing_waits_for_the_sink_and_the_watermark_follows_it() {
    let mut rig = Rig::new(4);
    rig.send(0, (0..5000).rev().map(Event));
    rig.seen_at(0);
    rig.out.stall();
    assert_eq!((rig.seen_at(9000), rig.out.watermark()), (vec![], mark(0)));
    rig.out.resume();
    assert_eq!(rig.seen(), (0..5000).map(|time| (time, Event(time))).collect::<Vec<_>>());
    assert_eq!(rig.out.watermark(), mark(9000));
}

#[test]
fn only_event_time_needs_timestamps_and_watermarks() {
    let pipeline = Pipeline::new();
    let out = output(obey(pipeline.source(sources::iter([Clock(9), Echo]))));
    run_to_end(pipeline);
    assert_eq!(out.take(), [Echo, Clock(9)]);

    let pipeline = Pipeline::new().time(TimeCharacteristic::Processing);
    let out = output(obey(pipeline.source(sources::iter([Event(9)]))));
    run_to_end(pipeline);
    assert_eq!(out.take(), [Event(9)]);

    let fails = |build: fn(Stream<Do>) -> Stream<Do>, advice: &str| {
        let pipeline = Pipeline::new();
        build(pipeline.source(sources::iter([Event(1)]))).discard();
        let failure = failure(pipeline);
        assert!(failure.contains(advice) && failure.contains("process"), "{failure}");
    };
    fails(obey, "call `timestamps`");
    fails(|stream| obey(stream.timestamps(|_| Timestamp::EPOCH)), "call `watermarks`");
    fails(
        |stream| {
            let ttl = TimeToLive::EventTime(secs(1));
            stream.key_by(|_| 0).process_expiring(ttl, |_: &mut Option<u8>, _, _| Ok(()))
        },
        "call `timestamps`",
    );
    fails(
        |stream| {
            stream
                .key_by(|_| 0)
                .process(|_: &mut Option<u8>, _, cx| Ok(cx.timestamp().map(drop)?))
        },
        "call `timestamps`",
    );
    fails(
        |stream| {
            stream.key_by(|_| 0).process(|_: &mut Option<u8>, _, cx| {
                cx.set_timer(Timer::ProcessingTime(cx.now()));
                Ok(())
            })
        },
        "`on_timer`",
    );
}

#[test]
fn connected_streams_share_state_and_the_lower_watermark() {
    let (names, visits) = (TestInput::<(String, char)>::new(), TestInput::<String>::new());
    let pipeline = Pipeline::new().workers(3);
    let out = output(
        pipeline
            .source(names.source())
            .key_by(|name| name.0.clone())
            .connect(pipeline.source(visits.source()).key_by_ref(|visit| visit.as_str()))
            .in_arrival_order()
            .process(|initial: &mut Option<char>, record, cx| {
                match record {
                    Either::Left(name) => *initial = Some(name.1),
                    Either::Right(_) => cx.emit((cx.key().clone(), initial.take(), cx.watermark())),
                }
                Ok(())
            }),
    );
    let mut job = TestJob::new(pipeline).unwrap();
    names.send_at(("a".into(), 'A'), at(1));
    names.advance_watermark(at(5));
    visits.advance_watermark(at(3));
    job.poll().unwrap();
    ["a", "b", "a"].into_iter().for_each(|key| visits.send_at(key.into(), at(4)));
    job.poll().unwrap();
    let expected = [("a", None), ("a", Some('A')), ("b", None)];
    assert_eq!(sorted(out.take()), expected.map(|(key, found)| (key.into(), found, mark(3))));
}

#[test]
fn split_moves_records_and_gives_both_sides_the_watermark() {
    #[derive(Debug, PartialEq)]
    struct NotClone(i64);
    let (input, pipeline) = (TestInput::new(), Pipeline::new().workers(2).batch_size(2));
    let (even, odd) = pipeline.source(input.source()).map(NotClone).split(|record| {
        if record.0 % 2 == 0 { Either::Left(record) } else { Either::Right(record.0) }
    });
    let (even, odd) = (output(even), output(odd));
    let mut job = TestJob::new(pipeline).unwrap();
    odd.stall();
    crate::support::push(&input, 0..6);
    input.end();
    job.poll().unwrap();
    odd.resume();
    job.poll().unwrap();
    assert_eq!(even.take(), [0, 2, 4].map(NotClone));
    assert_eq!(odd.take_with_timestamps(), [1, 3, 5].map(|n| (Some(at(n)), n)));
    assert_eq!([even.watermark(), odd.watermark()], [Some(Watermark::END); 2]);
    assert_eq!(job.report().late(), 0);
}

fn obeyed(time_to_live: Option<TimeToLive>, function: impl FnOnce(&TestInput<Do>)) -> Vec<Do> {
    let (input, pipeline) = (TestInput::new(), Pipeline::new());
    let out = output(
        pipeline
            .source(input.source())
            .key_by(|_| 0)
            .in_arrival_order()
            .process_with(Obey(time_to_live)),
    );
    function(&input);
    input.end();
    run_to_end(pipeline);
    out.take()
}

#[test]
fn a_record_far_ahead_does_not_expire_the_state_that_an_earlier_timer_needs() {
    let fired = obeyed(Some(TimeToLive::EventTime(secs(60))), |input| {
        [Repeat(50), Event(30)].into_iter().for_each(|record| input.send_at(record, at(0)));
        input.send_at(Echo, at(100));
    });
    assert_eq!(fired, [Echo, Event(30), Event(80)]);
}

#[test]
fn a_timer_for_the_end_of_time_does_not_keep_a_periodic_one_running() {
    struct Flush;
    impl Process<(), u8> for Flush {
        type State = ();
        type Out = Timestamp;

        fn on_record(
            &self,
            _: &mut Option<()>,
            _: u8,
            cx: &mut ProcessContext<'_, (), Timestamp>,
        ) -> Result<(), BoxError> {
            [at(1), Timestamp::MAX]
                .into_iter()
                .for_each(|time| cx.set_timer(Timer::EventTime(time)));
            Ok(())
        }

        fn on_timer(
            &self,
            _: &mut Option<()>,
            timer: Timer,
            cx: &mut ProcessContext<'_, (), Timestamp>,
        ) -> Result<(), BoxError> {
            let Timer::EventTime(time) = timer else { return Ok(()) };
            cx.emit(time);
            cx.set_timer(Timer::EventTime(time.saturating_add(secs(1))));
            Ok(())
        }
    }
    let (input, pipeline) = (TestInput::new(), Pipeline::new());
    let out = output(
        pipeline.source(input.source()).key_by(|_| ()).in_arrival_order().process_with(Flush),
    );
    input.send_at(0, at(0));
    input.end();
    let mut job = TestJob::new(pipeline).unwrap();
    (0..200).for_each(|_| _ = job.step().unwrap());
    assert_eq!(out.take(), [at(1), Timestamp::MAX]);
}
