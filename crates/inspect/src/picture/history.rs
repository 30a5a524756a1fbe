//! Charts of the throughput and the watermark's lag over the run.

use std::fmt;
use std::time::Duration;

use super::text::Rate;
use crate::words::Roughly;
use crate::{Sample, Snapshot};

const WIDTH: f64 = 500.0;
const HEIGHT: f64 = 70.0;

pub(super) fn write(f: &mut fmt::Formatter<'_>, snapshot: &Snapshot) -> fmt::Result {
    let samples = &snapshot.history;
    let before = [Sample::default()].into_iter().chain(samples.iter().copied());
    let rates = before.zip(samples).map(|(before, now)| {
        let span = now.uptime.saturating_sub(before.uptime).as_secs_f64().max(1e-3);
        (now.uptime, now.read.saturating_sub(before.read) as f64 / span)
    });
    let lags = samples.iter().filter_map(|it| Some((it.uptime, it.lag?.as_secs_f64())));
    let lag = |seconds| {
        Roughly(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)).to_string()
    };
    writeln!(f, "<div class=\"columns\">")?;
    chart(f, "Records read", &Vec::from_iter(rates), |rate| Rate(rate).to_string())?;
    chart(f, "Watermark behind the clock", &Vec::from_iter(lags), lag)?;
    writeln!(f, "</div>")
}

fn chart(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    points: &[(Duration, f64)],
    spell: impl Fn(f64) -> String,
) -> fmt::Result {
    let [_, .., (end, latest)] = *points else { return Ok(()) };
    let most = points.iter().map(|&(_, value)| value).fold(0.0, f64::max);
    writeln!(f, "<section class=\"chart\"><h2>{title}: {}</h2>", spell(latest))?;
    write!(
        f,
        "<svg role=\"img\" aria-label=\"{title} over time\" viewBox=\"0 -2 {WIDTH} {}\"><polyline points=\"",
        HEIGHT + 4.0
    )?;
    for (at, value) in points {
        let x = WIDTH * at.as_secs_f64() / end.as_secs_f64().max(1e-3);
        write!(f, "{x:.0},{:.1} ", HEIGHT * (1.0 - value / most.max(1e-9)))?;
    }
    writeln!(
        f,
        "\"/></svg><p class=\"note\">From 0 to {}, over {}.</p></section>",
        spell(most),
        Roughly(end)
    )
}
