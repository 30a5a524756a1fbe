//! What lists and maps have in common, and the form in which they are stored.

use highwater_time::{BoxError, Timestamp};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::pages::{Detached, Page, Pager};
use crate::data::Data;
use crate::deep_size::heap_size;
use crate::saving::{StateWriter, take};

/// The contents of a list or a map. Each element has the time at which it expires.
pub(super) trait Elements: Default + Send + 'static {
    type Element: Data;
    /// Where a page lies among the elements in memory.
    type Place: Data;
    const IS_MAP: bool;

    fn add(&mut self, expiry: Timestamp, element: Self::Element, pager: Pager<'_>);
    fn pop_first(&mut self, pager: Pager<'_>) -> Option<Self::Element>;
    fn next_expiry(&self) -> Option<Timestamp>;
    /// Drops the element that expires next, or loads its page.
    fn drop_next(&mut self, pager: Pager<'_>);

    fn in_memory(&self) -> impl Iterator<Item = (Timestamp, impl Serialize)>;
    fn pages(&self) -> impl Iterator<Item = (Self::Place, Page)>;
    fn from_parts(
        in_memory: Vec<(Timestamp, Self::Element)>,
        pages: Vec<(Self::Place, Page)>,
    ) -> Self;
    /// Follows `from_parts`. The pages may have been written by another build of the program.
    fn adopt_pages(&mut self, _: Pager<'_>) {}
    fn memory(&self) -> usize;

    fn clear(&mut self, pager: Pager<'_>) {
        std::mem::take(self).pages().for_each(|(_, page)| pager.remove(&page));
    }
}

/// What an element takes in memory, from a few of them.
#[derive(Default)]
pub(super) struct MeanSize {
    added: usize,
    pub bytes: usize,
}

impl MeanSize {
    #[inline]
    pub fn note<E: Serialize>(&mut self, element: &E) {
        if self.added.is_multiple_of(32) {
            let size = size_of::<(Timestamp, E)>() + heap_size(element);
            self.bytes = if self.added == 0 { size } else { (3 * self.bytes + size).div_ceil(4) };
        }
        self.added += 1;
    }
}

/// The elements of a collection that was taken out of its key.
pub(super) struct Drain<C: Elements>(C, Detached);

impl<C: Elements> Drain<C> {
    pub fn new(collection: &mut C, pager: Pager<'_>) -> Self {
        Self(std::mem::take(collection), pager.detached())
    }
}

impl<C: Elements> Iterator for Drain<C> {
    type Item = C::Element;

    fn next(&mut self) -> Option<C::Element> {
        self.0.pop_first(self.1.pager())
    }
}

impl<C: Elements> Drop for Drain<C> {
    fn drop(&mut self) {
        self.0.clear(self.1.pager());
    }
}

/// A collection as a checkpoint holds it. It stays so until its first use tells its types.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Saved {
    pub is_map: bool,
    pub last_expiry: Timestamp,
    pub elements: ByteBuf,
    /// Each with its encoded place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pages: Vec<(ByteBuf, Page)>,
}

impl Saved {
    pub fn of<C: Elements>(collection: &C) -> Result<Self, BoxError> {
        let (mut writer, mut last_expiry) = (StateWriter::default(), Timestamp::MIN);
        let mut pages = Vec::new();
        for (place, page) in collection.pages() {
            last_expiry = last_expiry.max(page.last_expiry);
            writer.put::<C::Place>(&place)?;
            pages.push((std::mem::take(&mut writer.bytes).into(), page));
        }
        for element in collection.in_memory() {
            last_expiry = last_expiry.max(element.0);
            writer.put::<(Timestamp, C::Element)>(&element)?;
        }
        Ok(Self { is_map: C::IS_MAP, last_expiry, elements: writer.bytes.into(), pages })
    }

    pub fn read<C: Elements>(&self, discarded_fields: &[String]) -> Result<C, BoxError> {
        let (mut elements, mut rest) = (Vec::new(), &self.elements[..]);
        while !rest.is_empty() {
            elements.push(take(&mut rest, discarded_fields)?);
        }
        let page =
            |(place, page): &(ByteBuf, Page)| Ok((take(&mut &place[..], discarded_fields)?, *page));
        Ok(C::from_parts(elements, self.pages.iter().map(page).collect::<Result<_, BoxError>>()?))
    }
}
