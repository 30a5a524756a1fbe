//! Adds floats without rounding, so that their sum does not depend on their order.
//!
//! Every finite float is a whole multiple of 2⁻¹⁰⁷⁴, and the sum is kept as such a multiple. Values of
//! similar size fit in 128 bits. Only a wider spread needs the full range.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

/// Two's complement, the lowest word first: the range of floats, and room for 2⁶⁴ of them and more.
type Wide = [u64; 36];

#[derive(Clone, Default)]
pub struct ExactSum {
    /// In units of 2^(`shift` - 1074).
    narrow: i128,
    shift: u32,
    /// The sum of the infinities and NaNs, which plain addition gets right in any order.
    not_finite: f32,
    /// What did not fit in `narrow`.
    wide: Option<Box<Wide>>,
}

impl ExactSum {
    #[inline]
    pub fn add(&mut self, value: f64) {
        if !value.is_finite() {
            return self.not_finite += value as f32;
        }
        let (exponent, fraction) =
            ((value.to_bits() >> 52) as u32 & 0x7ff, value.to_bits() << 12 >> 12);
        let digits = (fraction | u64::from(exponent > 0) << 52).cast_signed();
        let (digits, shift) =
            (i128::from(if value < 0.0 { -digits } else { digits }), exponent.max(1) - 1);
        let above = shift.wrapping_sub(self.shift);
        match (above < 64).then(|| self.narrow.checked_add(digits << above)).flatten() {
            Some(sum) => self.narrow = sum,
            None => self.add_shifted(digits, shift),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.add_shifted(other.narrow, other.shift);
        self.not_finite += other.not_finite;
        if let Some(other) = &other.wide {
            add_words(self.wide(), other.iter().copied());
        }
    }

    /// Takes out what was merged in, and returns whether it could.
    pub fn subtract(&mut self, other: &Self) -> bool {
        let is_plain = other.not_finite == 0.0 && other.wide.is_none();
        let negated = other.narrow.checked_neg().filter(|_| is_plain);
        negated.map(|digits| self.add_shifted(digits, other.shift)).is_some()
    }

    /// The nearest float.
    pub fn round(&self) -> f64 {
        match self.not_finite {
            0.0 => self.round_finite(),
            // The bits of a NaN depend on the order.
            other if other.is_nan() => f64::NAN,
            infinity => infinity.into(),
        }
    }

    fn wide(&mut self) -> &mut Wide {
        self.wide.get_or_insert_with(|| Box::new([0; _]))
    }

    #[inline(never)]
    fn add_shifted(&mut self, digits: i128, shift: u32) {
        if digits == 0 {
            return;
        }
        let lowest = if self.narrow == 0 { shift } else { shift.min(self.shift) };
        let align = |digits: i128, shift: u32| match digits {
            0 => Some(0),
            _ => digits.checked_shl(shift - lowest).filter(|it| it >> (shift - lowest) == digits),
        };
        let aligned = align(self.narrow, self.shift).zip(align(digits, shift));
        if let Some(sum) = aligned.and_then(|(held, new)| held.checked_add(new)) {
            return (self.narrow, self.shift) = (sum, lowest);
        }
        let held = (self.narrow, self.shift);
        add_to_wide(self.wide(), held);
        (self.narrow, self.shift) = (digits, shift);
    }

    fn round_finite(&self) -> f64 {
        let Some(mut words) = self.wide.as_deref().copied() else {
            return scale(self.narrow as f64, self.shift);
        };
        add_to_wide(&mut words, (self.narrow, self.shift));
        let is_negative = words[words.len() - 1].cast_signed() < 0;
        if is_negative {
            words = words.map(|word| !word);
            add_to_wide(&mut words, (1, 0));
        }
        let top = words.iter().rposition(|&word| word != 0).unwrap_or(0).max(1);
        // Two words are more than a float holds, so of the rest it matters only whether it is zero.
        let has_rest = words[..top - 1].iter().any(|&word| word != 0);
        let digits =
            u128::from(words[top]) << 64 | u128::from(words[top - 1] | u64::from(has_rest));
        let size = scale(digits as f64, 64 * (top as u32 - 1));
        if is_negative { -size } else { size }
    }
}

/// In two steps, as the whole power of two may be beyond the range of floats.
fn scale(digits: f64, shift: u32) -> f64 {
    let power = |exponent: i64| f64::from_bits((exponent + 1023).cast_unsigned() << 52);
    let exponent = i64::from(shift) - 1074;
    digits * power(exponent / 2) * power(exponent - exponent / 2)
}

fn add_to_wide(words: &mut Wide, (digits, shift): (i128, u32)) {
    let (low, high) = (digits << (shift % 64), digits >> 1 >> (127 - shift % 64));
    let own = [low as u64, (low >> 64) as u64, high as u64];
    let sign = std::iter::repeat((digits >> 127) as u64);
    add_words(&mut words[shift as usize / 64..], own.into_iter().chain(sign));
}

fn add_words(words: &mut [u64], others: impl Iterator<Item = u64>) {
    let mut carry = false;
    for (word, other) in words.iter_mut().zip(others) {
        (*word, carry) = word.carrying_add(other, carry);
    }
}

/// A list of floats with the same sum. The first release's sum and zero are such a list too.
impl Serialize for ExactSum {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (mut rest, mut parts) = (self.clone(), SmallVec::<[f64; 4]>::new());
        parts.extend((self.not_finite != 0.0).then(|| self.round()));
        loop {
            let part = rest.round_finite().clamp(f64::MIN, f64::MAX);
            if part == 0.0 {
                return to.collect_seq(parts);
            }
            parts.push(part);
            rest.add(-part);
        }
    }
}

impl<'de> Deserialize<'de> for ExactSum {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut sum = Self::default();
        SmallVec::<[f64; 4]>::deserialize(from)?.into_iter().for_each(|part| sum.add(part));
        Ok(sum)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(values: &[f64]) -> ExactSum {
        let mut sum = ExactSum::default();
        values.iter().for_each(|&value| sum.add(value));
        sum
    }

    #[test]
    fn rounds_once() {
        let (half, least) = (f64::EPSILON / 2.0, f64::from_bits(1));
        for (values, expected) in [
            (&[0.1; 10][..], 1.0),
            (&[1e100, 1.0, -1e100], 1.0),
            (&[1.0, half], 1.0),
            (&[1.0, half, least], 1.0 + f64::EPSILON),
            (&[-1.0, -half, -least], -1.0 - f64::EPSILON),
            (&[f64::MAX, f64::MAX, -f64::MAX], f64::MAX),
            (&[f64::MAX, f64::MAX], f64::INFINITY),
            (&[least, 1.0, least, -1.0], 2.0 * least),
            (&[1.0, f64::NEG_INFINITY], f64::NEG_INFINITY),
            (&[], 0.0),
        ] {
            assert_eq!(sum(values).round(), expected, "{values:?}");
        }
        assert!(sum(&[f64::INFINITY, f64::NEG_INFINITY]).round().is_nan());
    }

    #[test]
    fn two_values_round_as_plain_addition_does_whatever_cancels_around_them() {
        for seed in 0..2_000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (lowest, spread) = (random.u64(..2_000), 1 << random.u32(..12));
            let mut float = || {
                let exponent = (lowest + random.u64(..spread)) % 2_047;
                f64::from_bits(random.u64(..) & !(0x7ff << 52) | exponent << 52)
            };
            let (a, b) = (float(), float());
            let mut values: Vec<_> = (0..10).map(|_| float()).flat_map(|it| [it, -it]).collect();
            values.extend([a, b]);
            random.shuffle(&mut values);
            let (front, back) = values.split_at(random.usize(..values.len()));
            let mut total = sum(front);
            total.merge(&sum(back));
            assert_eq!(total.round(), a + b, "seed {seed}");
        }
    }
}
