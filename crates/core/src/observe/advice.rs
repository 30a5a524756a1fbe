//! Keeps the histogram of how far records are behind, and turns it into advice.

use std::sync::Arc;
use std::time::Duration;

use hdrhistogram::Histogram;
use highwater_inspect::{LagAdvice, OutlierAdvice};
use parking_lot::Mutex;

use super::leaps::{ALLOWANCES, Outlook};
use super::policy::Policy;
use super::status::SharedStatus;

/// Of all the partitions of one instance, in nanoseconds.
#[derive(Clone, Default)]
pub(crate) struct Distances(Arc<Mutex<Tally>>);

/// Runs through the records of all partitions, so that small ones get their share of the samples.
#[derive(Clone, Copy, Default)]
pub(super) struct Sampling {
    /// The records before the present read.
    pub earlier: u64,
    pub until_next: usize,
    /// The records passed over before the next sample.
    pub skipped: u64,
}

struct Tally {
    sampling: Sampling,
    histogram: Histogram<u64>,
    records: u64,
    behind: u64,
    worst: u64,
}

impl Default for Tally {
    fn default() -> Self {
        let histogram = Histogram::new(2).expect("two significant digits are allowed");
        Self { sampling: Sampling::default(), histogram, records: 0, behind: 0, worst: 0 }
    }
}

/// Whether the histogram, with its two significant digits, takes these distances for the same.
#[inline]
pub(super) fn share_a_bucket(a: u64, b: u64) -> bool {
    (a ^ b) <= a.min(b) >> 8
}

impl Distances {
    pub(super) fn sampling(&self) -> Sampling {
        let tally = self.0.lock();
        Sampling { earlier: tally.records, ..tally.sampling }
    }

    pub(super) fn add(
        &self,
        sampling: Sampling,
        records: u64,
        behind: u64,
        worst: u64,
        samples: &[(u64, u64)],
    ) {
        let tally = &mut *self.0.lock();
        tally.sampling = sampling;
        tally.records += records;
        tally.behind += behind;
        tally.worst = tally.worst.max(worst);
        for &(distance, weight) in samples {
            tally.worst = tally.worst.max(distance);
            // It grows to fit, up to 292 years.
            if tally.histogram.record_n(distance, weight).is_err() {
                tally.histogram.saturating_record_n(distance, weight);
            }
        }
    }
}

/// `worst` is the greatest distance in the partitions that are not given.
pub(super) fn gather<'a>(
    source: &str,
    policy: &Policy,
    instances: &[Distances],
    partitions: impl Iterator<Item = &'a SharedStatus>,
    mut worst: u64,
) -> Option<LagAdvice> {
    let mut all = Tally::default();
    for Distances(instance) in instances {
        let instance = instance.lock();
        all.records += instance.records;
        all.behind += instance.behind;
        all.worst = all.worst.max(instance.worst);
        all.histogram.add(&instance.histogram).ok()?;
    }
    if all.records == 0 {
        return None;
    }
    let bounded = |nanos: u64| Duration::from_nanos(nanos.min(all.worst));
    let buckets = all.histogram.iter_recorded();
    let mut advice = LagAdvice::default();
    advice.histogram =
        buckets.map(|it| (bounded(it.value_iterated_to()), it.count_at_value())).collect();
    (advice.source, advice.lag) = (source.to_owned(), policy.lag);
    (advice.records, advice.behind) = (all.records, all.behind);
    advice.keeps_99 = loses_at_most(all.records / 100, &advice.histogram);
    advice.keeps_all = bounded(all.worst);
    advice.keeps_99_9 = loses_at_most(all.records / 1_000, &advice.histogram);
    if all.records < 100 {
        advice.keeps_99 = advice.keeps_all;
    }
    if all.records < 1_000 {
        advice.keeps_99_9 = advice.keeps_all;
    }

    let mut outlook = Outlook::default();
    for partition in partitions {
        let partition = partition.lock();
        worst = worst.max(partition.worst_without_leaps);
        if let Some(found) = &partition.outlook {
            let mut found = found.clone();
            let name =
                |leap: &mut highwater_inspect::Leap| leap.partition = partition.name.to_string();
            found.leaps.iter_mut().for_each(name);
            outlook.add(&found);
        }
    }
    advice.outliers = outliers(&outlook, policy, all.behind, worst);
    advice.leaps = outlook.leaps;
    Some(advice)
}

/// Counts from the far end, where late records are all measured and not sampled.
fn loses_at_most(records: u64, histogram: &[(Duration, u64)]) -> Duration {
    let mut lost = 0;
    let first_kept = histogram.iter().rev().find(|(_, count)| {
        lost += count;
        lost > records
    });
    first_kept.map_or(Duration::ZERO, |&(distance, _)| distance)
}

/// The fewest outliers that do nearly as well as any number, if they save most of what leaps lost.
fn outliers(outlook: &Outlook, policy: &Policy, behind: u64, worst: u64) -> Option<OutlierAdvice> {
    let least = *outlook.behind_with.iter().min()?;
    let best = outlook.behind_with.iter().position(|&n| n <= least + outlook.behind / 200)?;
    let saved = outlook.behind.saturating_sub(outlook.behind_with[best]);
    (saved > outlook.behind / 2).then(|| {
        let mut advice = OutlierAdvice::default();
        advice.count = policy.outliers.saturating_add(ALLOWANCES[best]);
        advice.behind = behind.saturating_sub(saved);
        advice.keeps_all = Duration::from_nanos(worst.max(outlook.worst_with[best]));
        advice
    })
}
