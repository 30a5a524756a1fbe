//! Whether a stream can be used in event time.

use std::sync::Arc;

use highwater_core::plumbing::Node;

/// Each field names the operator upstream that is to blame.
#[derive(Clone, Default)]
pub(crate) struct Timing {
    pub without_timestamps: Option<Arc<Node>>,
    pub without_watermarks: Option<Arc<Node>>,
    pub late_from: Option<Arc<Node>>,
}

impl Timing {
    pub fn and(self, other: &Self) -> Self {
        Self {
            late_from: self.late_from.or_else(|| other.late_from.clone()),
            without_timestamps: self
                .without_timestamps
                .or_else(|| other.without_timestamps.clone()),
            without_watermarks: self
                .without_watermarks
                .or_else(|| other.without_watermarks.clone()),
        }
    }

    pub fn late_from(&self, node: &Arc<Node>) -> Self {
        Self { late_from: Some(Arc::clone(node)), ..self.clone() }
    }

    pub fn problem(&self) -> Option<String> {
        if let Some(node) = &self.late_from {
            return Some(format!(
                "it works in event time, but the late records of {node} are behind their \
                 watermark and would be late again; send them to a sink"
            ));
        }
        if let Some(source) = &self.without_timestamps {
            return Some(format!(
                "it works in event time, but records from {source} have no timestamps; \
                 call `timestamps` on that source"
            ));
        }
        let source = self.without_watermarks.as_ref()?;
        Some(format!(
            "it waits for watermarks, but {source} has none; call `watermarks` on that source, \
             with `WatermarkStrategy::none()` if waiting for the end of the input is what you want"
        ))
    }
}
