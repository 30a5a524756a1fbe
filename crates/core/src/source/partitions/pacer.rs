//! Keeps the instances of a source from drifting apart while all of them have input.
//!
//! Whatever one instance reads ahead of the others waits in state downstream. So an instance that
//! is ahead in event time reads its partitions no faster than the one furthest behind. It only ever
//! waits for an instance that has records at hand, so this changes no result and cannot deadlock.

use std::sync::Arc;
use std::task::Waker;

use crossbeam_utils::CachePadded;
use highwater_time::Watermark;
use parking_lot::Mutex;

/// The reads by which an instance may get ahead. It rides out a brief pause of another thread.
const SLACK: f64 = 12.0;
/// The same where records are folded before the exchange, and so add little state. It rides out
/// another thread's turn on the core.
const SLACK_IF_FOLDED: f64 = 150.0;

#[derive(Default)]
struct Lane {
    /// Present while the instance has records at hand.
    busy_at: Option<Option<Watermark>>,
    /// How often it has gone through its busy partitions.
    rounds: f64,
    followers: Vec<Follower>,
}

/// An instance that waits for a lane. Waking it for every read would cost more than the read.
struct Follower {
    index: usize,
    waker: Waker,
    watermark: Option<Watermark>,
    /// The lane's rounds at which it has half its slack back.
    rounds: f64,
}

/// The lanes of all instances.
#[derive(Clone)]
pub(crate) struct ReadPacer(Arc<[CachePadded<Mutex<Lane>>]>);

impl ReadPacer {
    pub fn new(instances: usize) -> Self {
        Self((0..instances).map(|_| CachePadded::default()).collect())
    }

    pub fn join(&self, index: usize, waker: Waker) -> Member {
        Member {
            pacer: self.clone(),
            index,
            waker,
            lead: 0.0,
            is_folded: false,
            rounds: 0.0,
            seen: vec![0.0; self.0.len()],
        }
    }
}

pub(crate) struct Member {
    pacer: ReadPacer,
    index: usize,
    waker: Waker,
    /// The reads by which it may be ahead, as far as it has looked at the others.
    lead: f64,
    /// Whether its latest records were folded.
    pub is_folded: bool,
    rounds: f64,
    /// Each lane's rounds at the last look.
    seen: Vec<f64>,
}

impl Member {
    /// Whether an instance with this watermark and `busy` ready partitions may read. If not, it is
    /// woken when it has half its slack back, or the other has caught up or run dry.
    pub fn may_read(&mut self, watermark: Option<Watermark>, busy: usize) -> bool {
        let slack = if self.is_folded { SLACK_IF_FOLDED } else { SLACK };
        while self.lead >= slack && busy > 0 {
            let mut slowest = None;
            for (index, lane) in self.pacer.0.iter().enumerate() {
                let lane = lane.lock();
                let gained = lane.rounds - std::mem::replace(&mut self.seen[index], lane.rounds);
                let lowest = slowest.map_or(watermark, |(lowest, _, _)| lowest);
                if let Some(theirs) = lane.busy_at.filter(|&at| at < lowest && index != self.index)
                {
                    slowest = Some((theirs, index, gained));
                }
            }
            let Some((theirs, index, gained)) = slowest else {
                self.lead = 0.0;
                break;
            };
            self.lead = (self.lead - gained * busy as f64).max(0.0);
            let mut lane = self.pacer.0[index].lock();
            if self.lead >= slack && lane.busy_at == Some(theirs) && lane.rounds == self.seen[index]
            {
                let (index, rounds) =
                    (self.index, lane.rounds + (self.lead - slack / 2.0) / busy as f64);
                lane.followers.retain(|follower| follower.index != index);
                lane.followers.push(Follower {
                    index,
                    waker: self.waker.clone(),
                    watermark,
                    rounds,
                });
                return false;
            }
        }
        true
    }

    /// Counts a read, after which `busy` partitions still have records at hand.
    pub fn note_read(&mut self, busy: usize) {
        self.lead += 1.0;
        self.rounds += 1.0 / busy.max(1) as f64;
    }

    pub fn report(&self, watermark: Option<Watermark>, busy: usize) {
        let (mut lane, busy_at) =
            (self.pacer.0[self.index].lock(), (busy > 0).then_some(watermark));
        if (lane.rounds, lane.busy_at) != (self.rounds, busy_at) {
            (lane.rounds, lane.busy_at) = (self.rounds, busy_at);
            let may_go = |it: &mut Follower| {
                busy == 0 || self.rounds >= it.rounds || watermark >= it.watermark
            };
            lane.followers.extract_if(.., may_go).for_each(|follower| follower.waker.wake());
        }
    }
}
