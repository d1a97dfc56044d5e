//! Reads objects through long-lived `git cat-file` processes, one for each thread that is reading.

use super::command::classify_spawn_error;
use super::{Git, Mirror};
use crate::model::{ErrorContext, Oid, PortError, PortResult};
use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

const FOLDER: u32 = 0o40000;
/// This many requests fit the smallest pipe, so sending them never waits for a reply to be read.
const REQUESTS_AHEAD: usize = 50;
const MAX_IDLE_READERS: usize = 4;

pub(super) struct Reader {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub enum Blob {
    Bytes(Vec<u8>),
    TooLarge,
    Missing,
}

impl Blob {
    /// What is too large stays unread in the pipe, ahead of the next reply.
    pub(super) fn leaves_reader_in_step(&self) -> bool {
        !matches!(self, Self::TooLarge)
    }
}

#[derive(Clone, Debug)]
pub struct TreeEntry {
    pub name: String,
    pub mode: u32,
    pub oid: Oid,
}

impl TreeEntry {
    pub fn is_folder(&self) -> bool {
        self.mode == FOLDER
    }

    pub fn is_file(&self) -> bool {
        self.mode & 0o170000 == 0o100000
    }
}

impl Reader {
    pub(super) fn start(git: Git) -> PortResult<Self> {
        let mut command = git.args(["cat-file", "--batch-command"]).into_command();
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|error| classify_spawn_error(&command, &error))?;
        let pipes =
            child.stdin.take().zip(child.stdout.take()).ok_or("it has no pipes").context("start git cat-file")?;
        Ok(Self { child, requests: pipes.0, replies: BufReader::new(pipes.1) })
    }

    pub(super) fn ask(&mut self, verb: &str, names: impl IntoIterator<Item = impl Display>) -> io::Result<()> {
        let lines: String = names.into_iter().map(|name| format!("{verb} {name}\n")).collect();
        self.requests.write_all(lines.as_bytes())
    }

    /// The next reply's id and size, if its object exists.
    fn header(&mut self) -> io::Result<Option<(Oid, usize)>> {
        let mut header = String::new();
        if self.replies.read_line(&mut header)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut words = header.split_whitespace();
        Ok(words.next().and_then(|oid| oid.parse().ok()).zip(words.nth(1).and_then(|size| size.parse().ok())))
    }

    pub(super) fn contents(&mut self, limit: usize) -> io::Result<Blob> {
        Ok(match self.header()? {
            None => Blob::Missing,
            Some((_, size)) if size > limit => Blob::TooLarge,
            Some((_, size)) => {
                let mut bytes = vec![0; size + 1];
                self.replies.read_exact(&mut bytes)?;
                bytes.pop();
                Blob::Bytes(bytes)
            }
        })
    }
}

impl Mirror {
    /// The reader is put back only if `action` leaves it in step.
    fn with_reader<T>(
        &self,
        action: impl FnOnce(&mut Reader) -> io::Result<T>,
        in_step: impl Fn(&T) -> bool,
    ) -> PortResult<T> {
        let what = format_args!("read the mirror {}", self.path.display());
        let idle_reader = self.idle_readers.lock().pop();
        let mut reader = idle_reader.map_or_else(|| Reader::start(self.git()), Ok).context(what)?;
        let answer = action(&mut reader).context(what)?;
        let mut idle_readers = self.idle_readers.lock();
        if in_step(&answer) && idle_readers.len() < MAX_IDLE_READERS {
            idle_readers.push(reader);
        }
        Ok(answer)
    }

    /// The object that a revision such as `COMMIT:path` names.
    pub fn resolve(&self, name: &str) -> PortResult<Option<Oid>> {
        let header = self.with_reader(|reader| reader.ask("info", [name]).and_then(|()| reader.header()), |_| true)?;
        Ok(header.map(|(oid, _)| oid))
    }

    pub(in crate::adapters) fn tree_of(&self, commit: Oid) -> PortResult<Oid> {
        self.resolve(&format!("{commit}^{{tree}}"))?
            .ok_or_else(|| PortError::local(format!("the mirror lacks {commit}")))
    }

    /// Whether the commit has anything at `path`, which must hold no line break.
    pub fn has_path(&self, commit: Oid, path: &str) -> PortResult<bool> {
        Ok(self.resolve(&format!("{commit}:{path}"))?.is_some())
    }

    pub(in crate::adapters) fn has_object(&self, oid: Oid) -> PortResult<bool> {
        Ok(self.resolve(&oid.to_string())?.is_some())
    }

    pub fn read(&self, oid: Oid, limit: usize) -> PortResult<Blob> {
        let read = |reader: &mut Reader| reader.ask("contents", [oid]).and_then(|()| reader.contents(limit));
        self.with_reader(read, Blob::leaves_reader_in_step)
    }

    /// Hands `take` each file with its content, while git reads ahead.
    pub fn read_each(
        &self,
        mut files: &[(String, Oid)],
        limit: usize,
        mut take: impl FnMut(&str, Oid, Blob),
    ) -> PortResult<()> {
        while let Some(batch) = files.chunks(REQUESTS_AHEAD).next() {
            let read_batch = |reader: &mut Reader| {
                reader.ask("contents", batch.iter().map(|(_, oid)| oid))?;
                for (path, oid) in batch {
                    let blob = reader.contents(limit)?;
                    let in_step = blob.leaves_reader_in_step();
                    take(path, *oid, blob);
                    files = &files[1..];
                    if !in_step {
                        return Ok(false);
                    }
                }
                Ok(true)
            };
            self.with_reader(read_batch, |in_step| *in_step)?;
        }
        Ok(())
    }

    pub(super) fn read_whole(&self, oid: Oid) -> PortResult<Vec<u8>> {
        match self.read(oid, usize::MAX - 1)? {
            Blob::Bytes(bytes) => Ok(bytes),
            _ => Err(format!("it lacks the object {oid}")).context("read the mirror"),
        }
    }

    pub fn list(&self, tree: Oid) -> PortResult<Vec<TreeEntry>> {
        let bytes = self.read_whole(tree)?;
        let mut rest = bytes.as_slice();
        let entries = std::iter::from_fn(|| {
            let (head, tail) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
            let (oid, tail) = tail[1..].split_at_checked(tree.get_format().get_byte_count())?;
            rest = tail;
            let head = String::from_utf8_lossy(head);
            let (mode, name) = head.split_once(' ')?;
            Some(TreeEntry { name: name.into(), mode: u32::from_str_radix(mode, 8).ok()?, oid: Oid::from_bytes(oid)? })
        });
        Ok(entries.collect())
    }

    pub fn entry(&self, commit: Oid, path: &str) -> PortResult<Option<TreeEntry>> {
        self.find_entry(self.tree_of(commit)?, path)
    }

    pub fn find_entry(&self, tree: Oid, path: &str) -> PortResult<Option<TreeEntry>> {
        let mut found = Some(TreeEntry { name: String::new(), mode: FOLDER, oid: tree });
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let Some(folder) = found.filter(TreeEntry::is_folder) else { return Ok(None) };
            found = self.list_cached(folder.oid)?.iter().find(|entry| entry.name == name).cloned();
        }
        Ok(found)
    }
}
