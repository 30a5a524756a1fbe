//! Count, sum and mean.

use highwater_core::Data;
use highwater_time::{BoxError, Timestamp};

use super::Aggregate;
use super::exact_sum::ExactSum;

/// A primitive integer or float. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a primitive integer or float",
    note = "to add up any other type, use `fold` or `reduce`"
)]
pub trait Number: sealed::Arithmetic {}

mod sealed {
    use super::*;

    pub trait Arithmetic: Data + Copy + Default + std::fmt::Display {
        /// An exact sum, whatever the order of its terms.
        type Total: Data + Default;
        /// Part of the descriptor, as a total means nothing in another type.
        const TOTAL_NAME: &str;

        fn add_to(self, total: &mut Self::Total);
        fn merge(total: &mut Self::Total, other: &Self::Total);
        /// Returns whether it could.
        fn subtract(total: &mut Self::Total, other: &Self::Total) -> bool;
        /// The sum, unless it overflows.
        fn sum(total: &Self::Total) -> Option<Self>;
        fn approximate(total: &Self::Total) -> f64;
        fn to_f64(self) -> f64;
    }
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Number for $type {}

        impl sealed::Arithmetic for $type {
            /// A wrapped sum and its net number of wraps. Counting them rather than failing at the
            /// first makes an overflow independent of the order of the records.
            type Total = (Self, i64);
            const TOTAL_NAME: &str = stringify!($type);

            #[inline]
            fn add_to(self, (sum, wraps): &mut Self::Total) {
                let has_wrapped;
                (*sum, has_wrapped) = sum.overflowing_add(self);
                if has_wrapped {
                    std::hint::cold_path();
                    *wraps += if self > 0 { 1 } else { -1 };
                }
            }

            #[inline]
            fn merge(total: &mut Self::Total, &(sum, wraps): &Self::Total) {
                sum.add_to(total);
                total.1 += wraps;
            }

            fn subtract((sum, wraps): &mut Self::Total, &(part, part_wraps): &Self::Total) -> bool {
                let has_wrapped;
                (*sum, has_wrapped) = sum.overflowing_sub(part);
                *wraps -= part_wraps + i64::from(has_wrapped) * if part > 0 { 1 } else { -1 };
                true
            }

            #[inline]
            fn sum(&(sum, wraps): &Self::Total) -> Option<Self> {
                (wraps == 0).then_some(sum)
            }

            fn approximate(&(sum, wraps): &Self::Total) -> f64 {
                sum as f64 + wraps as f64 * ((1u128 << (<$type>::BITS - 1)) as f64 * 2.0)
            }

            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

macro_rules! floats {
    ($($type:ty)*) => {$(
        impl Number for $type {}

        impl sealed::Arithmetic for $type {
            type Total = ExactSum;
            const TOTAL_NAME: &str = "floats";

            #[inline]
            fn add_to(self, total: &mut ExactSum) {
                total.add(self.into());
            }

            fn merge(total: &mut ExactSum, other: &ExactSum) {
                total.merge(other);
            }

            fn subtract(total: &mut ExactSum, other: &ExactSum) -> bool {
                total.subtract(other)
            }

            fn sum(total: &ExactSum) -> Option<Self> {
                Some(total.round() as Self)
            }

            fn approximate(total: &ExactSum) -> f64 {
                total.round()
            }

            fn to_f64(self) -> f64 {
                self.into()
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
floats!(f32 f64);

pub(super) struct Count;

impl<T> Aggregate<T> for Count {
    type Acc = u64;
    type Out = u64;

    fn describe(&self) -> String {
        "count".into()
    }

    fn create(&self) -> u64 {
        0
    }

    #[inline]
    fn add(&self, count: &mut u64, _: &T, _: Timestamp) {
        *count += 1;
    }

    fn merge(&self, count: &mut u64, other: &u64) {
        *count += other;
    }

    fn remove<'a>(&self, count: &mut u64, oldest: &u64, _: impl Iterator<Item = &'a u64>) {
        *count -= oldest;
    }

    fn finish(&self, count: &u64) -> Result<u64, BoxError> {
        Ok(*count)
    }
}

fn remove<'a, N: Number>(
    total: &mut N::Total,
    oldest: &N::Total,
    rest: impl Iterator<Item = &'a N::Total>,
) {
    if !N::subtract(total, oldest) {
        *total = Default::default();
        rest.for_each(|other| N::merge(total, other));
    }
}

pub(super) struct Sum<F>(pub F);

impl<T, N: Number, F: Fn(&T) -> N + Send + Sync + 'static> Aggregate<T> for Sum<F> {
    type Acc = N::Total;
    type Out = N;

    fn describe(&self) -> String {
        format!("sum of {}", N::TOTAL_NAME)
    }

    fn create(&self) -> N::Total {
        Default::default()
    }

    #[inline]
    fn add(&self, total: &mut N::Total, item: &T, _: Timestamp) {
        (self.0)(item).add_to(total);
    }

    fn merge(&self, total: &mut N::Total, other: &N::Total) {
        N::merge(total, other);
    }

    fn remove<'a>(
        &self,
        total: &mut N::Total,
        oldest: &N::Total,
        rest: impl Iterator<Item = &'a N::Total>,
    ) {
        remove::<N>(total, oldest, rest);
    }

    fn finish(&self, total: &N::Total) -> Result<N, BoxError> {
        if let Some(sum) = N::sum(total) {
            return Ok(sum);
        }
        let (sum, name) = (N::approximate(total), std::any::type_name::<N>());
        Err(format!("a sum of about {sum:.3e} overflows {name}; sum a wider type").into())
    }
}

pub(super) struct Mean<F>(pub F);

impl<T, N: Number, F: Fn(&T) -> N + Send + Sync + 'static> Aggregate<T> for Mean<F> {
    type Acc = (N::Total, u64);
    type Out = f64;

    fn describe(&self) -> String {
        format!("mean of {}", N::TOTAL_NAME)
    }

    fn create(&self) -> Self::Acc {
        Default::default()
    }

    #[inline]
    fn add(&self, (total, count): &mut Self::Acc, item: &T, _: Timestamp) {
        (self.0)(item).add_to(total);
        *count += 1;
    }

    fn merge(&self, (total, count): &mut Self::Acc, other: &Self::Acc) {
        N::merge(total, &other.0);
        *count += other.1;
    }

    fn remove<'a>(
        &self,
        (total, count): &mut Self::Acc,
        oldest: &Self::Acc,
        rest: impl Iterator<Item = &'a Self::Acc>,
    ) {
        remove::<N>(total, &oldest.0, rest.map(|it| &it.0));
        *count -= oldest.1;
    }

    fn finish(&self, (total, count): &Self::Acc) -> Result<f64, BoxError> {
        Ok(N::approximate(total) / *count as f64)
    }
}
