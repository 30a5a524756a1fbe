//! What the runtime asks of keys and state.

use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A value that can be kept as state or sent to the worker that owns its key.
///
/// Derive `Clone`, `Serialize` and `Deserialize` to get it. Nothing is serialised on the way from
/// one worker to another in the same process.
pub trait Data: Clone + Send + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Send + Serialize + DeserializeOwned + 'static> Data for T {}

/// [`Data`] that records can be grouped by: derive `Hash`, `PartialEq` and `Eq` as well.
pub trait Key: Data + Hash + Eq {}

impl<T: Data + Hash + Eq> Key for T {}
