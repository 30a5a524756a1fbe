//! Runs recorded scenarios as pipelines, and reports what they did. It only translates: every
//! decision about time is the library's.

mod driver;
mod operator;
mod policy;
mod script;

use std::io::{BufRead, Write};

use highwater::BoxError;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

pub use driver::Schedule;
use driver::{Change, drive};
use policy::PolicyScenario;
use script::OperatorScenario;

#[derive(Deserialize)]
struct Header {
    name: String,
    policy: Option<IgnoredAny>,
}

#[derive(Serialize)]
struct Answer {
    name: String,
    observed: Vec<Change>,
}

/// Writes a line of JSON for each scenario in `input`, and stops at the first that cannot be run.
pub fn answer_all(
    input: impl BufRead,
    mut output: impl Write,
    schedule: Schedule,
) -> Result<(), BoxError> {
    for (line, number) in input.lines().zip(1..) {
        let locate = |error: BoxError| format!("the scenario on line {number}: {error}");
        let line = line.map_err(|error| locate(error.into()))?;
        if !line.trim().is_empty() {
            writeln!(
                output,
                "{}",
                serde_json::to_string(&answer(&line, schedule).map_err(locate)?)?
            )?;
        }
    }
    Ok(output.flush()?)
}

fn answer(line: &str, schedule: Schedule) -> Result<Answer, BoxError> {
    let Header { name, policy } = serde_json::from_str(line)?;
    let observed = match policy {
        Some(_) => drive(&serde_json::from_str::<PolicyScenario>(line)?, schedule)?,
        None => drive(&serde_json::from_str::<OperatorScenario>(line)?, schedule)?,
    };
    Ok(Answer { name, observed })
}
