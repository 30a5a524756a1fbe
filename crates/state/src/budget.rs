//! Shares a job's memory among the holders of its state.
//!
//! All have the same allowance. It is as high as the budget permits, so what some leave unused goes
//! to the others.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

pub(crate) struct Budget {
    pub limit: usize,
    uses: Mutex<Vec<usize>>,
    allowance: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, uses: Mutex::default(), allowance: limit.into() }
    }

    fn set(&self, holder: usize, bytes: usize) {
        let mut uses = self.uses.lock();
        uses[holder] = bytes;
        let mut sorted = uses.clone();
        sorted.sort_unstable();
        let (mut left, mut allowance) = (self.limit, self.limit);
        for (done, &used) in sorted.iter().enumerate() {
            allowance = left / (sorted.len() - done);
            if used >= allowance {
                break;
            }
            left -= used;
        }
        self.allowance.store(allowance, Relaxed);
    }
}

/// One holder's use of the budget.
pub struct Account {
    budget: Arc<Budget>,
    holder: usize,
    reported: usize,
}

impl Account {
    pub(crate) fn new(budget: &Arc<Budget>) -> Self {
        let mut uses = budget.uses.lock();
        uses.push(0);
        Self { budget: Arc::clone(budget), holder: uses.len() - 1, reported: 0 }
    }

    /// Tells the others, if the change matters to them.
    pub fn report(&mut self, bytes: usize) {
        if bytes.abs_diff(self.reported) > self.allowance() / 128 {
            self.reported = bytes;
            self.budget.set(self.holder, bytes);
        }
    }

    #[inline]
    pub fn allowance(&self) -> usize {
        self.budget.allowance.load(Relaxed)
    }

    /// Whether others have grown, so that this one must shrink even if it gets no records.
    #[inline]
    pub fn is_over(&self) -> bool {
        self.reported - self.reported / 8 > self.allowance()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_some_leave_unused_goes_to_the_others() {
        let budget = Arc::new(Budget::new(900));
        let mut accounts = [(); 3].map(|()| Account::new(&budget));
        let mut allowance_after = |holder: usize, bytes| {
            accounts[holder].report(bytes);
            (accounts[0].allowance(), accounts[0].is_over())
        };
        assert_eq!(allowance_after(0, 800), (900, false));
        assert_eq!(allowance_after(1, 100), (800, false));
        assert_eq!(allowance_after(2, 500), (400, true));
        assert_eq!(allowance_after(1, 900), (300, true));
    }
}
