//! The steps that are stacked on a source's readers: decoding, timestamps and metadata.

pub(super) mod decode;
pub(super) mod layer;
pub(super) mod metadata;
pub(super) mod stamp;
