//! Parses git's messages. No other code may match their text. Git runs with `LC_ALL=C`, so they are in English.

use crate::model::PortErrorKind;
use crate::util::text::{contains_any, one_line, truncate};
use bstr::ByteSlice;

const DISK_FAILURES: &[&str] = &["no space left on device", "read-only file system", "disk quota exceeded"];

/// Rejections that the same push will always get. Each is a part of a reason in `git push --porcelain`.
const POLICY_REFUSALS: &[&str] = &[
    // Git itself, and the hooks of Gitea, GitLab and GitHub.
    "hook declined",
    "deny updating a hidden ref",
    "deny deleting a hidden ref",
    "deletion prohibited",
    "deletion of the current branch prohibited",
    "branch is currently checked out",
    "non-fast-forward",
    "funny refname",
    "remote does not support deleting refs",
    // GitHub.
    "push declined due to",
    "refusing to allow",
    "refusing to delete the current branch",
    "permission denied",
    // Gerrit and Azure DevOps.
    "prohibited by gerrit",
    "tf401027",
    "tf402455",
];

/// What Gitea's and GitLab's hooks print when they decline a push because the server failed.
const HOOK_FAILURES: &[&str] = &["internal server error", "internal api unreachable", "internal api error"];

/// Why the remote rejected a push.
#[derive(Debug, PartialEq)]
pub enum PushRejection {
    /// A ref was not where its lease expected.
    Stale,
    /// A ref's name is a directory of another's. It has the existing ref's name, if git printed it.
    NameClash(Option<String>),
    Policy(String),
    Unknown(String),
}

/// What git printed on stderr, as one line for people.
pub fn format_stderr(stderr: &[u8]) -> String {
    let stderr = stderr.to_str_lossy();
    let lines: Vec<_> = stderr.lines().filter(|line| !line.starts_with("hint:")).collect();
    truncate(&one_line(&lines.join(" ")), 600)
}

/// The kind of error of a command that reaches no remote.
pub fn parse_local_failure(stderr: &[u8]) -> PortErrorKind {
    let stderr = stderr.to_str_lossy();
    let mut own_lines = stderr.lines().filter(|line| !line.starts_with("remote:"));
    if own_lines.any(|line| contains_any(line, DISK_FAILURES)) { PortErrorKind::Host } else { PortErrorKind::Local }
}

/// The kind of error of a command that reaches a remote.
pub fn parse_network_failure(stderr: &[u8]) -> PortErrorKind {
    const KINDS: &[(PortErrorKind, &[&str])] = &[
        (
            PortErrorKind::Credentials,
            &[
                "authentication failed",
                "could not read username",
                "permission denied (publickey",
                "error: 401",
                "error: 403",
            ],
        ),
        (PortErrorKind::SlowDown(None), &["error: 429"]),
        (
            PortErrorKind::Local,
            &["couldn't find remote ref", "unknown option", "mismatched algorithms", "invalid refspec"],
        ),
        // One commit lacks an object, here or on the server.
        (PortErrorKind::Local, &["fatal: bad object", "unable to find source for object", "lfs upload failed"]),
        (PortErrorKind::BadResponse, &["object does not exist on the server"]),
        (PortErrorKind::BadResponse, &["returned error: 5", "rpc failed; http 5", "remote error:", "protocol error"]),
    ];
    if parse_local_failure(stderr) == PortErrorKind::Host {
        return PortErrorKind::Host;
    }
    let stderr = stderr.to_str_lossy();
    let known = KINDS.iter().find(|(_, patterns)| contains_any(&stderr, patterns));
    known.map_or(PortErrorKind::Unreachable, |(kind, _)| *kind)
}

/// Parses a failed `git push --porcelain`. None if no ref was rejected, as when the connection failed.
pub fn parse_push_rejection(stdout: &[u8], stderr: &[u8]) -> Option<PushRejection> {
    let (stdout, stderr) = (stdout.to_str_lossy(), stderr.to_str_lossy());
    let summaries = stdout.lines().filter_map(|line| Some(line.strip_prefix("!\t")?.split_once('\t')?.1));
    let reasons: Vec<_> = summaries.filter(|summary| !summary.starts_with("[remote failure]")).collect();
    if reasons.is_empty() {
        let lacks_atomic_push = stderr.contains("does not support --atomic");
        return lacks_atomic_push.then(|| PushRejection::Policy("the remote must support atomic pushes:".into()));
    }
    let find_reason = |patterns| reasons.iter().copied().find(|reason| contains_any(reason, patterns));
    let lines = || reasons.iter().copied().chain(stderr.lines());
    if let Some(name) = lines().find_map(|line| line.split_once("' exists; cannot create")?.0.rsplit('\'').next()) {
        return Some(PushRejection::NameClash(Some(name.into())));
    }
    if find_reason(&["refname conflict", "directory file conflict"]).is_some() {
        return Some(PushRejection::NameClash(None));
    }
    const MOVED: &[&str] = &["but expected", "reference already exists", "unable to resolve reference"];
    const STALE: &[&str] = &["stale info", "already exists", "incorrect old value", "reference does not exist"];
    if find_reason(STALE).is_some() || lines().any(|line| line.contains("cannot lock ref") && contains_any(line, MOVED))
    {
        return Some(PushRejection::Stale);
    }
    if let Some(reason) = find_reason(POLICY_REFUSALS).filter(|_| !contains_any(&stderr, HOOK_FAILURES)) {
        return Some(PushRejection::Policy(reason.into()));
    }
    // The other refs of an atomic push say only that it failed.
    let cause = reasons.iter().find(|reason| !reason.contains("(atomic push fail")).or(reasons.first())?;
    Some(PushRejection::Unknown((*cause).into()))
}

/// Whether `git merge --ff-only` failed because HEAD is not an ancestor of the commit.
pub fn is_fast_forward_failure(stderr: &[u8]) -> bool {
    stderr.contains_str("Not possible to fast-forward")
}

/// Whether `git add` failed to write an object.
pub fn is_object_write_failure(stderr: &[u8]) -> bool {
    stderr.contains_str("failed to insert into database")
}

/// Whether `git add` skipped a directory that it can't read.
pub fn has_skipped_directory(stderr: &[u8]) -> bool {
    stderr.contains_str("could not open directory")
}

#[cfg(test)]
mod tests {
    use super::PushRejection::{NameClash, Policy, Stale, Unknown};
    use super::{parse_network_failure, parse_push_rejection};
    use crate::model::PortErrorKind;

    #[test]
    fn only_known_policy_refusals_are_final() {
        let clash =
            "remote: error: cannot lock ref 'refs/heads/a/1': 'refs/heads/a' exists; cannot create 'refs/heads/a/1'";
        let locked = "remote: error: cannot lock ref 'refs/heads/a': Unable to create 'a.lock': File exists.";
        let summary = |reason: &str| format!("[remote rejected] ({reason})");
        let unknown = |reason| (reason, "", Unknown(summary(reason)));
        let policy = |reason| (reason, "remote: the tag already exists in the changelog", Policy(summary(reason)));
        for (reason, stderr, expected) in [
            ("stale info", "", Stale),
            ("incorrect old value provided", "", Stale),
            ("cannot lock ref 'refs/heads/a': is at 1 but expected 2", "", Stale),
            ("failed to update ref", "remote: error: cannot lock ref 'a': reference already exists", Stale),
            ("atomic transaction failed", clash, NameClash(Some("refs/heads/a".into()))),
            ("refname conflict", "", NameClash(None)),
            policy("pre-receive hook declined"),
            policy("push declined due to repository rule violations"),
            policy("deny updating a hidden ref"),
            unknown("failure"),
            unknown("fatal error in commit_refs"),
            unknown("unpacker error"),
            ("failed to update ref", locked, Unknown(summary("failed to update ref"))),
            ("hook declined", "remote: Gitea: Internal Server Error", Unknown(summary("hook declined"))),
        ] {
            let stdout =
                format!("To url\n!\t1:refs/a\t{}\n!\t2:refs/b\t{}\n", summary("atomic push failure"), summary(reason));
            assert_eq!(parse_push_rejection(stdout.as_bytes(), stderr.as_bytes()), Some(expected), "{reason}");
        }
        assert_eq!(
            parse_push_rejection(b"!\t1:refs/a\t[remote failure] (remote failed to report status)\n", b""),
            None
        );
    }

    #[test]
    fn network_failures_have_the_scope_of_their_cause() {
        for (stderr, expected) in [
            ("fatal: Authentication failed for 'url'", PortErrorKind::Credentials),
            ("fatal: unable to access 'url': The requested URL returned error: 429", PortErrorKind::SlowDown(None)),
            ("fatal: unable to access 'url': The requested URL returned error: 500", PortErrorKind::BadResponse),
            ("fatal: write error: No space left on device", PortErrorKind::Host),
            ("remote: fatal: write error: No space left on device", PortErrorKind::Unreachable),
            ("fatal: couldn't find remote ref refs/heads/main", PortErrorKind::Local),
            ("Git LFS upload failed:\n  (missing) a.bin (1234)", PortErrorKind::Local),
            ("[1234] Object does not exist on the server: [404]", PortErrorKind::BadResponse),
            ("ssh: connect to host 127.0.0.1 port 1: Connection refused", PortErrorKind::Unreachable),
        ] {
            assert_eq!(parse_network_failure(stderr.as_bytes()), expected, "{stderr}");
        }
    }
}
