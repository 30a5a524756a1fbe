//! What a pattern consists of.

use std::fmt::Write;
use std::time::Duration;

use highwater_state::plumbing::in_words;

use super::Match;

/// A partial match has a bit for each step.
const MOST_STEPS: usize = 63;

/// Which other matches of its key a match does away with, by where they start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AfterMatch {
    /// None, so a record may be in many matches.
    #[default]
    KeepAll,
    /// Those that start with the same record.
    SkipToNext,
    /// Those that start at or before its last record, so that no two overlap.
    SkipPastLast,
    /// Those that start before its first record of this step.
    SkipToFirst(&'static str),
    /// Those that start before its last record of this step.
    SkipToLast(&'static str),
}

type Test<T> = Box<dyn Fn(&T, &Match<T>) -> bool + Send + Sync>;

/// Tests that a record must all pass.
pub(super) struct Condition<T>(pub Vec<Test<T>>);

impl<T> Condition<T> {
    pub fn new(test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Self(vec![Box::new(move |record, _| test(record))])
    }

    pub fn holds(&self, record: &T, so_far: &Match<T>) -> bool {
        self.0.iter().all(|test| test(record, so_far))
    }
}

/// A record that must not come.
pub(super) struct Absence<T> {
    pub condition: Condition<T>,
    /// Whether that goes only for the very next record.
    pub is_next: bool,
}

pub(super) struct Step<T> {
    pub name: &'static str,
    pub condition: Condition<T>,
    /// Whether its first record must be the very next, and whether its others must.
    pub is_next: bool,
    pub is_consecutive: bool,
    pub least: usize,
    pub most: usize,
    /// Between it and what follows.
    pub absences: Vec<Absence<T>>,
}

pub(super) struct Steps<T> {
    pub all: Vec<Step<T>>,
    pub within: Option<Duration>,
    pub after_match: AfterMatch,
    pub most_partial: usize,
}

impl<T> Steps<T> {
    pub fn problem(&self) -> Option<String> {
        let count = |name| self.all.iter().filter(|step| step.name == name).count();
        let find = |is_wrong: &dyn Fn(&Step<T>) -> bool| self.all.iter().find(|it| is_wrong(it));
        let next_is_optional =
            |pair: &&[Step<T>]| !pair[0].absences.is_empty() && pair[1].least == 0;
        Some(if self.within.is_none_or(|limit| limit.is_zero()) {
            "it has no time limit, so partial matches would be kept for ever; call `within`, with \
             `Duration::MAX` if you want that"
                .into()
        } else if self.all.len() > MOST_STEPS {
            format!("it has {} steps; use at most {MOST_STEPS}", self.all.len())
        } else if let Some(step) = find(&|step| count(step.name) > 1) {
            format!("two steps are named {:?}; give each its own name", step.name)
        } else if let Some(step) = find(&|step| step.most < step.least.max(1)) {
            format!(
                "the step {:?} can take no record; give `times` a range with 1 or more",
                step.name
            )
        } else if let Some(step) = find(&|step| step.least == 0 && !step.absences.is_empty())
            .or(self.all.windows(2).find(next_is_optional).map(|pair| &pair[1]))
        {
            format!(
                "the step {:?} is optional, and next to an absence, which then has no clear place; \
                 write one pattern with that step and one without",
                step.name
            )
        } else if let AfterMatch::SkipToFirst(name) | AfterMatch::SkipToLast(name) =
            self.after_match
            && count(name) == 0
        {
            format!("it skips to {name:?}, but no step has that name")
        } else {
            return None;
        })
    }

    /// All but the conditions and what is skipped.
    pub fn descriptor(&self) -> String {
        let mut words = format!("a pattern within {}:", in_words(self.within.unwrap_or_default()));
        for Step { name, is_next, is_consecutive, least, most, absences, .. } in &self.all {
            let link = |is_next| if is_next { "next" } else { "later" };
            let most = if *most == usize::MAX { String::new() } else { most.to_string() };
            _ = write!(
                words,
                " {} {name:?} {least}..{most} {}",
                link(*is_next),
                link(*is_consecutive)
            );
            absences.iter().for_each(|it| _ = write!(words, " not {}", link(it.is_next)));
        }
        words
    }
}
