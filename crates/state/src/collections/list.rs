//! A list for each key.

use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;

use highwater_time::Timestamp;
use serde::Serialize;

use super::elements::{Drain, Elements, MeanSize};
use super::lifetime::TimeToLive;
use super::pages::{Page, Pager};
use crate::data::Data;

/// Names a list that each key of a process function has. `ProcessContext::list` opens it.
///
/// Checkpoints find the list by this name.
pub struct ListState<T> {
    pub(super) name: &'static str,
    pub(super) time_to_live: Option<TimeToLive>,
    elements: PhantomData<fn() -> T>,
}

impl<T> ListState<T> {
    /// A list whose elements stay until they are taken out.
    pub const fn new(name: &'static str) -> Self {
        Self { name, time_to_live: None, elements: PhantomData }
    }

    /// Drops each element this long after it was pushed, but not before those in front of it.
    #[must_use]
    pub const fn time_to_live(self, time_to_live: TimeToLive) -> Self {
        Self { time_to_live: Some(time_to_live), ..self }
    }
}

/// While it has pages, it also has elements before and after them.
pub(super) struct List<T> {
    head: VecDeque<(Timestamp, T)>,
    pages: VecDeque<Page>,
    tail: VecDeque<(Timestamp, T)>,
    in_pages: usize,
    size: MeanSize,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        let (head, pages, tail, in_pages, size) = Default::default();
        Self { head, pages, tail, in_pages, size }
    }
}

impl<T: Data> List<T> {
    fn write_pages(&mut self, pager: Pager<'_>) {
        let (page, most) = pager.lengths(false, self.size.bytes);
        if self.tail.len() <= most {
            return;
        }
        if self.head.is_empty() {
            self.head.extend(self.tail.drain(..page));
        }
        while self.tail.len() > page {
            self.pages.push_back(pager.write(self.tail.drain(..page)));
            self.in_pages += page;
        }
        self.tail.shrink_to(2 * most);
    }

    fn pop_last(&mut self, pager: Pager<'_>) -> Option<T> {
        let (_, last) = self.tail.pop_back().or_else(|| self.head.pop_back())?;
        while let Some(page) = self.pages.pop_back_if(|_| self.tail.is_empty()) {
            (self.tail, self.in_pages) = (pager.take(&page).into(), self.in_pages - page.len);
        }
        Some(last)
    }
}

impl<T: Data> Elements for List<T> {
    type Element = T;
    /// The length of the head.
    type Place = usize;
    const IS_MAP: bool = false;

    fn add(&mut self, expiry: Timestamp, element: T, pager: Pager<'_>) {
        self.size.note(&element);
        self.tail.push_back((expiry, element));
        if pager.is_limited(false) {
            self.write_pages(pager);
        }
    }

    fn pop_first(&mut self, pager: Pager<'_>) -> Option<T> {
        let (_, first) = self.head.pop_front().or_else(|| self.tail.pop_front())?;
        while let Some(page) = self.pages.pop_front_if(|_| self.head.is_empty()) {
            (self.head, self.in_pages) = (pager.take(&page).into(), self.in_pages - page.len);
        }
        Some(first)
    }

    fn next_expiry(&self) -> Option<Timestamp> {
        self.head.front().or(self.tail.front()).map(|&(expiry, _)| expiry)
    }

    fn drop_next(&mut self, pager: Pager<'_>) {
        self.pop_first(pager);
    }

    fn in_memory(&self) -> impl Iterator<Item = (Timestamp, impl Serialize)> {
        self.head.iter().chain(&self.tail).map(|(expiry, element)| (*expiry, element))
    }

    fn pages(&self) -> impl Iterator<Item = (usize, Page)> {
        self.pages.iter().map(|page| (self.head.len(), *page))
    }

    fn from_parts(in_memory: Vec<(Timestamp, T)>, pages: Vec<(usize, Page)>) -> Self {
        let mut list = Self { tail: in_memory.into(), ..Self::default() };
        list.tail.iter().for_each(|(_, element)| list.size.note(element));
        list.head
            .extend(list.tail.drain(..pages.first().map_or(0, |it| it.0).min(list.tail.len())));
        list.pages.extend(pages.into_iter().map(|(_, page)| page));
        Self { in_pages: list.pages.iter().map(|page| page.len).sum(), ..list }
    }

    fn memory(&self) -> usize {
        let room = self.head.capacity() + self.tail.capacity();
        let beside = self.size.bytes.saturating_sub(size_of::<(Timestamp, T)>());
        room * size_of::<(Timestamp, T)>()
            + (self.head.len() + self.tail.len()) * beside
            + self.pages.capacity() * size_of::<Page>()
    }
}

/// One key's list, oldest first. The cost of a call does not grow with its length.
///
/// Most of a long list may be on disk. If that fails, the job does too, and what this call of your
/// function has emitted is dropped.
pub struct KeyList<'a, T> {
    pub(super) list: &'a mut List<T>,
    pub(super) expiry: Timestamp,
    pub(super) pager: Pager<'a>,
}

impl<T: Data> KeyList<'_, T> {
    /// Adds an element at the end.
    pub fn push(&mut self, element: T) {
        self.list.add(self.expiry, element, self.pager);
    }

    /// Takes out the oldest element.
    pub fn pop_first(&mut self) -> Option<T> {
        self.list.pop_first(self.pager)
    }

    /// Takes out the newest element.
    pub fn pop_last(&mut self) -> Option<T> {
        self.list.pop_last(self.pager)
    }

    /// The oldest element.
    pub fn first(&self) -> Option<&T> {
        self.list.head.front().or(self.list.tail.front()).map(|(_, element)| element)
    }

    /// The newest element.
    pub fn last(&self) -> Option<&T> {
        self.list.tail.back().or(self.list.head.back()).map(|(_, element)| element)
    }

    /// Copies of the elements, oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = T> {
        let List { head, pages, tail, .. } = &*self.list;
        let paged = pages.iter().flat_map(|page| self.pager.read(page));
        head.iter().cloned().chain(paged).chain(tail.iter().cloned()).map(|(_, element)| element)
    }

    /// Takes out all elements, oldest first.
    pub fn take(&mut self) -> impl Iterator<Item = T> + use<T> {
        Drain::new(self.list, self.pager)
    }

    /// Drops all elements.
    pub fn clear(&mut self) {
        self.list.clear(self.pager);
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.list.head.len() + self.list.in_pages + self.list.tail.len()
    }

    /// Whether it has no element.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T> fmt::Debug for ListState<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ListState").field(&self.name).finish()
    }
}

impl<T: Data + fmt::Debug> fmt::Debug for KeyList<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
