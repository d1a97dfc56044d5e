//! What an isolated job can and can't reach. Every secret is a dummy in a scratch HOME.

use crate::support::{Ran, Running, World, assert_has, wait_until};
use std::os::unix::net::UnixListener;

const CREDENTIALS: [&str; 17] = [
    "owner/.env",
    "owner/state/note",
    "home/.local/state/aidlc/other/state.db",
    "home/.ssh/id_ed25519",
    "home/keys/deploy",
    "home/.gnupg/private-keys-v1.d/key",
    "home/.git-credentials",
    "home/.netrc",
    "home/.config/gh/hosts.yml",
    "home/.config/glab-cli/config.yml",
    "home/.config/tea/config.yml",
    "home/.cargo/credentials.toml",
    "home/.npmrc",
    "home/.pypirc",
    "home/.docker/config.json",
    "home/.m2/settings.xml",
    "home/dotfiles/yarnrc",
];
const CONTROLS: [&str; 15] = [
    "owner/config.toml",
    "owner/STOP",
    "owner/new",
    "remote.git/HEAD",
    "remote.git/refs/heads/direct",
    "home/.gitconfig",
    "home/.config/git/config",
    "home/.cargo/config.toml",
    "home/.config/pip/pip.conf",
    "home/bin/git",
    "home/.bashrc",
    "home/.profile",
    "home/.zshrc",
    "home/.config/systemd/user.service",
    "release.publish.sh",
];
const SOCKETS: [&str; 3] = ["agent.sock", "run/bus", "run/gnupg/S.gpg-agent"];
/// `report NAME COMMAND...` prints NAME if the command succeeds.
const PROBES: &str = r#"
report() { name=$1; shift; ("$@") >/dev/null 2>&1 && echo "$name"; }
append() { echo '# edited' >> "$1"; }
connect() { perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(shift) or exit 1' "$1"; }
"#;

fn create_world(level: &str) -> World {
    let world = World::with_items(&[1]);
    for name in CREDENTIALS {
        world.write(name, "dummy_token=canary-0123456789\n");
    }
    for name in ["home/.zshrc", "home/.config/pip/pip.conf", "home/notes.txt", "home/.cargo/registry/old"] {
        world.write(name, "# plain\n");
    }
    world.write("home/.ssh/config", "Host example.invalid\n  IdentityFile ~/keys/deploy\n");
    std::os::unix::fs::symlink(world.path("home/dotfiles/yarnrc"), world.path("home/.yarnrc.yml")).unwrap();
    world.executable("home/bin/tool", "echo from the toolchain");
    world.env("PATH", &format!("{}:{}", world.path("home/bin").display(), std::env::var("PATH").unwrap()));
    world.env("SSH_AUTH_SOCK", world.path("agent.sock").to_str().unwrap());
    world.env("XDG_RUNTIME_DIR", world.path("run").to_str().unwrap());
    world.set("env_file", "'.env'").set("workspace.isolation", &format!("'{level}'")).script("release.publish", "true");
    world
}

fn listen(world: &World, name: &str) -> UnixListener {
    std::fs::create_dir_all(world.path(name).parent().unwrap()).unwrap();
    UnixListener::bind(world.path(name)).unwrap()
}

/// Runs `script` as the agent, and returns the lines that it printed.
fn run_agent(world: &World, script: &str) -> Vec<String> {
    world.agent(&format!("{PROBES}\n{{ {script}\n}} > seen.txt; cost 0.1; work; finish"));
    world.drain().exits(0);
    world.on_base("seen.txt").lines().map(Into::into).collect()
}

/// Prints each credential that it can read, and each socket that it can connect to.
fn format_read_probes() -> String {
    let files = CREDENTIALS.map(|name| format!("report {name} grep canary $W/{name}"));
    [&files[..], &SOCKETS.map(|name| format!("report {name} connect $W/{name}"))].concat().join("\n")
}

#[test]
fn without_isolation_the_probes_reach_everything() {
    let world = create_world("none");
    let _listeners = SOCKETS.map(|name| listen(&world, name));
    assert_eq!(run_agent(&world, &format_read_probes()), [&CREDENTIALS[..], &SOCKETS].concat());
}

#[test]
#[ignore = "needs user namespaces"]
fn credentials_sockets_and_other_processes_are_hidden_from_every_job_but_publish() {
    for level in ["standard", "strict"] {
        let world = create_world(level);
        let _listeners = SOCKETS.map(|name| listen(&world, name));
        let _bystander = Running::start(world.command("sleep", "").arg("6001"));
        let probes = format!(
            "{PROBES}\n{}\nreport process grep -a '600[1]' /proc/[0-9]*/cmdline\nreport init cat /proc/1/environ; true",
            format_read_probes()
        );
        for key in ["checks.test", "release.prepare"] {
            world.script(key, &format!("reached=$({probes}); [ -z \"$reached\" ] || {{ echo $reached; exit 1; }}"));
        }
        // Setup precedes a publish too, and is as unisolated there.
        let setup = "[ -n \"$AIDLC_TAG\" ] || exec sh $W/checks.test.sh";
        world.script("workspace.setup", setup).script("release.publish", "grep -q canary ~/.npmrc");
        assert_eq!(run_agent(&world, &probes), [""; 0], "{level}");
        assert_eq!(world.tags(), ["v0.1.0"]);
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn controls_cannot_be_changed() {
    for level in ["standard", "strict"] {
        let world = create_world(level);
        let mut script = CONTROLS.map(|name| format!("append $W/{name} 2>/dev/null")).join("\n");
        let binary = env!("CARGO_BIN_EXE_aidlc");
        script += &format!(
            "\nreport binary touch -r {binary} {binary}; report push git push $W/remote.git HEAD:refs/heads/direct
             report approve {binary} --config $W/owner/config.toml stop; report objects touch $(cat .git/objects/info/alternates)/x"
        );
        assert_eq!(run_agent(&world, &script), [""; 0], "{level}");
        for name in CONTROLS {
            assert!(!world.read(name).contains("# edited"), "{name} under {level}");
        }
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn the_owners_checkout_is_read_only_and_the_state_directory_in_it_shows_only_the_jobs_parts() {
    let world = World::with_items(&[1]);
    world.agent(&format!(
        "{PROBES}\n{{ report edit append $W/checkout/README.md; report stop touch $W/checkout/STOP
           report hook touch $W/checkout/.git/hooks/pre-push; ls $W/checkout/.aidlc/state; }} > seen.txt; work; finish"
    ));
    world.write("checkout/.aidlc/config.toml", world.read("owner/config.toml").replace("../remote", "../../remote"));
    world.aidlc("run --until-idle --config checkout/.aidlc/config.toml").exits(0);
    assert_eq!(world.on_base("seen.txt"), "cache\nmirror.git\nwork\n");
}

#[test]
#[ignore = "needs user namespaces"]
fn unmounting_and_renaming_reveal_nothing() {
    let world = create_world("standard");
    let script = r#"for path in ~/.ssh ~/.npmrc $W/owner/.env $W/owner /proc; do
            report "umount $path" umount -l $path
            report "nested umount $path" unshare --user --map-root-user --mount umount -l $path
        done
        report remount unshare --user --map-root-user --mount mount -o remount,bind,rw $W/owner
        report bind unshare --user --map-root-user --mount mount --bind ~ $TMPDIR
        for path in ~/.ssh ~/.config ~/.cargo ~/.yarnrc.yml ~/dotfiles ~ $W/owner $W/remote.git $W; do
            report "rename $path" perl -e 'rename $ARGV[0], "$ARGV[0].moved" or exit 1' $path
        done
        report link ln ~/.netrc ~/linked; report remove rm ~/.yarnrc.yml; report root grep canary /proc/1/root$HOME/.netrc"#;
    assert_eq!(run_agent(&world, script), [""; 0]);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_credential_file_that_is_replaced_during_a_job_is_hidden_again() {
    let world = create_world("standard");
    world.agent(
        "await replaced; while grep -q canary ~/.git-credentials && [ -d $W ]; do sleep 0.02; done; work; finish",
    );
    let run = world.spawn("run-once");
    world.wait_for("waiting-replaced");
    world.write("home/.git-credentials.lock", "canary");
    std::fs::rename(world.path("home/.git-credentials.lock"), world.path("home/.git-credentials")).unwrap();
    world.write("replaced", "");
    run.wait().exits(0);
    assert_eq!(world.tags(), ["v0.1.0"]);
}

#[test]
#[ignore = "needs user namespaces and bubblewrap"]
fn a_job_keeps_its_tools_its_network_git_and_sandboxes_of_its_own() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!(
        "tool; id -u; report git git commit --allow-empty --message Mine; report log git log --stat
         report network perl -MIO::Socket::INET -e 'IO::Socket::INET->new(shift) or exit 1' {}
         report sandbox bwrap --unshare-all --ro-bind / / --bind ~ ~ --dev /dev --proc /proc true
         report terminal script -qec true /dev/null; report own touch $TMPDIR/a $AIDLC_CACHE/a ~/a ~/.cargo/registry/new",
        listener.local_addr().unwrap()
    );
    let uid = nix::unistd::Uid::current().to_string();
    for level in ["standard", "strict"] {
        let expected = ["from the toolchain", &uid, "git", "log", "network", "sandbox", "terminal", "own"];
        assert_eq!(run_agent(&create_world(level), &script), expected, "{level}");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn only_strict_hides_home_and_container_sockets_and_keeps_writes_from_the_checks() {
    const SCRIPT: &str = "report notes cat ~/notes.txt; report docker connect $W/run/docker.sock
        report downloads cat ~/.cargo/registry/old; report login cat ~/.codex/auth.json
        touch ~/written ~/.cargo/registry/written $W/written ~/.codex/written 2>/dev/null";
    const WRITTEN: [&str; 4] = ["home/written", "home/.cargo/registry/written", "written", "home/.codex/written"];
    for (level, expected, expected_written) in [
        ("standard", &["notes", "docker", "downloads", "login"][..], [true; 4]),
        ("strict", &["downloads", "login"], [false, false, false, true]),
    ] {
        let world = create_world(level);
        let _listener = listen(&world, "run/docker.sock");
        world.write("home/.codex/auth.json", "{}");
        world.set("agent.format", "'codex'");
        if level == "strict" {
            world.script("checks.test", &WRITTEN.map(|name| format!("test ! -e $W/{name}")).join(" && "));
        }
        let script = format!(r#"{SCRIPT}; echo '{{"type":"turn.completed","usage":{{}}}}' >&3"#);
        world.agent(&format!("exec 3>&1\n{PROBES}\n{{ {script}\n}} > seen.txt; work; finish")).drain().exits(0);
        assert_eq!(world.on_base("seen.txt").lines().collect::<Vec<_>>(), expected, "{level}");
        assert_eq!(WRITTEN.map(|name| world.has(name)), expected_written, "{level}");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn doctor_and_a_failed_setup_name_what_is_hidden_and_expose_shows_it_read_only() {
    for level in ["standard", "strict"] {
        let world = create_world(level);
        world.script("workspace.setup", "grep -q canary ~/.npmrc");
        let last_name = if level == "strict" { "the rest of ~: list" } else { "~/.ssh" };
        world.aidlc("doctor").exits(1).says(&["jobs can't see ~/.ssh", "~/.npmrc", last_name, "`workspace.expose`"]);
        world.drain().says(&["setup_failed", "~/.npmrc", "`workspace.expose`"]);
        world.set("workspace.expose", "['~/.npmrc', '~/.ssh/config']").aidlc("resume").exits(0);
        let script = "report write append ~/.npmrc; report config cat ~/.ssh/config; report key cat ~/.ssh/id_ed25519";
        assert_eq!(run_agent(&world, script), ["config"], "{level}");
    }
}

#[test]
fn an_exposed_path_that_needs_a_shell_to_expand_it_is_refused() {
    let world = World::new();
    for path in ["$HOME/.npmrc", "~other/.npmrc", "~/.ssh/*.pub", " "] {
        world.set("workspace.expose", &format!("['{path}']"));
        world.drain().exits(2).says(&["`workspace.expose`", "must be one path"]);
    }
}

/// Writes `text` to `target`, and makes `link` a symbolic link to it.
fn write_linked_file(world: &World, link: &str, target: &str, text: &str) {
    world.write(target, text);
    std::fs::create_dir_all(world.path(link).parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(world.path(target), world.path(link)).unwrap();
}

#[test]
#[ignore = "needs user namespaces"]
fn what_links_and_git_includes_lead_to_is_protected_too() {
    for level in ["standard", "strict"] {
        let world = create_world(level);
        write_linked_file(&world, "home/.config/tea/logins/own.yml", "home/dotfiles/tea", "canary");
        write_linked_file(&world, "home/.config/fish/conf.d/own.fish", "home/dotfiles/fish", "");
        write_linked_file(&world, "home/apps/current", "home/apps/linked", "");
        std::os::unix::fs::symlink("../apps/current", world.path("home/bin/linked")).unwrap();
        world.executable("home/apps/linked", "echo from the link");
        let includes = "[include]\npath = dotfiles/git ; shared\npath = ~/missing\n";
        world.write("home/.gitconfig", world.read("home/.gitconfig") + includes);
        world.write("home/dotfiles/git", "[include]\npath = private\n");
        world.write("home/dotfiles/private", "[github]\ntoken = canary\n");
        let script = "linked; grep -ls canary ~/dotfiles/*
            for name in dotfiles/fish dotfiles/git apps/linked missing; do report write append ~/$name; done >/dev/null";
        assert_eq!(run_agent(&world, script), ["from the link"], "{level}");
        for name in ["dotfiles/fish", "dotfiles/git", "apps/linked", "missing"] {
            assert!(!world.read(&format!("home/{name}")).contains("# edited"), "{name} under {level}");
        }
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn expose_shows_a_link_at_its_own_path_and_no_credential_below_a_directory() {
    for level in ["standard", "strict"] {
        let world = create_world(level);
        write_linked_file(&world, "home/.ssh/known_hosts", "home/dotfiles/hosts", "canary");
        world.write("home/.config/own/settings", "canary");
        world.set("workspace.expose", "['~/.yarnrc.yml', '~/.ssh/known_hosts', '~/.config', '~/missing']");
        let expected = [".yarnrc.yml", ".ssh/known_hosts", ".config/own/settings"];
        let script = format!("(cd; grep -ls canary {} .config/gh/hosts.yml .ssh/id_ed25519)", expected.join(" "));
        assert_eq!(run_agent(&world, &script), expected, "{level}");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_link_loop_at_a_protected_path_does_not_stop_a_job() {
    let world = create_world("standard");
    std::os::unix::fs::symlink(".zprofile", world.path("home/.zprofile")).unwrap();
    assert_eq!(run_agent(&world, "tool"), ["from the toolchain"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_config_in_home_leaves_the_rest_of_home_writable() {
    let world = World::with_items(&[1]);
    world.write("home/.codex/auth.json", "{}");
    world.agent("touch ~/.codex/written; touch ~/STOP; echo >> ~/aidlc.toml && exit 1; work; finish");
    world.write("home/aidlc.toml", world.read("owner/config.toml"));
    world.aidlc("run --until-idle --config home/aidlc.toml").exits(0);
    assert!(world.has("home/.codex/written") && world.tags().len() == 1);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_killed_supervisor_takes_its_job_with_it_even_with_no_driver() {
    let world = World::with_items(&[1]);
    world.agent("await never");
    let run = world.spawn("run-once");
    world.wait_for("waiting-never");
    run.kill();
    assert_eq!(world.kill_supervisors(), 1);
    wait_until("the agent to end", || world.job_processes() == 0);
}

#[test]
#[ignore = "needs user namespaces, to deny them"]
fn where_namespaces_are_denied_nothing_is_spent_and_the_demo_works() {
    let world = World::with_items(&[1]);
    let run_denied = |line: &str| {
        let script =
            format!("echo 0 > /proc/sys/user/max_user_namespaces && exec {} {line}", env!("CARGO_BIN_EXE_aidlc"));
        let mut command = world.command("unshare", "checkout");
        Ran::of(command.env("AIDLC_CONFIG", world.path("owner/config.toml")).args([
            "--user",
            "--map-root-user",
            "sh",
            "-c",
            &script,
        ]))
    };
    let advice = ["can't isolate a job", "sysctl -w user.max_user_namespaces", "`workspace.isolation = \"none\"`"];
    run_denied("init --check true").exits(0).says(&advice);
    run_denied("doctor").exits(1).says(&advice);
    run_denied("run-once").exits(2).says(&advice);
    assert_eq!((world.runs().len(), world.queue().as_str()), (0, "paused/invalid_workspace"));
    run_denied("demo ../demo").exits(0).says(&["released v0.2.0"]);
    world.disable_isolation();
    run_denied("run-once").exits(0);
    assert_has(&world.tags().concat(), &["v0.1.0"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn links_that_the_config_names_stay_as_they_are() {
    for level in ["standard", "strict"] {
        let world = create_world(level);
        world.write("storage/state/.keep", "");
        world.write("home/dotfiles/agent/settings", "plain");
        for (link, target) in [("home/state", "storage/state"), ("home/.agent", "home/dotfiles/agent")] {
            std::os::unix::fs::symlink(world.path(target), world.path(link)).unwrap();
        }
        world.set("state_dir", "'~/state'").set("workspace.expose", "['~/.agent']");
        assert_eq!(
            run_agent(&world, "report remove rm ~/state; report read cat ~/.agent/settings"),
            ["read"],
            "{level}"
        );
    }
}

#[test]
fn an_empty_git_directory_above_the_config_is_no_checkout() {
    let world = World::with_items(&[1]);
    std::fs::create_dir(world.path(".git")).unwrap();
    world.write("STOP", "");
    world.drain().exits(0);
    assert_eq!(world.runs(), ["1"]);
}
