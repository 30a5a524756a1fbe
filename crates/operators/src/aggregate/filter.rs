//! An aggregate of only some records.

use highwater_time::{BoxError, Timestamp};

use super::Aggregate;

pub(super) struct Filter<F, A> {
    pub keep: F,
    pub inner: A,
}

impl<T, A: Aggregate<T>, F: Fn(&T) -> bool + Send + Sync + 'static> Aggregate<T> for Filter<F, A> {
    /// With the number of records that have passed.
    type Acc = (u64, A::Acc);
    type Out = Option<A::Out>;

    const GROWS: bool = A::GROWS;
    const REMOVES: bool = A::REMOVES;

    fn problem(&self) -> Option<String> {
        self.inner.problem()
    }

    fn describe(&self) -> String {
        format!("filtered {}", self.inner.describe())
    }

    fn create(&self) -> Self::Acc {
        (0, self.inner.create())
    }

    #[inline]
    fn add(&self, (count, acc): &mut Self::Acc, record: &T, ts: Timestamp) {
        if (self.keep)(record) {
            *count += 1;
            self.inner.add(acc, record, ts);
        }
    }

    fn merge(&self, (count, acc): &mut Self::Acc, other: &Self::Acc) {
        *count += other.0;
        self.inner.merge(acc, &other.1);
    }

    fn remove<'a>(
        &self,
        (count, total): &mut Self::Acc,
        oldest: &Self::Acc,
        rest: impl Iterator<Item = &'a Self::Acc> + Clone,
    ) {
        if oldest.0 > 0 {
            *count -= oldest.0;
            self.inner.remove(total, &oldest.1, rest.map(|it| &it.1));
        }
    }

    fn finish(&self, (count, acc): &Self::Acc) -> Result<Self::Out, BoxError> {
        (*count > 0).then(|| self.inner.finish(acc)).transpose()
    }
}
