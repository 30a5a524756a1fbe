//! An embedded event-time dataflow runtime.
