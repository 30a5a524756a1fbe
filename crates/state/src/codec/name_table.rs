//! Numbers the shapes in a message, so that each is sent once. A shape is a list of names: the fields
//! that a struct has written, or one variant.

use std::collections::HashMap;
use std::ptr;

use foldhash::fast::FixedState;

/// Something about a value that can decide how it is read.
#[derive(Clone, Copy)]
pub(super) enum Feature {
    /// The name of a scalar's type, or of a struct, field or variant.
    Name(&'static str),
    /// The name of the variant that it is, or of a field that it leaves out.
    Choice(&'static str),
    /// The address of a bare `str`, as serde writes a tag or the name of a flattened field.
    Literal(usize),
    /// The marker of `None`, `Some` or a wide integer.
    Marker(u8),
    /// The number of a struct's fields, or whether a collection has items.
    Length(usize),
    /// A number's size in bytes.
    Width(usize),
}

/// How an encoder writes the names of fields and variants, and who hears of what it writes.
pub(super) trait Naming {
    #[inline]
    fn name_table(&mut self) -> Option<&mut NameTable> {
        None
    }

    #[inline]
    fn note(&mut self, _: Feature) {}

    /// An item of a collection begins. What this returns is given to `end_item`.
    #[inline]
    fn begin_item(&mut self) -> u64 {
        0
    }

    #[inline]
    fn end_item(&mut self, _: u64) {}
}

/// In full, wherever they occur.
pub(super) struct Spelled;

impl Naming for Spelled {}

impl Naming for &mut NameTable {
    #[inline]
    fn name_table(&mut self) -> Option<&mut NameTable> {
        Some(self)
    }
}

/// The names that a struct has written so far.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Prefix(usize);

impl Prefix {
    pub const EMPTY: Self = Self(0);
}

#[derive(Default)]
struct Node {
    /// The prefix that is one name shorter, and that name.
    origin: Option<(Prefix, &'static str)>,
    /// What came next the last time, which spares most names a look-up.
    guess: Option<(&'static str, Prefix)>,
    number: Option<usize>,
}

/// Names are told apart by address. One that has two addresses merely makes a second shape.
pub(super) struct NameTable {
    nodes: Vec<Node>,
    longer: HashMap<(Prefix, *const str), Prefix, FixedState>,
    /// By number.
    pub table: Vec<Vec<&'static str>>,
}

impl NameTable {
    pub fn new() -> Self {
        Self { nodes: vec![Node::default()], longer: HashMap::default(), table: Vec::new() }
    }

    #[inline]
    pub fn extend(&mut self, prefix: Prefix, name: &'static str) -> Prefix {
        match self.nodes[prefix.0].guess {
            Some((guess, longer)) if ptr::eq(guess, name) => longer,
            _ => self.look_up(prefix, name),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, prefix: Prefix, name: &'static str) -> Prefix {
        let longer = *self.longer.entry((prefix, name)).or_insert_with(|| {
            self.nodes.push(Node { origin: Some((prefix, name)), ..Node::default() });
            Prefix(self.nodes.len() - 1)
        });
        self.nodes[prefix.0].guess = Some((name, longer));
        longer
    }

    /// The number of the shape with exactly these names.
    #[inline]
    pub fn number(&mut self, prefix: Prefix) -> usize {
        self.nodes[prefix.0].number.unwrap_or_else(|| self.add(prefix))
    }

    #[cold]
    fn add(&mut self, prefix: Prefix) -> usize {
        let origin = |prefix: Prefix| self.nodes[prefix.0].origin;
        let origins = std::iter::successors(origin(prefix), |&(shorter, _)| origin(shorter));
        let mut names: Vec<_> = origins.map(|(_, name)| name).collect();
        names.reverse();
        self.table.push(names);
        *self.nodes[prefix.0].number.insert(self.table.len() - 1)
    }
}
