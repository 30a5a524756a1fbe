//! Merges the progress of a task's input channels.

use highwater_time::{Merge, Progress};

/// Each channel from a source is one input of the merge.
///
/// The instances of a task that is itself behind an exchange count as one input together. They all
/// follow the same watermarks, so one that is still idle has only not heard the news yet. Moving
/// on without it would make its next results late.
#[derive(Default)]
pub(super) struct InputMerge {
    merge: Merge,
    groups: Vec<Group>,
    /// Each channel's group, and its place in the group.
    channels: Vec<(usize, usize)>,
}

#[derive(Default)]
struct Group {
    lockstep: Option<usize>,
    /// Never told of idleness, so it gives the plain minimum.
    lowest: Merge,
    active: Vec<bool>,
    active_count: usize,
}

impl InputMerge {
    pub fn add_channel(&mut self, lockstep: Option<usize>) {
        let known = self.groups.iter().position(|g| lockstep.is_some() && g.lockstep == lockstep);
        let index = known.unwrap_or_else(|| {
            self.groups.push(Group { lockstep, ..Group::default() });
            self.merge.add_input()
        });
        let group = &mut self.groups[index];
        group.active.push(true);
        group.active_count += 1;
        self.channels.push((index, group.lowest.add_input()));
    }

    pub fn progress(&self) -> Progress {
        self.merge.progress()
    }

    pub fn update(&mut self, channel: usize, progress: Progress) -> Option<Progress> {
        let (index, member) = self.channels[channel];
        let group = &mut self.groups[index];
        let active = !progress.idle && !progress.has_ended();
        let was_active = std::mem::replace(&mut group.active[member], active);
        group.active_count = group.active_count + usize::from(active) - usize::from(was_active);
        group.lowest.update(member, Progress { idle: false, ..progress });
        let lowest = group.lowest.progress();
        let idle = group.active_count == 0 && !lowest.has_ended();
        self.merge.update(index, Progress { idle, ..lowest })
    }
}
