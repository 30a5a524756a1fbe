//! Watermarks, idleness, alignment and back-pressure reach across processes.

use std::sync::mpsc;
use std::time::Duration;

use highwater::inspect::Cause;
use highwater::{Job, Pipeline, Timestamp, Tumbling, WatermarkStrategy, sinks, sources};

use crate::support::{PATIENCE, join_all, timed, together, wait_until};

/// Waits until the job has read something and then no more, and returns how much.
fn read_until_held(job: &Job) -> u64 {
    let (mut read, mut unchanged) = (0, 0);
    wait_until("the source to be held back", || {
        let before = std::mem::replace(&mut read, own_reading(job));
        unchanged = if read == before && read > 0 { unchanged + 1 } else { 0 };
        unchanged > 200
    });
    read
}

fn own_reading(job: &Job) -> u64 {
    job.handle().snapshot().operators[0].records_out
}

#[test]
fn a_leap_fails_the_job_where_another_process_drops_the_records() {
    let errors = together(2, |process, cluster| {
        let (pipeline, (input, source)) = (Pipeline::new().cluster(cluster), sources::push(16));
        let records = timed(&pipeline, source, WatermarkStrategy::monotonous()).gather();
        records.window(Tumbling::of(Duration::from_secs(1))).aggregate(|a| a.count()).discard();
        let job = pipeline.spawn().unwrap();
        if process == 1 {
            let times = (0..50).chain([315_360_000_000]).chain(50..500_000);
            // The job fails before it has taken them all.
            drop(input.send_all(times));
        }
        input.end();
        job.join().unwrap_err().to_string()
    });
    assert!(errors.iter().all(|error| error.contains("partition 0 record 51")), "{errors:?}");
}

#[test]
fn a_window_waits_for_every_process_but_an_idle_one() {
    let members = together(3, |_, cluster| {
        let (pipeline, (input, source)) = (Pipeline::new().cluster(cluster), sources::push(16));
        let (sink, rows) = sinks::channel(16);
        timed(&pipeline, source, WatermarkStrategy::monotonous())
            .key_by(|_| ())
            .window(Tumbling::of(Duration::from_secs(1)))
            .aggregate(|a| a.count())
            .map(|count| (count.start.as_secs(), count.value))
            .gather()
            .sink(sink);
        (pipeline.spawn().unwrap(), (input, rows))
    });
    let (jobs, ends): (Vec<_>, Vec<_>) = members.into_iter().unzip();
    let (inputs, rows): (Vec<_>, Vec<_>) = ends.into_iter().unzip();

    inputs[0].send_all([10, 5_000]).unwrap();
    inputs[1].send_all([20, 1_500]).unwrap();
    wait_until("both to be read", || jobs[..2].iter().all(|job| own_reading(job) == 2));
    inputs[2].send(30).unwrap();
    inputs[2].mark_idle();
    assert_eq!(rows[0].recv_timeout(PATIENCE).unwrap(), (0, 3));

    inputs[1].send(1_600).unwrap();
    inputs[1].advance_watermark(Timestamp::from_secs(2).unwrap());
    assert_eq!(rows[0].recv_timeout(PATIENCE).unwrap(), (1, 2));

    inputs[2].send(40).unwrap();
    drop(inputs);
    let report = join_all(jobs).remove(0).unwrap();
    assert_eq!((report.read(), report.late(), report.written()), (7, 1, 3));
}

#[test]
fn alignment_pauses_a_partition_that_is_ahead_of_another_process() {
    let members = together(2, |process, cluster| {
        let (slow, waiting) = sources::push(16);
        // Before the start, since a partition that has never spoken pauses nothing.
        if process == 1 {
            slow.send(0).unwrap();
        }
        let pipeline = Pipeline::new().workers(1).batch_size(100).cluster(cluster);
        let aligned = WatermarkStrategy::monotonous().with_alignment("all", Duration::from_secs(1));
        timed(&pipeline, sources::iter(0..), aligned.clone()).discard();
        timed(&pipeline, waiting, aligned).discard();
        (pipeline.spawn().unwrap(), slow)
    });
    let (fast, slow) = (&members[0].0, &members[1].1);

    for reached in [0, 50_000] {
        slow.send(reached as i64).unwrap();
        wait_until("it to go on", || own_reading(fast) > reached + 1_000);
        assert!(read_until_held(fast) < reached + 1_300);
    }
}

#[test]
fn a_stalled_sink_in_one_process_holds_back_the_sources_of_all() {
    const EACH: i64 = 200_000;
    let members = together(3, |process, cluster| {
        let (gate, opened) = mpsc::channel::<()>();
        let cluster = cluster.peer_timeout(Duration::from_secs(2));
        let pipeline = Pipeline::new().workers(1).batch_size(100).cluster(cluster);
        let keyed = pipeline.source(sources::partitions(vec![0..EACH; 3])).key_by(|it| it % 1_000);
        let passed = keyed.process(|_: &mut Option<()>, record, cx| {
            cx.emit(record);
            Ok(())
        });
        let mut opened = Some(opened).filter(|_| process == 1);
        passed.for_each(move |_| opened.take().into_iter().for_each(|gate| _ = gate.recv()));
        (pipeline.spawn().unwrap(), gate)
    });
    let (jobs, gates): (Vec<_>, Vec<_>) = members.into_iter().unzip();
    assert!(jobs.iter().all(|job| read_until_held(job) < 50_000));

    // A process that is stuck is not a silent one.
    wait_until("the peer timeout", || jobs[0].handle().snapshot().uptime.as_secs() >= 3);
    drop(gates);
    let report = join_all(jobs).remove(0).unwrap();
    assert_eq!((report.read(), report.written()), (600_000, 600_000));
}

#[test]
fn large_records_use_up_the_credits_sooner() {
    let members = together(2, |_, cluster| {
        let (gate, opened) = mpsc::channel::<()>();
        let pipeline = Pipeline::new().workers(1).batch_size(1).cluster(cluster);
        let large = pipeline.source(sources::partitions([0..0, 0..200]));
        large.map(|_| "x".repeat(1 << 20)).gather().for_each(move |_| _ = opened.recv());
        (pipeline.spawn().unwrap(), gate)
    });
    let (jobs, gates): (Vec<_>, Vec<_>) = members.into_iter().unzip();
    assert!(read_until_held(&jobs[1]) < 40);
    drop(gates);
    assert_eq!(join_all(jobs).remove(0).unwrap().written(), 200);
}

#[test]
fn explanations_lead_to_the_process_with_the_silent_partition() {
    let members = together(3, |_, cluster| {
        let (first, second) = (mpsc::channel(), mpsc::channel());
        let source = sources::partitions([first.1, second.1]).blocking().shared();
        let pipeline = Pipeline::new().cluster(cluster).stall_after(Duration::from_millis(50));
        let windows = timed(&pipeline, source, WatermarkStrategy::monotonous())
            .window(Tumbling::of(Duration::from_secs(1)));
        windows.aggregate(|a| a.count()).discard();
        (pipeline.spawn().unwrap(), [first.0, second.0])
    });
    members[0].1[0].send(500).unwrap();
    members[1].1[1].send(100).unwrap();
    let causes = |job: &Job| -> Vec<_> {
        job.handle().snapshot().explain().findings.iter().map(|it| it.cause).collect()
    };
    let expected = [vec![Cause::Elsewhere], vec![Cause::Silent], vec![]];
    wait_until("the culprit", || members.iter().map(|it| causes(&it.0)).eq(expected.clone()));
    assert!(members[0].0.handle().snapshot().explain().is_stalled());
}
