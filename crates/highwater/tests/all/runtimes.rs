//! A job never blocks a runtime that has one thread.

use std::sync::mpsc;
use std::time::Duration;

use tokio::time::{interval, timeout};

use highwater::{Pipeline, sources};

/// The deadline is kept by another thread, since a blocked runtime could not fire it.
fn on_one_thread(test: impl Future<Output = ()> + Send + 'static) {
    let (done, finished) = mpsc::channel();
    std::thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(test);
        done.send(()).unwrap();
    });
    finished.recv_timeout(Duration::from_secs(60)).unwrap();
}

#[test]
fn a_timer_keeps_ticking_while_a_job_with_a_stuck_sink_is_fed_and_ended() {
    for is_dropped in [true, false] {
        on_one_thread(async move {
            let ((input, source), (_release, stuck)) = (sources::push(4), mpsc::channel::<()>());
            let (entered, inside) = mpsc::channel();
            let pipeline = Pipeline::new().workers(1).batch_size(4);
            pipeline.source(source).for_each(move |()| _ = (entered.send(()), stuck.recv()));
            let job = pipeline.spawn().unwrap();

            // Only a timer that fires during a send ends this, and only back-pressure allows that.
            let mut is_stuck = false;
            loop {
                is_stuck |= inside.try_recv().is_ok();
                match timeout(Duration::from_millis(10), input.send_async(())).await {
                    Ok(sent) => assert!(sent.unwrap() < 1000),
                    Err(_) if is_stuck => break,
                    Err(_) => {}
                }
            }
            if is_dropped {
                drop(job);
            } else {
                job.handle().request_cancel();
                let (mut ending, mut timer) =
                    (Box::pin(job.join_async()), interval(Duration::from_millis(10)));
                let mut ticks = 0;
                let report = loop {
                    tokio::select! {
                        biased;
                        _ = timer.tick() => ticks += 1,
                        report = &mut ending => break report.unwrap(),
                    }
                };
                assert!(ticks > 1 && report.written() == 0);
            }
            while input.send_async(()).await.is_ok() {}
        });
    }
}

#[test]
fn a_future_that_needs_tokio_is_told_how_to_enter_it() {
    let pipeline = Pipeline::new();
    let wait = |n: u8| async move {
        tokio::time::sleep(Duration::ZERO).await;
        Ok::<_, highwater::BoxError>(n)
    };
    pipeline.source(sources::iter([1])).map_async(wait).results().discard();
    let error = highwater::testing::TestJob::new(pipeline).and_then(|mut job| job.poll());
    assert!(error.unwrap_err().to_string().contains("in_runtime"));
}
