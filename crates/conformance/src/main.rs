//! Answers the scenarios on standard input.

use std::io::{self, Write};
use std::process::ExitCode;

fn main() -> ExitCode {
    match highwater_conformance::answer_all(io::stdin().lock(), io::stdout().lock()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}
