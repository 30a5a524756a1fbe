//! The two ends of a channel between processes. The network's queues have no bound, so the sender
//! spends credits on each message, and the receiver gives credits back as it takes them.

use highwater_state::plumbing::wire::{decode_value, encode_value};
use highwater_time::BoxError;

use super::packing::{Message, Packing};
use crate::flow::{Batch, Step};
use crate::network::{Label, Mail, Peer};

/// More than a local channel holds, as credits take a round trip.
const CREDITS: usize = 48;
/// Credits go back this many at a time.
const REFUND: usize = 8;

/// What a message of this length costs. Large records would otherwise fill the receiver's memory.
fn price(bytes: usize) -> usize {
    1 + bytes / (128 * 1024)
}

/// Credits, and the latest spell of activity that the receiver has acknowledged.
type Reply = (usize, u64);

/// What both ends know.
pub(super) struct Line<T> {
    peer: Peer,
    outgoing: Label,
    incoming: Label,
    packing: Packing<T>,
}

impl<T> Line<T> {
    fn new(path: (usize, usize), [own, peer]: [Peer; 2], sends: bool, packing: Packing<T>) -> Self {
        let (outgoing, incoming) = (Label::new(path, own, !sends), Label::new(path, peer, sends));
        Self { peer, outgoing, incoming, packing }
    }
}

fn mail<'a>(step: &'a mut Step<'_>) -> Result<&'a mut Mail, BoxError> {
    Ok(step.mail.as_deref_mut().ok_or("this thread has no way to other processes")?)
}

pub(super) struct RemoteSender<T> {
    line: Line<T>,
    /// The credits that have not come back. The last message may overdraw them.
    spent: usize,
    pub acknowledged: u64,
}

impl<T> RemoteSender<T> {
    /// `ends` are this one and the other.
    pub fn new(path: (usize, usize), ends: [Peer; 2], packing: Packing<T>) -> Self {
        Self { line: Line::new(path, ends, true, packing), spent: 0, acknowledged: 0 }
    }

    pub fn read_replies(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        let read = |mut bytes: &[u8]| decode_value::<Reply>(&mut bytes);
        while let Some(reply) = mail(step)?.open(self.line.incoming, read) {
            let (credits, acknowledged) = reply?;
            (self.spent, self.acknowledged) = (self.spent.saturating_sub(credits), acknowledged);
        }
        Ok(())
    }

    /// Returns whether there was a credit for it.
    pub fn send(&mut self, message: &Message<T>, step: &mut Step<'_>) -> Result<bool, BoxError> {
        if self.spent >= CREDITS {
            return Ok(false);
        }
        let Line { peer, outgoing, packing, .. } = &self.line;
        mail(step)?.send(*peer, *outgoing, |out| {
            let start = out.len();
            packing.pack(message, out).inspect(|()| self.spent += price(out.len() - start))
        })?;
        Ok(true)
    }
}

pub(super) struct RemoteReceiver<T> {
    line: Line<T>,
    owed: usize,
    acknowledged: u64,
}

impl<T> RemoteReceiver<T> {
    /// `ends` are this one and the other.
    pub fn new(path: (usize, usize), ends: [Peer; 2], packing: Packing<T>) -> Self {
        Self { line: Line::new(path, ends, false, packing), owed: 0, acknowledged: 0 }
    }

    pub fn receive(
        &mut self,
        buffer: impl FnOnce() -> Batch<T>,
        step: &mut Step<'_>,
    ) -> Result<Option<Message<T>>, BoxError> {
        let Line { incoming, packing, .. } = &self.line;
        let message = mail(step)?.open(*incoming, |bytes| {
            self.owed += price(bytes.len());
            packing.unpack(bytes, buffer)
        });
        if self.owed >= REFUND {
            self.acknowledge(self.acknowledged, step)?;
        }
        message.transpose()
    }

    pub fn acknowledge(&mut self, spell: u64, step: &mut Step<'_>) -> Result<(), BoxError> {
        self.acknowledged = spell;
        let reply: Reply = (std::mem::take(&mut self.owed), spell);
        mail(step)?.send(self.line.peer, self.line.outgoing, |out| encode_value(&reply, out))
    }
}
