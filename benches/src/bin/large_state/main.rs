//! Runs one job on state that is larger than its memory, and prints what that cost as a line of JSON.
//! `benches/compare-state` runs them all.

#![expect(clippy::print_stdout, reason = "a command-line tool")]

mod checkpoints;
mod input;
mod throughput;

use std::fs;
use std::path::Path;

use highwater::BoxError;

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str =
    "usage: large_state uniform|hot_set|tumbling|sessions|checkpoints KEYS RECORDS MEMORY DIR";
const WORKERS: usize = 2;

struct Setup<'a> {
    keys: u64,
    /// Those that follow the first of each key.
    records: u64,
    memory: u64,
    folder: &'a Path,
}

fn main() -> Result<(), BoxError> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [job, keys, records, memory, folder] = &args[..] else { return Err(USAGE.into()) };
    let folder = tempfile::tempdir_in(folder)?;
    let (keys, records, memory) = (keys.parse()?, records.parse()?, memory.parse()?);
    let setup = Setup { keys, records, memory, folder: folder.path() };
    let mut figures = match &**job {
        "uniform" => throughput::updates(&setup, input::uniform)?,
        "hot_set" => throughput::updates(&setup, input::hot_set)?,
        "tumbling" => throughput::windows(&setup, false)?,
        "sessions" => throughput::windows(&setup, true)?,
        "checkpoints" => checkpoints::measure(&setup)?,
        _ => return Err(USAGE.into()),
    };
    figures["peak_memory"] = (1024 * from_proc("status", "VmHWM:")?).into();
    println!("{figures}");
    Ok(())
}

fn from_proc(file: &str, label: &str) -> Result<u64, BoxError> {
    let text = fs::read_to_string(Path::new("/proc/self").join(file))?;
    let line = text.lines().find_map(|line| line.strip_prefix(label)).ok_or("it needs Linux")?;
    Ok(line.trim().trim_end_matches(" kB").parse()?)
}

/// Of all files in it and below it. One may be removed meanwhile.
fn size_of_folder(path: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(it) if it.is_dir() => size_of_folder(&entry.path()),
        other => other.map_or(0, |it| it.len()),
    };
    fs::read_dir(path).into_iter().flatten().flatten().map(size).sum()
}
