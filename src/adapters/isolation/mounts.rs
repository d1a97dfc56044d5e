//! Mounts a plan in the current mount namespace.

use super::mount_plan::{Access, MountPlan};
use super::namespaces::describe;
use bstr::ByteSlice;
use rustix::fs::{Mode, OFlags, StatVfsMountFlags};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, MountPropagationFlags};
use std::collections::BTreeSet;
use std::ffi::{CString, OsString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// A file of the host, which stays reachable after a mount has covered its path.
struct Handle(OwnedFd);

impl Handle {
    /// A symbolic link itself is opened, not its target.
    fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?))
    }

    fn get_path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

pub fn apply_plan(plan: &MountPlan) -> io::Result<()> {
    let private = MountPropagationFlags::REC | MountPropagationFlags::PRIVATE;
    mount::mount_change("/", private).map_err(describe("make the mounts private"))?;
    if !plan.pinned.is_empty() {
        pin_entries(&plan.pinned).map_err(describe("protect directories from renaming"))?;
    }
    let sources: Vec<_> = plan.rules.iter().map(|(path, access)| open_sources(path, access)).collect();
    for ((path, access), sources) in plan.rules.iter().zip(sources) {
        let applied = sources.and_then(|sources| apply_rule(path, access, &sources));
        applied.map_err(describe(format_args!("mount {}", path.display())))?;
    }
    for mount_point in list_mount_points()? {
        let is_read_only = match plan.find_access(&mount_point) {
            Some(access) => !access.is_writable(),
            None => plan.is_read_only && !["/proc", "/dev/pts"].iter().any(|path| mount_point.starts_with(path)),
        };
        if is_read_only {
            make_read_only(&mount_point).map_err(describe(format_args!("protect {}", mount_point.display())))?;
        }
    }
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount::mount("proc", "/proc", "proc", flags, None).map_err(describe("mount /proc"))
}

/// An entry that is a mount point anywhere in the namespace can't be renamed or removed. These mounts go in the original
/// tree, which a copy then covers. Visible ones would break renames across them, and sandboxes that read the mount table.
fn pin_entries(entries: &[PathBuf]) -> io::Result<()> {
    // An absolute path still starts in the original tree, and only `/..` leads to the copy.
    mount::mount_bind_recursive("/", "/")?;
    // Content first, while its directory is not yet covered.
    for entry in entries.iter().rev() {
        let Ok(handle) = Handle::open(entry) else { continue };
        if entry.is_symlink() {
            mount::mount_bind(handle.get_path(), handle.get_path())?;
        } else {
            mount::mount("tmpfs", handle.get_path(), "tmpfs", MountFlags::RDONLY, None)?;
        }
    }
    std::os::unix::fs::chroot("/..")?;
    std::env::set_current_dir("/")
}

fn open_sources(path: &Path, access: &Access) -> io::Result<Vec<Handle>> {
    match access {
        Access::Hidden | Access::ReadOnly => Ok(Vec::new()),
        Access::Bind { source, .. } => Ok(vec![Handle::open(source)?]),
        Access::Layer { storage } => {
            for name in ["upper", "work"] {
                fs::create_dir_all(storage.join(name))?;
            }
            [path, &storage.join("upper"), &storage.join("work")].into_iter().map(Handle::open).collect()
        }
    }
}

pub fn apply_protection(path: &Path, access: &Access) -> io::Result<()> {
    // What is missing, or is behind a hidden directory, needs no protection.
    let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
    let mounted = match access {
        Access::Hidden if metadata.is_dir() => mount::mount("tmpfs", path, "tmpfs", MountFlags::empty(), c"mode=755"),
        Access::Hidden => mount::mount_bind("/dev/null", path),
        _ => mount::mount_bind_recursive(path, path),
    };
    // It may have been deleted since.
    Ok(mounted.or_else(|error| if error == Errno::NOENT { Ok(()) } else { Err(error) })?)
}

fn apply_rule(path: &Path, access: &Access, sources: &[Handle]) -> io::Result<()> {
    let Some(source) = sources.first().map(Handle::get_path) else { return apply_protection(path, access) };
    if source.is_dir() {
        fs::create_dir_all(path)?;
    } else if !path.exists() {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        fs::File::create(path)?;
    }
    let [_, upper, work] = sources else { return Ok(mount::mount_bind_recursive(source, path)?) };
    let [lower, upper, work] = [source, upper.get_path(), work.get_path()];
    let options = format!(
        "lowerdir={},upperdir={},workdir={},userxattr,volatile",
        lower.display(),
        upper.display(),
        work.display()
    );
    let mounted = mount::mount("overlay", path, "overlay", MountFlags::empty(), CString::new(options)?.as_c_str());
    Ok(mounted.or_else(|_| mount::mount_bind(upper, path))?)
}

pub fn make_read_only(mount_point: &Path) -> io::Result<()> {
    // A mount that another one covers can't be reached, by the job either.
    let Ok(status) = rustix::fs::statvfs(mount_point) else { return Ok(()) };
    // The kernel refuses to clear these.
    let kept = status.f_flag & (StatVfsMountFlags::NOSUID | StatVfsMountFlags::NODEV | StatVfsMountFlags::NOEXEC);
    let flags = MountFlags::from_bits_truncate(u32::try_from(kept.bits()).unwrap_or_default());
    match mount::mount_remount(mount_point, flags | MountFlags::BIND | MountFlags::RDONLY, "") {
        Ok(()) | Err(Errno::INVAL | Errno::NOENT) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn list_mount_points() -> io::Result<BTreeSet<PathBuf>> {
    let parse_line = |line: &[u8]| {
        let path = line.split_str(" ").nth(4)?.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n");
        Some(PathBuf::from(OsString::from_vec(path.replace(r"\134", "\\"))))
    };
    Ok(fs::read("/proc/self/mountinfo")?.lines().filter_map(parse_line).collect())
}
