//! A key's event-time timers while they are few and it has nothing else in its schedule. They lie in
//! its entry, which spares a miss of the cache and an allocation.

use highwater_time::Timestamp;

/// Stands for no timer. One that is set for this time goes to the schedule.
pub(super) const NONE: Timestamp = Timestamp::MAX;

/// The first place has the key's latest record. The timers follow in order, and then [`NONE`].
/// A function that cannot handle timers has no places at all.
pub(super) struct Near<'a>(pub &'a mut [Timestamp]);

#[inline(always)]
pub(super) fn timers(places: &[Timestamp]) -> &[Timestamp] {
    let all = places.get(1..).unwrap_or_default();
    &all[..all.iter().filter(|&&time| time < NONE).count()]
}

impl Near<'_> {
    /// Returns whether there was room.
    #[inline(always)]
    pub fn set(&mut self, mut time: Timestamp) -> bool {
        let Some(all) = self.0.get_mut(1..).filter(|all| all.last() == Some(&NONE) && time < NONE)
        else {
            return false;
        };
        if !all.contains(&time) {
            all.iter_mut().for_each(|held| (*held, time) = (time.min(*held), time.max(*held)));
        }
        true
    }

    #[inline(always)]
    pub fn delete(&mut self, time: Timestamp) {
        let all = self.0.get_mut(1..).unwrap_or_default();
        if all.contains(&time) {
            for at in 0..all.len() {
                let next = all.get(at + 1).copied().unwrap_or(NONE);
                all[at] = if all[at] < time { all[at] } else { next };
            }
        }
    }

    #[inline(always)]
    pub fn delete_all(&mut self) {
        self.0.iter_mut().skip(1).for_each(|time| *time = NONE);
    }
}
