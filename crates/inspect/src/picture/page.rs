//! The HTML page: its sections and their order.

use std::fmt;

use super::diagram::Diagram;
use super::text::{Count, Html, time};
use super::{graph, histogram, history, tables};
use crate::words::Roughly;
use crate::{CheckpointSnapshot, Explanation, Snapshot};

/// The policy forbids scripts and requests, and the empty icon stops browsers asking for one.
const HEAD: &str = concat!(
    r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>Snapshot of a highwater job</title>
<style>
"#,
    include_str!("page.css"),
    "</style>\n"
);

const SAMPLING: &str = "Records that were on time are sampled, and distances are right to 1%.";

pub(super) struct Page<'a>(pub &'a Snapshot);

impl fmt::Display for Page<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let snapshot = self.0;
        let explanation = snapshot.explain();
        let diagram = Diagram::new(snapshot, &explanation);
        writeln!(f, "{HEAD}<body class=\"{}\">", if diagram.is_alarm { "alarm" } else { "calm" })?;
        heading(f, snapshot)?;
        findings(f, &explanation)?;
        history::write(f, snapshot)?;

        writeln!(f, "<div class=\"columns\">")?;
        graph::write(f, &diagram)?;
        let operators = snapshot.operators.iter();
        let advice: Vec<_> = operators.filter_map(|it| it.lag_advice.as_ref()).collect();
        if !advice.is_empty() {
            writeln!(f, "<section class=\"disorder\"><h2>Disorder</h2>")?;
            advice.into_iter().try_for_each(|advice| histogram::write(f, advice))?;
            writeln!(f, "<p class=\"note\">{SAMPLING}</p></section>")?;
        }
        writeln!(f, "</div>")?;

        for (operator, node) in snapshot.operators.iter().zip(&diagram.nodes) {
            if !operator.partitions.is_empty() {
                writeln!(f, "<h2>Partitions of {}</h2>", Html(&operator.name))?;
                tables::partitions(f, operator, node)?;
            }
        }
        writeln!(f, "<h2>Operators</h2>")?;
        tables::operators(f, snapshot, &diagram)?;
        writeln!(f, "</body></html>")
    }
}

fn heading(f: &mut fmt::Formatter<'_>, snapshot: &Snapshot) -> fmt::Result {
    let state = if snapshot.is_finished { "Ended after" } else { "Running for" };
    writeln!(f, "<h1>Snapshot at <time>{}</time></h1>", time(snapshot.taken_at))?;
    write!(f, "<p class=\"note\">{state} {}. Counts are of this run.", Roughly(snapshot.uptime))?;
    if let Some(CheckpointSnapshot { number, completed_at, took, bytes, written_bytes }) =
        snapshot.last_checkpoint
    {
        let (took, bytes, end) = (Roughly(took), Count(bytes), time(completed_at));
        write!(
            f,
            " Checkpoint {number} took {took} for {bytes} bytes, {written_bytes} of them new, ending at {end}."
        )?;
    }
    writeln!(f, "</p>")
}

fn findings(f: &mut fmt::Formatter<'_>, explanation: &Explanation) -> fmt::Result {
    if explanation.findings.is_empty() {
        return writeln!(f, "<p class=\"finding\">{}</p>", Html(explanation));
    }
    explanation.findings.iter().try_for_each(|finding| {
        let start = if finding.is_alarm { " alarm\"><b>Alarm:</b> " } else { "\">" };
        writeln!(f, "<p class=\"finding{start}{}</p>", Html(&finding.text))
    })
}
