//! What reaches the disk before a checkpoint, and who may read it there.
#![cfg(unix)]

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use highwater::sinks::JsonLines;
use highwater::testing::TestJob;
use highwater::{Checkpoints, Pipeline, sources};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn modes_in(directory: &Path) -> Vec<u32> {
    fs::read_dir(directory).unwrap().map(|entry| mode(&entry.unwrap().path())).collect()
}

#[test]
#[cfg(target_os = "linux")]
fn no_checkpoint_covers_rows_that_could_not_be_synced() {
    let (storage, (input, source)) = (highwater::testing::TestStorage::new(), sources::push(10));
    let pipeline = Pipeline::new().checkpoints(storage.checkpoints());
    // The name of this thread: a regular file that takes writes, and refuses a sync.
    pipeline.source(source).id("in").sink(JsonLines::create("/proc/thread-self/comm"));
    let mut job = TestJob::new(pipeline).unwrap();
    input.send(1).unwrap();
    job.poll().unwrap();
    let error = job.checkpoint().unwrap_err().to_string();
    assert!(error.contains("cannot sync"), "{error}");
    assert_eq!(job.report().last_checkpoint(), None);
}

#[test]
fn checkpoints_and_pending_rows_are_for_the_owner_alone_and_the_output_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let [state, out, pending, usual] =
        ["new/state", "out", ".out.pending-0", "usual"].map(|name| folder.path().join(name));
    let (input, source) = sources::push(100_000);
    let pipeline = Pipeline::new().checkpoints(Checkpoints::new(&state).every(None));
    pipeline.source(source).id("in").sink_exactly_once(JsonLines::create(&out)).id("out");
    let mut job = TestJob::new(pipeline).unwrap();
    assert!(input.send_all(0..20_000).is_ok());
    job.poll().unwrap();
    assert_eq!(mode(&pending), 0o600);
    job.stop().unwrap();
    assert_eq!((mode(&state), modes_in(&state)), (0o700, vec![0o600; 2]));
    fs::write(&usual, "").unwrap();
    assert_eq!(mode(&out), mode(&usual));
}

#[test]
fn the_files_of_an_older_job_are_tightened_and_those_of_others_left_alone() {
    for has_other in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let (state, other) = (folder.path(), folder.path().join("other"));
        let start = || {
            let pipeline = Pipeline::new().checkpoints(Checkpoints::new(state).every(None));
            pipeline.source(sources::iter(0..3)).id("in").discard();
            TestJob::new(pipeline).unwrap()
        };
        start().poll().unwrap();
        has_other.then(|| fs::write(&other, "").unwrap());
        for entry in fs::read_dir(state).unwrap() {
            fs::set_permissions(entry.unwrap().path(), Permissions::from_mode(0o644)).unwrap();
        }
        fs::set_permissions(state, Permissions::from_mode(0o755)).unwrap();
        drop(start());
        if has_other {
            assert_eq!((mode(state), mode(&other)), (0o755, 0o644));
            fs::remove_file(&other).unwrap();
        } else {
            assert_eq!(mode(state), 0o700);
        }
        assert_eq!(modes_in(state), [0o600; 2]);
    }
}
