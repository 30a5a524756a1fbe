//! Sets up a job's budget of memory, and the place for the state that exceeds it.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use highwater_state::plumbing::{Sharers, Spill};
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use super::coordinator::Archive;
use crate::checkpoint::SegmentFiles;
use crate::error::Error;
use crate::settings::Settings;

/// A quarter of the memory that the process may use. The rest is for records on their way, the
/// host program and the page cache.
static USUAL: LazyLock<u64> = LazyLock::new(|| available().unwrap_or(SMALL_MACHINE) / 4);

/// Stands in where the system does not tell.
const SMALL_MACHINE: u64 = 4 << 30;

fn available() -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, nothing);
    let container = system.process(pid).and_then(|process| process.cgroup_limits());
    let limits = container.map(|it| it.total_memory).into_iter().chain([system.total_memory()]);
    limits.filter(|&bytes| bytes > 0).min()
}

pub(super) fn spill(
    settings: &Settings,
    archive: Option<&Archive>,
    is_test: bool,
) -> Result<Arc<Spill>, Error> {
    let files = match (&settings.checkpoints, &settings.test_files) {
        (Some(config), _) => config.segment_files().map_err(|cause| Error::failure(None, cause))?,
        (None, Some(files)) => Arc::clone(files),
        (None, None) => Arc::new(SegmentFiles::private(settings.spill_directory.as_deref())),
    };
    let store = archive.and_then(Archive::store);
    // A test job must name its files alike in every run of one seed.
    let run =
        if is_test { store.map_or(0, |it| it.next_run) } else { RandomState::new().hash_one(()) };
    let memory = settings.memory.unwrap_or_else(|| *USUAL);
    let mut spill = Spill::new(files, usize::try_from(memory).unwrap_or(usize::MAX), run);
    (spill.seed, spill.has_threads) = (settings.seed, !is_test);
    spill.sharers =
        archive.map(|_| store.map_or_else(Sharers::default, |it| Arc::clone(&it.segments)));
    spill.discarded_fields = settings.discarded_fields().to_vec();
    Ok(Arc::new(spill))
}
