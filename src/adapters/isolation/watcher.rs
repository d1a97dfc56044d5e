//! Protects a file again when a process outside replaces or creates it, since a rename detaches the mount on a file.

use super::mount_plan::MountPlan;
use super::mounts::{apply_protection, make_read_only};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

pub struct Watcher {
    inotify: Inotify,
    directories: HashMap<WatchDescriptor, PathBuf>,
}

/// Watches the host's directories, so it must precede the mounts. None if the user has no inotify instance left.
pub fn watch_parents(plan: &MountPlan) -> Option<Watcher> {
    let protected = plan.rules.iter().filter(|(_, access)| !access.is_writable());
    let parents: BTreeSet<_> = protected.filter_map(|(path, _)| path.parent()).collect();
    let inotify = Inotify::init(InitFlags::IN_CLOEXEC).ok()?;
    let flags = AddWatchFlags::IN_CREATE | AddWatchFlags::IN_MOVED_TO;
    let directories =
        parents.into_iter().filter_map(|path| Some((inotify.add_watch(path, flags).ok()?, path.into()))).collect();
    Some(Watcher { inotify, directories })
}

impl Watcher {
    pub fn protect_new_files(&self, plan: &MountPlan) {
        while let Ok(events) = self.inotify.read_events() {
            for path in events.into_iter().filter_map(|event| Some(self.directories.get(&event.wd)?.join(event.name?)))
            {
                // A directory that the job has just created, such as an empty `~/.gnupg`, is its own.
                if let Some(access) = plan.rules.get(&path).filter(|access| !access.is_writable() && !path.is_dir()) {
                    let _ = apply_protection(&path, access).and_then(|()| make_read_only(&path));
                }
            }
        }
    }
}
