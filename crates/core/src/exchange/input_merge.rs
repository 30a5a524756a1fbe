//! Merges the progress of a task's input channels.

use std::collections::BTreeMap;
use std::sync::Arc;

use highwater_time::{Merge, Progress, Watermark};

use crate::flow::{Lineage, Path, Wakes};

/// Each channel whose sender goes idle by itself is one input of the merge.
///
/// Channels that carry the same watermarks at different speeds count as one input together: the
/// instances of a task behind an exchange, and the branches of a stream that meet again. One that
/// still looks idle has only not heard the news yet, and moving on would make its records late.
#[derive(Default)]
pub(super) struct InputMerge {
    merge: Merge,
    groups: Vec<Group>,
    /// For a source that arrives by several paths: the merge of each path's channels.
    paths: Vec<Merge>,
    channels: Vec<Place>,
    /// By channel.
    read: Vec<Read>,
    sources: Vec<WatchedSource>,
}

/// What has been read from a channel.
#[derive(Default)]
struct Read {
    is_idle: bool,
    wakes: u64,
    /// The wakes that its sender is known to have had.
    expected_wakes: u64,
}

struct WatchedSource {
    wakes: Arc<Wakes>,
    total: u64,
    /// Each with the instance that it comes from.
    channels: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
struct Place {
    path: Option<(usize, usize)>,
    group: usize,
    member: usize,
}

#[derive(Default)]
struct Group {
    /// Never told of idleness, so it gives the plain minimum.
    lowest: Merge,
    active: Vec<bool>,
    active_count: usize,
}

impl InputMerge {
    pub fn new<'a>(channels: impl Iterator<Item = &'a Path>) -> Self {
        let mut families = BTreeMap::<_, BTreeMap<_, (bool, Vec<usize>)>>::new();
        let mut this = Self::default();
        for (channel, path) in channels.enumerate() {
            let is_direct = path.lineage.idles_by_instance();
            if let Lineage::Source(_, Some(wakes)) = &*path.lineage {
                this.watch(wakes, channel, path.instance);
            }
            let family = families.entry(path.lineage.roots()).or_default();
            family.entry(path.id).or_insert((is_direct, Vec::new())).1.push(channel);
            this.channels.push(Place { path: None, group: 0, member: 0 });
            this.read.push(Read::default());
        }
        for family in families.into_values() {
            let mut shared = None;
            for (is_direct, channels) in family.values() {
                if *is_direct && family.len() > 1 {
                    let place = this.join(&mut shared);
                    for (input, &channel) in channels.iter().enumerate() {
                        this.channels[channel] =
                            Place { path: Some((this.paths.len(), input)), ..place };
                    }
                    this.paths.push(Merge::new(channels.len()));
                } else {
                    for &channel in channels {
                        shared.take_if(|_| *is_direct);
                        this.channels[channel] = this.join(&mut shared);
                    }
                }
            }
        }
        this
    }

    fn watch(&mut self, wakes: &Arc<Wakes>, channel: usize, instance: usize) {
        let channels = vec![(channel, instance)];
        match self.sources.iter_mut().find(|source| Arc::ptr_eq(&source.wakes, wakes)) {
            Some(source) => source.channels.extend(channels),
            None => {
                self.sources.push(WatchedSource { wakes: Arc::clone(wakes), total: 0, channels })
            }
        }
    }

    /// Adds a member to the group, or to a new one.
    fn join(&mut self, group: &mut Option<usize>) -> Place {
        let group = *group.get_or_insert_with(|| {
            self.groups.push(Group::default());
            self.merge.add_input()
        });
        let Group { lowest, active, active_count } = &mut self.groups[group];
        active.push(true);
        *active_count += 1;
        Place { path: None, group, member: lowest.add_input() }
    }

    pub fn progress(&self) -> Progress {
        self.merge.progress()
    }

    /// Whether the merge cannot pass the channel's watermark until the channel goes idle.
    pub fn waits_for(&self, channel: usize) -> bool {
        let Place { path, group, member } = self.channels[channel];
        path.is_none_or(|(path, input)| self.paths[path].waits_for(input))
            && self.groups[group].active[member]
            && self.merge.waits_for(group)
    }

    pub fn resume_at(&mut self, watermark: Option<Watermark>) {
        self.merge.resume_at(watermark);
    }

    pub fn update(&mut self, channel: usize, progress: Progress) -> Option<Progress> {
        let (before, read) = (self.progress(), &mut self.read[channel]);
        read.wakes += u64::from(read.is_idle && !progress.idle);
        read.is_idle = progress.idle;
        self.wait_for_woken();
        let Read { wakes, expected_wakes, .. } = self.read[channel];
        self.apply(
            channel,
            Progress { idle: progress.idle && wakes >= expected_wakes, ..progress },
        );
        Some(self.progress()).filter(|&after| after != before)
    }

    /// Holds the merge for each channel whose sender has woken, until it says so itself.
    fn wait_for_woken(&mut self) {
        let mut woken = Vec::new();
        for WatchedSource { wakes, total, channels } in &mut self.sources {
            if std::mem::replace(total, wakes.total()) != *total {
                for &(channel, instance) in &*channels {
                    let read = &mut self.read[channel];
                    read.expected_wakes = wakes.of(instance);
                    woken.extend(
                        (read.is_idle && read.wakes < read.expected_wakes).then_some(channel),
                    );
                }
            }
        }
        for channel in woken {
            let merge =
                self.channels[channel].path.map_or(&self.merge, |(path, _)| &self.paths[path]);
            self.apply(channel, Progress { idle: false, ..merge.progress() });
        }
    }

    fn apply(&mut self, channel: usize, mut progress: Progress) -> Option<Progress> {
        let place = self.channels[channel];
        if let Some((path, input)) = place.path {
            progress = self.paths[path].update(input, progress)?;
        }
        let group = &mut self.groups[place.group];
        let active = progress.is_active();
        let was_active = std::mem::replace(&mut group.active[place.member], active);
        group.active_count = group.active_count + usize::from(active) - usize::from(was_active);
        group.lowest.update(place.member, Progress { idle: false, ..progress });
        let lowest = group.lowest.progress();
        let idle = group.active_count == 0 && !lowest.has_ended();
        self.merge.update(place.group, Progress { idle, ..lowest })
    }
}
