//! Runs the patterns that were recorded from Flink's CEP library.

use std::time::Duration;

use highwater::testing::{TestJob, TestOutput};
use highwater::{AfterMatch, Match, Pipeline, Timestamp, WatermarkStrategy, sources};
use serde::Deserialize;

const NAMES: [&str; 3] = ["A", "B", "C"];

#[derive(Deserialize)]
struct Scenario {
    steps: Vec<Step>,
    within: u64,
    skip: (String, String),
    records: Vec<(i64, char)>,
    matches: Vec<String>,
    timeouts: Vec<String>,
    departure: Option<Departure>,
}

/// What highwater gives instead.
#[derive(Deserialize)]
struct Departure {
    kind: String,
    matches: Vec<String>,
    timeouts: Vec<String>,
}

#[derive(Clone, Deserialize)]
struct Step {
    letters: String,
    is_next: bool,
    times: (usize, usize),
    is_consecutive: bool,
    unlike: Option<String>,
    not_next: Option<char>,
    not_followed_by: Option<char>,
}

/// Its number, time and letter.
type Record = (usize, (i64, char));

fn words(found: Match<Record>) -> String {
    Vec::from_iter(found.records.iter().map(|(step, it)| format!("{step}{}", it.0))).join(" ")
}

/// The matches and the timeouts, sorted.
fn run(scenario: &Scenario) -> [Vec<String>; 2] {
    let pipeline = Pipeline::new().workers(2);
    let records = pipeline.source(sources::iter(scenario.records.clone().into_iter().enumerate()));
    let records = records.try_timestamps(|it| Ok(Timestamp::from_millis(it.1.0)?));
    let keyed = records.watermarks(WatermarkStrategy::monotonous()).key_by(|_| ());
    let mut pattern = keyed.pattern(NAMES[0], |_| true);
    for (step, name) in scenario.steps.iter().cloned().zip(NAMES) {
        pattern = match step.is_next {
            _ if name == NAMES[0] => pattern,
            true => pattern.next(name, |_| true),
            false => pattern.followed_by(name, |_| true),
        };
        pattern =
            pattern.times(step.times.0..=step.times.1).and(move |&(_, (_, letter)), so_far| {
                let last = step.unlike.as_ref().and_then(|name| so_far.last(name));
                step.letters.contains(letter) && last.is_none_or(|last| last.1.1 != letter)
            });
        pattern = if step.is_consecutive { pattern.consecutive() } else { pattern };
        pattern = match (step.not_next, step.not_followed_by) {
            (Some(letter), _) => pattern.not_next(move |it| it.1.1 == letter),
            (_, Some(letter)) => pattern.not_followed_by(move |it| it.1.1 == letter),
            _ => pattern,
        };
    }
    let target = NAMES.into_iter().find(|&name| name == scenario.skip.1).unwrap();
    let skip = match scenario.skip.0.as_str() {
        "next" => AfterMatch::SkipToNext,
        "past_last" => AfterMatch::SkipPastLast,
        "first" => AfterMatch::SkipToFirst(target),
        "last" => AfterMatch::SkipToLast(target),
        _ => AfterMatch::KeepAll,
    };
    let pattern = pattern.within(Duration::from_millis(scenario.within)).after_match(skip);
    let outputs = <[_; 2]>::from(pattern.matches_and_timeouts()).map(|found| {
        let output = TestOutput::new();
        found.map(words).sink(output.clone());
        output
    });
    TestJob::new(pipeline).unwrap().poll().unwrap();
    outputs.map(|output| {
        let mut all = output.take();
        all.sort();
        all
    })
}

/// Whether a pattern has what that kind of departure needs.
fn allows(kind: &str, Scenario { steps, skip, .. }: &Scenario) -> bool {
    let absent = |step: &Step| step.not_next.or(step.not_followed_by);
    let is_wanted = |pair: &[Step]| absent(&pair[0]).is_some_and(|it| pair[1].letters.contains(it));
    match kind {
        "absence after repeats" => steps.iter().any(|it| absent(it).is_some() && it.times.1 > 1),
        "absent and wanted" => steps.windows(2).any(is_wanted),
        "skipping" => skip.0 != "none" && steps.iter().any(|it| it.times.0 < it.times.1),
        _ => false,
    }
}

#[test]
fn patterns_agree_with_the_recordings_but_for_the_named_departures() {
    let mut counts = [0, 0];
    for line in include_str!("../../scenarios/patterns.jsonl").lines() {
        let mut scenario: Scenario = serde_json::from_str(line).unwrap();
        let mut expected = [scenario.matches.clone(), scenario.timeouts.clone()];
        expected.iter_mut().for_each(|all| all.sort());
        expected[1].dedup();
        counts[usize::from(scenario.departure.is_some())] += 1;
        if let Some(Departure { kind, matches, timeouts }) = scenario.departure.take() {
            assert!(allows(&kind, &scenario), "{line}");
            expected = [matches, timeouts];
        }
        assert_eq!(run(&scenario), expected, "{line}");
    }
    assert_eq!(counts, [563, 37]);
}
