//! The arguments of `workload`, and the line that it prints.

use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::Instant;

use highwater::Error;

use crate::{Generator, Tally, WORKLOADS, Workload};

/// One run, as given on the command line.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    workload: Workload,
    input: Generator,
}

impl Run {
    /// How to call the program.
    pub fn usage() -> String {
        let names: Vec<_> = WORKLOADS.iter().map(|workload| workload.name).collect();
        let names = names.join(" ");
        format!("usage: workload WORKLOAD --records N --workers W [--seed S]\nworkloads: {names}")
    }

    /// Reads the arguments that follow the program's name, or says what is wrong with them.
    pub fn parse(args: &[String]) -> Result<Self, String> {
        let (name, options) = args.split_first().ok_or("name a workload")?;
        let workload = Workload::named(name).ok_or(format!("there is no workload {name:?}"))?;
        let (mut records, mut workers, mut seed) = (None, None::<NonZeroUsize>, 1);
        for pair in options.chunks(2) {
            match pair[0].as_str() {
                "--records" => records = Some(value(pair, "a whole number")?),
                "--workers" => workers = Some(value(pair, "a whole number above 0")?),
                "--seed" => seed = value(pair, "a whole number")?,
                other => return Err(format!("there is no option {other:?}")),
            }
        }
        let records = records.ok_or("--records is missing")?;
        let partitions = workers.ok_or("--workers is missing")?.get();
        Ok(Self { workload, input: Generator { records, partitions, seed } })
    }

    /// Times the job, generating its input included, and returns the outcome as a line of JSON.
    pub fn measure(self) -> Result<String, Error> {
        let Workload { name, prepare, .. } = self.workload;
        let Generator { records, partitions: workers, .. } = self.input;
        prepare();
        let started = Instant::now();
        let Tally { results, checksum } = self.workload.run(self.input)?;
        let seconds = started.elapsed().as_secs_f64();
        Ok(format!(
            r#"{{"engine":"highwater","workload":"{name}","records":{records},"workers":{workers},"seconds":{seconds:.6},"results":{results},"checksum":"{checksum}"}}"#
        ))
    }
}

fn value<T: FromStr>(pair: &[String], expected: &str) -> Result<T, String> {
    let (option, found) = (&pair[0], pair.get(1).map_or("", String::as_str));
    found.parse().map_err(|_| format!("{option} takes {expected}, but got {found:?}"))
}
