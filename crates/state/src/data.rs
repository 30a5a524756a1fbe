//! What the runtime asks of keys and state.

use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A value that can be kept as state or sent to the worker that owns its key.
///
/// Derive `Clone`, `Serialize` and `Deserialize` to get it. Nothing is serialised on the way from
/// one worker to another in the same process. A `&'static str` is not `Data`, since it cannot be
/// read back from a checkpoint: use a `String`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be kept as state or sent between workers",
    note = "it must own its contents, be `Send`, and derive `Clone`, `serde::Serialize` and `serde::Deserialize`"
)]
pub trait Data: Clone + Send + Serialize + DeserializeOwned + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Serialize + DeserializeOwned + 'static> Data for T {}

/// [`Data`] that records can be grouped by: derive `Hash`, `PartialEq` and `Eq` as well.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key",
    note = "a key derives `Clone`, `Hash`, `PartialEq`, `Eq`, `serde::Serialize` and `serde::Deserialize`",
    note = "for a borrowed key, use `key_by_ref`; for a float, round it to an integer"
)]
pub trait Key: Data + Hash + Eq {}

#[diagnostic::do_not_recommend]
impl<T: Data + Hash + Eq> Key for T {}
