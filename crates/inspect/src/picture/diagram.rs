//! What a picture of the graph says, whatever draws it. Every index in it is valid.

use super::text::{Count, Rate, shortened, watermark};
use crate::words::Printable;
use crate::{Cause, Explanation, Finding, OperatorSnapshot, Snapshot};

/// One node for each operator, in the same order.
pub(super) struct Diagram {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// Whether the marked path is that of an alarm. In a healthy job too, something is slowest.
    pub is_alarm: bool,
}

pub(super) struct Node {
    pub name: String,
    pub lines: Vec<String>,
    pub is_on_path: bool,
    /// Says so in words, if the path ends here.
    pub blame: Option<String>,
    /// The partitions that findings name, in rising order.
    pub culprits: Vec<usize>,
}

/// `from` is less than `to`.
pub(super) struct Edge {
    pub from: usize,
    pub to: usize,
    pub is_on_path: bool,
}

impl Diagram {
    pub fn new(snapshot: &Snapshot, explanation: &Explanation) -> Self {
        let is_alarm = explanation.is_stalled();
        // Wrong timestamps that raise no alarm are history, and say nothing of who is slowest now.
        let sets_pace = |it: &Finding| !matches!(it.cause, Cause::Leap | Cause::WrongUnit);
        let is_marked = |it: &&Finding| if is_alarm { it.is_alarm } else { sets_pace(it) };
        let marked: Vec<_> = explanation.findings.iter().filter(is_marked).collect();
        let (mut nodes, mut edges) = (Vec::new(), Vec::new());
        for (to, operator) in snapshot.operators.iter().enumerate() {
            nodes.push(Node::new(to, operator, &marked));
            for &from in operator.inputs.iter().filter(|&&from| from < to) {
                let is_step = |step: &[usize]| step == [from, to] || step == [to, from];
                let is_on_path = marked.iter().any(|finding| finding.path.windows(2).any(is_step));
                edges.push(Edge { from, to, is_on_path });
            }
        }
        Self { nodes, edges, is_alarm }
    }
}

impl Node {
    fn new(index: usize, operator: &OperatorSnapshot, marked: &[&Finding]) -> Self {
        let mut flow = Rate(operator.rate).to_string();
        if operator.late > 0 {
            flow += &format!(", {} late", Count(operator.late));
        }
        if operator.is_idle {
            flow += ", idle";
        }
        let here: Vec<_> = marked.iter().filter(|finding| finding.operator == index).collect();
        let mut culprits: Vec<_> = here.iter().filter_map(|finding| finding.partition).collect();
        culprits.retain(|&partition| partition < operator.partitions.len());
        culprits.sort_unstable();
        culprits.dedup();
        let blame = here.first().map(|finding| {
            let word = if finding.is_alarm { "cause" } else { "sets the pace" };
            match culprits[..] {
                [] => word.to_owned(),
                [only] => format!("{word}: {}", Printable(&operator.partitions[only].name)),
                _ => format!("{word}: {} partitions", culprits.len()),
            }
        });
        let purpose =
            operator.description.as_deref().map(|it| shortened(&Printable(it).to_string(), 40));
        Self {
            name: Printable(&operator.name).to_string(),
            lines: purpose
                .into_iter()
                .chain([format!("watermark {}", watermark(operator.watermark)), flow])
                .collect(),
            is_on_path: blame.is_some() || marked.iter().any(|it| it.path.contains(&index)),
            blame,
            culprits,
        }
    }
}
