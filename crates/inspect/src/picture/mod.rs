//! A snapshot as Mermaid text and as an HTML page. Both show the same [`Diagram`].

mod diagram;
mod graph;
mod histogram;
mod history;
mod layout;
mod mermaid;
mod page;
mod tables;
#[cfg(test)]
mod tests;
mod text;

use crate::Snapshot;
use diagram::Diagram;

impl Snapshot {
    /// The job's graph as a Mermaid flowchart, with each operator's watermark and rate. The path
    /// that holds time back has thick arrows. Names are escaped.
    pub fn to_mermaid(&self) -> String {
        mermaid::Mermaid(&Diagram::new(self, &self.explain())).to_string()
    }

    /// One HTML page with the explanation, the graph, each source's disorder, and tables of the
    /// operators and partitions. It has no script and requests nothing, and names are escaped.
    pub fn to_html(&self) -> String {
        page::Page(self).to_string()
    }
}
