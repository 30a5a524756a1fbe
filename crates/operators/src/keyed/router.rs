//! Sends each record to the worker that owns its key.

use std::sync::{Arc, OnceLock};

use highwater_core::plumbing::{Batch, Build, Combiner, Router};
use highwater_state::plumbing::{KeyHasher, owner_of, prefetch_for_write};

use super::KeySelector;

/// In bytes.
const WRITE_AHEAD: usize = 1024;

/// Set by a window that wants its records aggregated before the exchange.
pub(crate) type MakeCombiner<T> =
    Arc<OnceLock<Box<dyn Fn(&Build<'_>) -> Option<Box<dyn Combiner<T>>> + Send + Sync>>>;

pub(super) struct KeyRouter<T, S: KeySelector<T>> {
    pub selector: Arc<S>,
    pub hasher: KeyHasher,
    pub combiner: MakeCombiner<S::Input>,
}

impl<T: 'static, S: KeySelector<T>> Router<S::Input> for KeyRouter<T, S> {
    type Out = S::Routed;

    #[inline(never)]
    fn route(&mut self, batch: &mut Batch<S::Input>, buffers: &mut [Batch<S::Routed>]) {
        let (selector, hasher) = (&*self.selector, self.hasher.clone());
        if let [only] = buffers {
            return selector.route_all(batch, only);
        }
        for (ts, input) in batch.drain(..) {
            let routed = selector.route(input);
            let buffer = &mut buffers[owner_of(hasher.hash(selector.key(&routed)), buffers.len())];
            prefetch_for_write(buffer.as_ptr_range().end.wrapping_byte_add(WRITE_AHEAD));
            buffer.push((ts, routed));
        }
    }

    fn combiner(&self, build: &Build<'_>) -> Option<Box<dyn Combiner<S::Input>>> {
        self.combiner.get()?(build)
    }
}
