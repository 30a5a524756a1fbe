//! Which time a pipeline runs on.

/// Which time a pipeline's windows and timers follow.
///
/// Under the two that use the wall clock, the pipeline's own timestamps and watermarks are ignored
/// and none need be given, though an assigner that fails still makes its record unreadable. No
/// record is late, results differ from run to run, and a window fires up to one watermark interval
/// after its end. If the clock is set back, time stands still until it has caught up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeCharacteristic {
    /// The time that each record says it has.
    #[default]
    Event,
    /// The wall clock when the source read the record. Every operator agrees on it.
    Ingestion,
    /// The wall clock when the record reaches each operator.
    Processing,
}
