//! Sorts the frames that reach a worker by the channel that they belong to.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use foldhash::fast::FixedState;
use highwater_time::BoxError;

use super::{Endpoint, Frame};

/// A busy thread flushes no more often than this. Each flush wakes three threads on its way, which
/// costs as much as to encode a batch.
const FLUSH_INTERVAL: Duration = Duration::from_micros(500);

/// A thread of some process.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Peer {
    pub process: usize,
    pub thread: usize,
}

/// Begins a frame, and tells apart all that one thread receives.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Label([u8; 16]);

impl Label {
    /// Replies go against a channel's direction.
    pub fn new(path: (usize, usize), from: Peer, is_reply: bool) -> Self {
        let thread = from.thread << 1 | usize::from(is_reply);
        let fields = [path.0, path.1, from.process, thread].map(|n| (n as u32).to_le_bytes());
        Self(std::array::from_fn(|index| fields[index / 4][index % 4]))
    }
}

pub(crate) struct Mail {
    post: Box<dyn Endpoint>,
    /// Credits bound each queue.
    arrived: HashMap<Label, VecDeque<Frame>, FixedState>,
    draft: Vec<u8>,
    is_holding: bool,
    due: Duration,
}

impl Mail {
    pub fn new(post: Box<dyn Endpoint>) -> Self {
        let (arrived, draft) = (HashMap::default(), Vec::new());
        Self { post, arrived, draft, is_holding: false, due: Duration::ZERO }
    }

    /// Returns whether anything has arrived.
    pub fn collect(&mut self) -> bool {
        let mut has_news = false;
        while let Some(frame) = self.post.receive() {
            if let Some(&label) = frame.first_chunk() {
                self.arrived.entry(Label(label)).or_default().push_back(frame);
                has_news = true;
            }
        }
        has_news
    }

    /// Hands `read` the contents of the oldest frame with this label, if there is one.
    pub fn open<R>(&mut self, label: Label, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let frame = self.arrived.get_mut(&label)?.pop_front()?;
        Some(read(&frame[size_of::<Label>()..]))
    }

    /// It leaves by the next flush.
    pub fn send(
        &mut self,
        to: Peer,
        label: Label,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        self.draft.clear();
        self.draft.extend_from_slice(&label.0);
        write(&mut self.draft)?;
        self.post.hold(to.process, to.thread, &self.draft);
        self.is_holding = true;
        Ok(())
    }

    /// Flushes unless it has just done so, or has nothing to send.
    pub fn flush_if_due(&mut self, now: Duration) {
        if self.is_holding && now >= self.due {
            self.due = now + FLUSH_INTERVAL;
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        self.is_holding = false;
        self.post.flush();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::rc::Rc;

    use super::*;

    struct CountsFlushes(Rc<Cell<usize>>);

    impl Endpoint for CountsFlushes {
        fn hold(&mut self, _: usize, _: usize, _: &[u8]) {}

        fn flush(&mut self) {
            self.0.update(|count| count + 1);
        }

        fn receive(&mut self) -> Option<Frame> {
            None
        }
    }

    #[test]
    fn a_frame_waits_only_if_another_has_just_left() {
        let (flushes, peer) = (Rc::default(), Peer { process: 1, thread: 0 });
        let mut mail = Mail::new(Box::new(CountsFlushes(Rc::clone(&flushes))));
        let steps = [(0, false), (1, true), (2, true), (500, true), (501, false), (2_000, false)];
        let counts = steps.map(|(micros, sends)| {
            if sends {
                mail.send(peer, Label::new((0, 0), peer, false), |_| Ok(())).unwrap();
            }
            mail.flush_if_due(Duration::from_micros(micros));
            flushes.get()
        });
        assert_eq!(counts, [0, 1, 1, 1, 2, 2]);
    }
}
