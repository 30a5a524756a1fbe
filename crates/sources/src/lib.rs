//! Iterator and file sources for highwater.
