//! Channels that are not read until a cluster has ended.

use std::time::Duration;

use highwater::{Checkpoints, Pipeline, sinks, sources};

use crate::support::{join_all, together, wait_until};

#[test]
fn records_that_any_process_left_unread_come_again() {
    let folder = tempfile::tempdir().unwrap();
    let mut next = [0, 0];
    for (run, readers) in [&[0][..], &[0, 1], &[1], &[0, 1]].into_iter().enumerate() {
        let path = folder.path().to_owned();
        let members = together(2, move |_, cluster| {
            let checkpoints = Checkpoints::new(&path).every(Duration::ZERO).keep(1);
            let pipeline = Pipeline::new().workers(1).batch_size(8).checkpoints(checkpoints);
            let (pipeline, (sink, numbers)) = (pipeline.cluster(cluster), sinks::channel(2));
            pipeline.source(sources::partitions([0..u64::MAX, 0..u64::MAX])).id("in").sink(sink);
            (pipeline.spawn().unwrap(), numbers)
        });
        let (jobs, channels): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        // Process 0 counts for all, and from the checkpoint on.
        let filled = [next[0] + next[1] + 4, 2];
        wait_until("the channels to fill", || {
            jobs.iter().zip(filled).all(|(job, count)| job.handle().report().written() >= count)
        });
        jobs[run % 2].handle().request_stop();
        join_all(jobs).into_iter().for_each(|outcome| drop(outcome.unwrap()));
        for &process in readers {
            let numbers: Vec<_> = std::iter::from_fn(|| channels[process].recv()).collect();
            assert_eq!(numbers[0], next[process], "run {run}, process {process}");
            if readers.len() == 2 {
                next[process] += numbers.len() as u64;
            }
        }
    }
    #[cfg(unix)]
    for entry in std::fs::read_dir(&folder).unwrap().map(Result::unwrap) {
        let mode = std::os::unix::fs::MetadataExt::mode(&entry.metadata().unwrap());
        assert_eq!(mode & 0o077, 0, "{entry:?}");
    }
}
