//! Whether this machine can isolate a job, and what to do if it can't.

use super::{MountPlan, Sandbox};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

/// What makes a system refuse namespaces.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Restriction {
    NotLinux,
    AppArmor,
    /// A sysctl that must be above 0.
    Sysctl(&'static str),
    Container,
    Unknown,
}

/// The cause and the remedy. A success holds for the rest of the process.
pub fn find_isolation_problem() -> Option<String> {
    static HAS_SUCCEEDED: AtomicBool = AtomicBool::new(false);
    if HAS_SUCCEEDED.load(Ordering::Relaxed) {
        return None;
    }
    let Err(error) = Sandbox::start(MountPlan::default()) else {
        HAS_SUCCEEDED.store(true, Ordering::Relaxed);
        return None;
    };
    let restriction = detect_restriction(|path| std::fs::read_to_string(path).ok());
    Some(format!(
        "this machine can't isolate a job ({error}). {} To let jobs reach all that your user can instead, set \
         `workspace.isolation = \"none\"`",
        format_remedy(restriction, crate::util::process::get_own_program())
    ))
}

fn detect_restriction(read_file: impl Fn(&str) -> Option<String>) -> Restriction {
    let has_value = |name: &str, expected: &str| {
        read_file(&format!("/proc/sys/{}", name.replace('.', "/"))).is_some_and(|value| value.trim() == expected)
    };
    let switches = ["user.max_user_namespaces", "kernel.unprivileged_userns_clone"];
    if read_file("/proc/sys/kernel/ostype").is_none() {
        Restriction::NotLinux
    } else if let Some(name) = switches.into_iter().find(|name| has_value(name, "0")) {
        Restriction::Sysctl(name)
    } else if ["/.dockerenv", "/run/.containerenv"].into_iter().any(|path| read_file(path).is_some()) {
        Restriction::Container
    } else if has_value("kernel.apparmor_restrict_unprivileged_userns", "1") {
        Restriction::AppArmor
    } else {
        Restriction::Unknown
    }
}

fn format_remedy(restriction: Restriction, program: &Path) -> String {
    match restriction {
        Restriction::NotLinux => "Run aidlc in a Linux virtual machine, or as a user of its own.".into(),
        Restriction::AppArmor => format!(
            "AppArmor restricts user namespaces. As root, save `abi <abi/4.0>, include <tunables/global> profile aidlc \
             \"{}\" flags=(unconfined) {{ userns, }}` as /etc/apparmor.d/aidlc, and run `apparmor_parser -r /etc/apparmor.d/aidlc`.",
            program.display()
        ),
        Restriction::Sysctl(name) => {
            let value = if name.starts_with("user.") { 15_000 } else { 1 };
            format!("As root, run `sysctl -w {name}={value}`, and add that setting to /etc/sysctl.d.")
        }
        Restriction::Container => "Start the container with `--security-opt seccomp=unconfined --security-opt \
                                   apparmor=unconfined --security-opt systempaths=unconfined`."
            .into(),
        Restriction::Unknown => "Let your user create user, mount and PID namespaces: `unshare --user --map-root-user \
                                 --pid --fork --mount-proc true` must succeed."
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use super::{detect_restriction, format_remedy};

    #[test]
    fn each_system_gets_its_own_remedy() {
        const LINUX: (&str, &str) = ("/proc/sys/kernel/ostype", "Linux\n");
        const APPARMOR: (&str, &str) = ("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n");
        let rows: [(&[(&str, &str)], &str); 5] = [
            (&[], "virtual machine"),
            (&[LINUX, APPARMOR], "profile aidlc \"/opt/bin/aidlc\" flags=(unconfined) { userns, }"),
            (&[LINUX, APPARMOR, ("/.dockerenv", "")], "seccomp=unconfined"),
            (&[LINUX, ("/proc/sys/kernel/unprivileged_userns_clone", "0\n")], "kernel.unprivileged_userns_clone=1"),
            (&[LINUX, ("/proc/sys/user/max_user_namespaces", "9\n")], "unshare --user"),
        ];
        for (files, expected) in rows {
            let read_file = |path: &str| files.iter().find(|(name, _)| *name == path).map(|(_, text)| (*text).into());
            let remedy = format_remedy(detect_restriction(read_file), "/opt/bin/aidlc".as_ref());
            assert!(remedy.contains(expected), "{remedy}");
        }
    }
}
