//! Checkpoints that several processes write, and restores at another number of them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use highwater::sinks::Collector;
use highwater::{
    Checkpoints, Firing, Pipeline, Report, Session, Tumbling, WatermarkStrategy, sources,
};

use crate::support::{assert_says, join_all, timed, together, wait_until};

const END: i64 = 40_000;

type Row = (i64, i64, u64);

/// Sessions that span every stop. The input is held at `limit` until the sender is dropped.
fn sessions(pipeline: &Pipeline, limit: i64, rows: Collector<Row>) -> Vec<mpsc::Sender<i64>> {
    let (holds, partitions): (Vec<_>, Vec<_>) = (0..5)
        .map(|first| {
            let (hold, held) = mpsc::channel();
            (hold, (first..limit).step_by(5).filter(|it| it % 7_000 < 5_000).chain(held))
        })
        .unzip();
    timed(
        pipeline,
        sources::partitions(partitions).blocking().shared(),
        WatermarkStrategy::monotonous(),
    )
    .id("input")
    .key_by(|it| it % 31)
    .window(Session::with_gap(Duration::from_secs(1)))
    .aggregate(|a| a.count())
    .id("sessions")
    .map(|count| (count.start.as_millis(), count.key, count.value))
    .sort_by_time(|row| row.1)
    .id("order")
    .sink(rows);
    holds
}

/// Reads up to `limit`, and unless that is the end has the last process stop the job.
fn run(folders: &[&Path], limit: i64, rows: &Collector<Row>) -> Vec<Result<Report, String>> {
    let (folders, rows) = (folders.iter().map(PathBuf::from).collect::<Vec<_>>(), rows.clone());
    let members = together(folders.len(), move |process, cluster| {
        let checkpoints = Checkpoints::new(&folders[process]).every(None).keep(2);
        let cluster = cluster.peer_timeout(Duration::from_secs(2));
        let pipeline = Pipeline::new().workers(2).cluster(cluster).checkpoints(checkpoints);
        let holds = sessions(&pipeline, limit, rows.clone());
        Ok((pipeline.spawn().map_err(|error| error.to_string())?, holds))
    });
    if members.iter().any(Result::is_err) {
        return members.into_iter().map(|member| Err(member.err().unwrap())).collect();
    }
    let (jobs, mut holds): (Vec<_>, Vec<_>) = members.into_iter().flatten().unzip();
    let records = (0..limit).filter(|it| it % 7_000 < 5_000).count() as u64;
    wait_until("the input to be read", || jobs[0].handle().report().read() == records);
    if limit == END {
        holds.clear()
    } else {
        jobs[jobs.len() - 1].handle().request_stop()
    }
    join_all(jobs)
}

fn shares(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().contains(".share-")).collect()
}

#[test]
fn open_windows_and_totals_survive_every_change_in_the_number_of_processes() {
    let (whole, expected) = (Pipeline::new(), Collector::new());
    sessions(&whole, END, expected.clone());
    let totals = whole.run().unwrap();

    let (folder, rows) = (tempfile::tempdir().unwrap(), Collector::new());
    let mut last = None;
    for (processes, limit) in [(3, 9_000), (2, 17_000), (1, 24_000), (4, 30_000), (3, END)] {
        let reports = run(&vec![folder.path(); processes], limit, &rows);
        let reports: Vec<_> = reports.into_iter().map(Result::unwrap).collect();
        let previous = last.replace(reports[0].clone()).and_then(|it| it.last_checkpoint());
        assert!(reports.iter().all(|report| report.restored_from() == previous));
    }
    assert_eq!(rows.take(), expected.take());
    assert_eq!(last.map(|it| (it.read(), it.written())), Some((totals.read(), totals.written())));
    // Those of the two checkpoints that are kept.
    assert_eq!(shares(folder.path()).len(), 3 + 2);
}

#[test]
fn a_share_that_is_missing_or_changed_fails_every_process() {
    let damages: [(fn(&Path), _); 2] = [
        (|share| fs::remove_file(share).unwrap(), "is missing"),
        (|share| fs::write(share, "other").unwrap(), "has changed"),
    ];
    for (damage, words) in damages {
        let (folder, rows) = (tempfile::tempdir().unwrap(), Collector::new());
        assert!(run(&[folder.path(); 2], 3_000, &rows).iter().all(Result::is_ok));
        damage(&shares(folder.path())[0]);
        for outcome in run(&[folder.path(); 2], END, &rows) {
            assert_says(&outcome.unwrap_err(), &["one of its processes", words]);
        }
    }
}

#[test]
fn a_directory_that_is_not_shared_is_an_error_and_no_checkpoint_counts() {
    let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let rows = Collector::new();
    for outcome in run(&[first.path(), second.path()], 3_000, &rows) {
        assert_says(&outcome.unwrap_err(), &["directory", "that they share"]);
    }
    let report = run(&[first.path()], 3_000, &rows).remove(0).unwrap();
    assert_eq!(report.restored_from(), None);

    for outcome in run(&[first.path(), second.path()], END, &rows) {
        assert_says(&outcome.unwrap_err(), &["directory", "that they share"]);
    }
}

#[test]
fn every_process_knows_whether_a_window_over_the_whole_stream_is_partial() {
    for (discards_at, first) in
        [(0, Firing::OnTime), (260, Firing::Partial), (400, Firing::Partial)]
    {
        let (folder, rows) = (tempfile::tempdir().unwrap(), Collector::new());
        for limit in [250, 260, 400] {
            let discarded = if limit == discards_at { "counts" } else { "nothing" };
            let (path, rows) = (folder.path().to_owned(), rows.clone());
            let members = together(2, move |_, cluster| {
                let checkpoints = Checkpoints::new(&path).every(None).discard_state(discarded);
                let pipeline = Pipeline::new().cluster(cluster).checkpoints(checkpoints);
                let (hold, held) = mpsc::channel();
                let times = sources::partitions([(0..limit).chain(held)]).blocking().shared();
                timed(&pipeline, times, WatermarkStrategy::monotonous())
                    .id("input")
                    .window(Tumbling::of(Duration::from_millis(100)))
                    .aggregate(|a| a.count())
                    .id("counts")
                    .flat_map(|_| 0..16)
                    .key_by(|key| *key)
                    .window(Tumbling::of(Duration::from_millis(10)))
                    .aggregate(|a| a.count())
                    .id("spread")
                    .map(|it| (it.start.as_millis(), it.firing))
                    .sink(rows.clone());
                (pipeline.spawn().unwrap(), hold)
            });
            let (jobs, mut holds): (Vec<_>, Vec<_>) = members.into_iter().unzip();
            wait_until("the input to be read", || jobs[0].handle().report().read() == limit as u64);
            if limit == 400 {
                holds.clear()
            } else {
                jobs[0].handle().request_stop()
            }
            assert!(join_all(jobs).iter().all(Result::is_ok));
        }
        let mut rows = rows.take();
        rows.sort_by_key(|row| row.0);
        assert_eq!(rows[32..], [[(290, first); 16], [(390, Firing::OnTime); 16]].concat());
    }
}
