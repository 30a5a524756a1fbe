//! Prints each hard case's share of the unchanged workload's speed, and an idle job's use of a core.

#![expect(clippy::print_stdout, clippy::print_stderr, reason = "a command-line tool")]

mod idle;
#[cfg(test)]
mod tests;
mod trial;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use highwater::BoxError;
use highwater_benches::Tally;
use serde::Deserialize;

use crate::idle::IdleJob;
use crate::trial::{Base, Change, SEED, Trial, WORKERS};

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 5;
const IDLE_SPAN: Duration = Duration::from_secs(3);
/// The case of the system allocator without LTO.
const PLAIN_BUILD: &str = "plain_build";
const IDLE: &str = "idle";

fn main() -> ExitCode {
    let bases = Base::ALL.map(Base::name);
    let cases = [&Change::ALL.map(Change::name)[..], &[PLAIN_BUILD, IDLE]].concat();
    let usage = format!(
        "usage: hard_cases [WORKLOAD]... [CASE]...\nworkloads: {}\ncases: {}",
        bases.join(" "),
        cases.join(" ")
    );
    let args: Vec<String> =
        std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    if args.contains(&"--help") || args.contains(&"-h") {
        println!("{usage}");
        return ExitCode::SUCCESS;
    }
    if let Some(arg) = args.iter().find(|arg| !bases.contains(arg) && !cases.contains(arg)) {
        eprintln!("hard_cases: there is no workload or case {arg:?}\n{usage}");
        return ExitCode::from(2);
    }
    match measure(&chosen(&bases, &args), &chosen(&cases, &args)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("hard_cases: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Those that are named, or all if none is.
fn chosen<'a>(all: &[&'a str], args: &[&str]) -> Vec<&'a str> {
    let named: Vec<_> = all.iter().copied().filter(|name| args.contains(name)).collect();
    if named.is_empty() { all.to_vec() } else { named }
}

fn measure(bases: &[&str], cases: &[&str]) -> Result<(), BoxError> {
    let plain = cases.contains(&PLAIN_BUILD).then(build_plain).transpose()?;
    let cores = std::thread::available_parallelism()?;
    println!("{WORKERS} workers on {cores} cores, medians of {ROUNDS} pairs of runs");
    for base in Base::ALL.into_iter().filter(|base| bases.contains(&base.name()) && cases != [IDLE])
    {
        let records = match base {
            Base::Tumbling => 60_000_000,
            Base::Session => 15_000_000,
        };
        let trial = Trial::new(base, records)?;
        let compare = |case: &str, changed: &dyn Fn() -> Result<(f64, u64), BoxError>| {
            let line = in_turns(&trial, records, changed)?;
            println!("{:<9}{case:<16}{line}", base.name());
            Ok::<(), BoxError>(())
        };
        for change in Change::ALL.into_iter().filter(|change| cases.contains(&change.name())) {
            compare(change.name(), &|| {
                trial.run(change).map(|(took, audit)| (took.as_secs_f64(), audit.late))
            })?;
        }
        if let Some(program) = &plain {
            let expected = trial.unchanged().tally;
            compare(PLAIN_BUILD, &|| Ok((run_plain(program, base, records, expected)?, 0)))?;
        }
    }
    if cases.contains(&IDLE) {
        for (name, idle_timeout, checkpoints) in [
            ("default settings", false, false),
            ("an idle timeout", true, false),
            ("an idle timeout and a checkpoint each second", true, true),
        ] {
            let share = IdleJob { idle_timeout, checkpoints }.share_of_a_core(IDLE_SPAN)?;
            println!("idle, with {name}: {:.3}% of a core", 100.0 * share);
        }
    }
    Ok(())
}

/// Compares neighbouring runs, since a machine's speed drifts. `changed` gives its seconds and its
/// late records.
fn in_turns(
    trial: &Trial,
    records: u64,
    changed: &dyn Fn() -> Result<(f64, u64), BoxError>,
) -> Result<String, BoxError> {
    let mut pairs = Vec::new();
    for _ in 0..ROUNDS {
        let unchanged = trial.run(Change::Unchanged)?.0.as_secs_f64();
        let (seconds, late) = changed()?;
        pairs.push((unchanged / seconds, seconds, late));
    }
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (least, most, (share, seconds, late)) =
        (pairs[0].0, pairs[ROUNDS - 1].0, pairs[ROUNDS / 2]);
    let speed = records as f64 / seconds / 1e6;
    let late = if late > 0 { format!(", {late} of {records} late") } else { String::new() };
    Ok(format!(
        "{share:.2} ({least:.2} to {most:.2}) {speed:6.1} of {:.1} M records/s{late}",
        speed / share
    ))
}

/// Builds `workload` as most users would build their program, and returns its path.
fn build_plain() -> Result<PathBuf, BoxError> {
    #[derive(Deserialize)]
    struct Message {
        executable: Option<PathBuf>,
    }
    if !cfg!(feature = "mimalloc") {
        let advice = "run it with `cargo run --profile bench --features mimalloc --bin hard_cases`";
        return Err(format!("{PLAIN_BUILD} compares with a build on mimalloc; {advice}").into());
    }
    let messages = output(
        Command::new(env!("CARGO"))
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .args(["build", "--release", "--bin", "workload"])
            .arg("--message-format=json-render-diagnostics"),
    )?;
    let executable = |line| serde_json::from_str::<Message>(line).ok()?.executable;
    Ok(messages.lines().find_map(executable).ok_or("cargo built no program")?)
}

/// The seconds that `program` reports for the unchanged workload.
fn run_plain(program: &Path, base: Base, records: u64, expected: Tally) -> Result<f64, BoxError> {
    #[derive(Deserialize)]
    struct Line {
        seconds: f64,
        results: u64,
        checksum: String,
    }
    let options = format!("--records {records} --workers {WORKERS} --seed {SEED}");
    let line = output(Command::new(program).arg(base.name()).args(options.split(' ')))?;
    let Line { seconds, results, checksum } = serde_json::from_str(&line)?;
    let found = Tally { results, checksum: checksum.parse()? };
    if found != expected {
        let name = base.name();
        return Err(format!("{name} {PLAIN_BUILD}: found {found:?}, not {expected:?}").into());
    }
    Ok(seconds)
}

fn output(command: &mut Command) -> Result<String, BoxError> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?} failed with {}", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}
