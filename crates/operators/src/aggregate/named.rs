//! Aggregates with names, which a restart matches by name rather than by place.

use std::cell::Cell;

use highwater_time::{BoxError, Timestamp};

use super::Aggregate;

pub(super) struct Named<A> {
    pub name: String,
    pub inner: A,
}

impl<T, A: Aggregate<T>> Aggregate<T> for Named<A> {
    type Acc = A::Acc;
    type Out = A::Out;

    const GROWS: bool = A::GROWS;
    const REMOVES: bool = A::REMOVES;

    fn problem(&self) -> Option<String> {
        let (name, is_allowed) = (&self.name, |c: char| c.is_alphanumeric() || "_-. ".contains(c));
        if name.is_empty() || !name.chars().all(is_allowed) {
            return Some(format!(
                "an aggregate is named {name:?}; use letters, digits, spaces, '_', '-' and '.'"
            ));
        }
        self.inner.problem()
    }

    fn describe(&self) -> String {
        format!("{}: {}", self.name, self.inner.describe())
    }

    #[inline]
    fn create(&self) -> A::Acc {
        self.inner.create()
    }

    #[inline]
    fn add(&self, acc: &mut A::Acc, record: &T, ts: Timestamp) {
        self.inner.add(acc, record, ts);
    }

    #[inline]
    fn merge(&self, acc: &mut A::Acc, other: &A::Acc) {
        self.inner.merge(acc, other);
    }

    fn remove<'a>(
        &self,
        total: &mut A::Acc,
        oldest: &A::Acc,
        rest: impl Iterator<Item = &'a A::Acc> + Clone,
    ) {
        self.inner.remove(total, oldest, rest);
    }

    #[inline]
    fn finish(&self, acc: &A::Acc) -> Result<A::Out, BoxError> {
        self.inner.finish(acc)
    }
}

/// The name, if any, and the kind of each aggregate in the descriptor of a tuple or of a lone one.
fn parts(descriptor: &str) -> Vec<(Option<&str>, &str)> {
    let inner =
        descriptor.strip_prefix('(').and_then(|it| it.strip_suffix(')')).unwrap_or(descriptor);
    let mut depth = 0;
    let is_between = |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    };
    let parts = inner.split(is_between).map(str::trim).map(|part| match part.split_once(": ") {
        Some((name, kind)) if !name.starts_with('(') => (Some(name), kind),
        _ => (None, part),
    });
    parts.collect()
}

pub(super) fn repeated_name(descriptor: &str) -> Option<String> {
    let names: Vec<_> = parts(descriptor).into_iter().filter_map(|(name, _)| name).collect();
    let (_, name) = names.iter().enumerate().find(|(at, name)| names[..*at].contains(name))?;
    Some(format!("two aggregates are named {name:?}; give each its own name"))
}

/// For each aggregate of a window that was `saved`, its place in the window as it is `now`. Those
/// that had names go by name, and the others keep their order.
pub(crate) fn places(saved: &str, now: &str) -> Option<Vec<usize>> {
    let ((saved_windows, saved), (windows, now)) =
        (saved.split_once(", for ")?, now.split_once(", for ")?);
    let (saved, now) = (parts(saved), parts(now));
    let was_named = |name| saved.iter().any(|&(known, _)| known.is_some() && known == name);
    let mut others = (0..now.len()).filter(|&at| !was_named(now[at].0));
    let place = |&(name, kind): &(Option<&str>, &str)| {
        let by_name = || now.iter().position(|part| part.0 == name);
        if name.is_some() { by_name() } else { others.next() }.filter(|&at| now[at].1 == kind)
    };
    (saved_windows == windows && saved.len() == now.len())
        .then(|| saved.iter().map(place).collect())?
}

thread_local! {
    /// Serde gives a value no other way to learn how it was stored.
    pub(super) static PLACES: Cell<Option<Vec<usize>>> = const { Cell::new(None) };
}

/// Runs `restore`, during which the accumulators of a tuple are read into their [`places`].
pub(crate) fn in_places<R>(saved: &str, now: &str, restore: impl FnOnce() -> R) -> R {
    struct Reset(Option<Vec<usize>>);
    impl Drop for Reset {
        fn drop(&mut self) {
            PLACES.set(self.0.take());
        }
    }
    let _reset = Reset(PLACES.replace(places(saved, now).filter(|places| !places.is_sorted())));
    restore()
}
