//! Sorts items by time, moving each of them once.

use highwater_time::Timestamp;

/// Sorts by time and then by rank. Items that are equal in both keep their order.
pub fn sort_by_time<T>(items: &mut [(Timestamp, T)], rank: impl Fn(&T) -> u8) {
    let keys: Vec<_> = items.iter().map(|(ts, item)| (*ts, rank(item))).collect();
    permute(items, places_of(&keys));
}

/// Moves each item to its place.
pub(crate) fn permute<T>(items: &mut [T], mut places: Vec<u32>) {
    for at in 0..places.len() {
        while let to = places[at] as usize
            && to != at
        {
            items.swap(at, to);
            places.swap(at, to);
        }
    }
}

/// Where each key belongs, or nothing if they are in order.
fn places_of(keys: &[(Timestamp, u8)]) -> Vec<u32> {
    if keys.is_sorted() {
        return Vec::new();
    }
    count_places(keys).unwrap_or_else(|| sorted_places(keys))
}

/// Where each key belongs. Equal ones keep their order.
pub(crate) fn sorted_places<K: Copy + Ord>(keys: &[K]) -> Vec<u32> {
    let mut order: Vec<(K, u32)> = keys.iter().copied().zip(0..).collect();
    order.sort();
    let mut places = vec![0; keys.len()];
    order.into_iter().zip(0..).for_each(|((_, at), place)| places[at as usize] = place);
    places
}

/// A counting sort. It suits a busy stream, where many records share each tick of a coarse clock.
fn count_places(keys: &[(Timestamp, u8)]) -> Option<Vec<u32>> {
    let widen = |(first, last, ranks): (Timestamp, Timestamp, usize), &(ts, rank): &(_, u8)| {
        (first.min(ts), last.max(ts), ranks.max(usize::from(rank) + 1))
    };
    let (first, last, ranks) = keys.iter().fold((Timestamp::MAX, Timestamp::MIN, 1), widen);
    let offset = |ts: Timestamp| ts.as_nanos().abs_diff(first.as_nanos());
    let bits = (keys.len() / ranks / 2).checked_ilog2()?.clamp(1, 10);
    let shift = (offset(last).checked_ilog2().unwrap_or(0) + 1).saturating_sub(bits);
    let bucket = |&(ts, rank): &(_, u8)| (offset(ts) >> shift) as usize * ranks + usize::from(rank);

    let (mut times, mut next) = (vec![first; 1 << bits], vec![0_u32; ranks << bits]);
    for key in keys {
        times[(offset(key.0) >> shift) as usize] = key.0;
        next[bucket(key)] += 1;
    }
    next.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
    let (mut places, mut is_exact) = (vec![0; keys.len()], true);
    for (key, place) in keys.iter().zip(&mut places) {
        is_exact &= times[(offset(key.0) >> shift) as usize] == key.0;
        let next = &mut next[bucket(key)];
        (*place, *next) = (*next, *next + 1);
    }
    is_exact.then_some(places)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_stable_sort() {
        let mut counted = 0;
        for seed in 0..400 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (tick, ticks, ranks) = (1 << random.u32(..60), random.i64(1..9), random.u8(1..4));
            let item = |number| {
                let nanos =
                    (random.i64(-ticks..ticks) * tick).saturating_add(random.i64(0..600) / 599);
                (Timestamp::from_nanos(nanos), (random.u8(..ranks), number))
            };
            let mut items: Vec<_> = (0..seed).map(item).collect();
            let keys: Vec<_> = items.iter().map(|&(ts, (rank, _))| (ts, rank)).collect();
            counted += usize::from(count_places(&keys).is_some());
            let mut expected = items.clone();
            expected.sort();
            sort_by_time(&mut items, |&(rank, _)| rank);
            assert_eq!(items, expected, "seed {seed}");
        }
        assert!((100..350).contains(&counted), "both ways are tried: {counted}");
    }
}
