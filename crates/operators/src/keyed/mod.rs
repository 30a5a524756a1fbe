//! Keys, the way of a record to its key's worker, and the one stage that keeps keyed state.

mod input;
#[doc(hidden)]
mod operator;
mod origin;
mod router;
mod saved;
mod selector;
mod stage;
mod stream;

pub(crate) use input::{KeyedInput, Order, Unfinished};
pub use operator::{Context, KeyedOperator};
pub(crate) use operator::{Time, reject_behind};
pub(crate) use origin::{Origins, ReadOld, Seeds};
pub(crate) use saved::{read_keys, restore_whole};
pub use selector::KeySelector;
pub(crate) use selector::{Beside, whole_stream};
pub use stream::KeyedStream;
