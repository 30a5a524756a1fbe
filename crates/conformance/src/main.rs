//! Answers the scenarios on standard input.

use std::io::{self, Write};
use std::process::ExitCode;

use highwater_conformance::{Schedule, answer_all};

fn main() -> ExitCode {
    match answer_all(io::stdin().lock(), io::stdout().lock(), Schedule::default()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}
