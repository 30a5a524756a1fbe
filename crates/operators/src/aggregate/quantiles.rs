//! Approximate quantiles, from a DDSketch.

use highwater_time::{BoxError, Timestamp};
use serde::{Deserialize, Serialize};
use sketches_ddsketch::{Config, DDSketch};

use super::{Aggregate, Number};

const RELATIVE_ERROR: f64 = 0.01;
/// Magnitudes up to this count as zero.
const LEAST_MAGNITUDE: f64 = 1e-9;
/// Enough for every finite value. A sketch that runs out of bins joins its lowest, and one outlier
/// would then spoil every quantile. Bins are allocated only for the range in use.
const MAX_BINS: u32 = 1 << 16;

pub(super) struct Quantiles<F, const N: usize> {
    pub fractions: [f64; N],
    pub value: F,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Distribution {
    /// Absent while empty. The sketch panics on infinities and takes NaN for zero.
    finite: Option<DDSketch>,
    negative_infinities: u64,
    positive_infinities: u64,
    /// Whether a merge was refused, which `merge` has no way to say.
    is_incomplete: bool,
}

impl Distribution {
    fn quantile(&self, fraction: f64) -> f64 {
        let finite = self.finite.as_ref().map_or(0, |sketch| sketch.count() as u64);
        let count = self.negative_infinities + finite + self.positive_infinities;
        let Some(last) = count.checked_sub(1) else { return f64::NAN };
        let rank = ((fraction * last as f64) as u64).min(last);
        match (rank.checked_sub(self.negative_infinities), &self.finite) {
            (None, _) => f64::NEG_INFINITY,
            (Some(rank), Some(sketch)) if rank < finite => {
                value_at(sketch, rank).unwrap_or(f64::NAN)
            }
            _ => f64::INFINITY,
        }
    }
}

fn value_at(sketch: &DDSketch, rank: u64) -> Option<f64> {
    let (least, greatest, last) = (sketch.min()?, sketch.max()?, sketch.count() as u64 - 1);
    Some(match rank {
        0 => least,
        _ if rank == last => greatest,
        // The sketch rounds down to a rank; the half keeps it off the one before.
        _ => sketch.quantile((rank as f64 + 0.5) / last as f64).ok()??.max(least).min(greatest),
    })
}

impl<T, V: Number, F, const N: usize> Aggregate<T> for Quantiles<F, N>
where
    F: Fn(&T) -> V + Send + Sync + 'static,
{
    type Acc = Distribution;
    type Out = [f64; N];

    fn describe(&self) -> String {
        "quantiles".into()
    }

    fn create(&self) -> Distribution {
        Distribution::default()
    }

    #[inline]
    fn add(&self, acc: &mut Distribution, item: &T, _: Timestamp) {
        let empty = || DDSketch::new(Config::new(RELATIVE_ERROR, MAX_BINS, LEAST_MAGNITUDE));
        match (self.value)(item).to_f64() {
            f64::NEG_INFINITY => acc.negative_infinities += 1,
            f64::INFINITY => acc.positive_infinities += 1,
            value if value.is_nan() => {}
            // Adding zero turns -0 into 0, or whichever came first would be the minimum.
            value => acc.finite.get_or_insert_with(empty).add(value + 0.0),
        }
    }

    fn merge(&self, acc: &mut Distribution, other: &Distribution) {
        acc.negative_infinities += other.negative_infinities;
        acc.positive_infinities += other.positive_infinities;
        acc.is_incomplete |= other.is_incomplete;
        match (&mut acc.finite, &other.finite) {
            (_, None) => {}
            (Some(sketch), Some(other)) => acc.is_incomplete |= sketch.merge(other).is_err(),
            (empty, other) => empty.clone_from(other),
        }
    }

    fn problem(&self) -> Option<String> {
        let wrong = self.fractions.iter().find(|&at| !(0.0..=1.0).contains(at))?;
        let advice = "give a fraction from 0 to 1, such as 0.99 for the 99th percentile";
        Some(format!("there is no quantile {wrong}; {advice}"))
    }

    fn finish(&self, acc: &Distribution) -> Result<[f64; N], BoxError> {
        if acc.is_incomplete {
            return Err("quantile sketches with different settings cannot be merged".into());
        }
        Ok(self.fractions.map(|fraction| acc.quantile(fraction)))
    }
}
