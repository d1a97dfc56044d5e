//! Secret detection and redaction.

use crate::support::{World, assert_has};

const DUMMY_SECRET: &str = "dummy/Zq81+xK4&mW7=";

fn write_env_file(world: &World, content: &str) {
    world.write("owner/.env", content);
    world.set("env_file", "'.env'");
}

#[test]
fn encoded_secrets_are_held_and_redacted() {
    let forms = [
        r"dummy\/Zq81+xK4\u0026mW7=".to_owned(),
        "dummy%2fZq81%2BxK4%26mW7%3D".to_owned(),
        base64::Engine::encode(&base64::engine::general_purpose::STANDARD, format!("user:{DUMMY_SECRET}")),
    ];
    let world = World::with_items(&[1, 2, 3]);
    for (id, form) in (1..).zip(&forms) {
        world.write(&format!("form-{id}"), format!("value: {form}\n"));
    }
    world.env("deployToken3", DUMMY_SECRET).agent("cost 0.1; tee settings.yml < $W/form-$AIDLC_ITEM; finish");
    world.drain().exits(3);
    for (id, form) in (1..).zip(&forms) {
        assert_eq!(world.state(id), "held/secret");
        let log = world.aidlc(&format!("logs {id}")).exits(0).says(&["[redacted deployToken3]"]).stdout;
        assert!(!log.contains(form));
    }
}

#[test]
fn a_random_env_file_value_is_secret_and_paths_and_words_are_not() {
    let world = World::with_items(&[1, 2]);
    write_env_file(&world, "LICENSE=h7Qk2Zp9Xw4Lm8Rt\nTLS_KEY=/missing/tls/server.pem\nDB_PASSWORD=postgres\n");
    world.set("agent.env", "['LICENSE', 'TLS_KEY', 'DB_PASSWORD']");
    world.agent(
        "cost 0.1; echo $TLS_KEY $DB_PASSWORD > out.txt; [ $AIDLC_ITEM = 1 ] || echo $LICENSE > out.txt; finish",
    );
    world.drain().exits(3);
    assert_eq!([world.state(1), world.state(2)], ["done", "held/secret"]);
}

#[test]
fn a_minted_token_is_secret_before_its_first_use_and_an_idle_run_mints_none() {
    let world = World::new();
    world.script("repo.token_command", "echo run >> $W/mints; echo dummy-minted-value");
    world.agent("cost 0.1; echo dummy-minted-value | tee out.txt; finish").drain().exits(0);
    assert!(!world.has("mints"));
    world.item(1, "");
    world.drain().exits(3);
    assert_eq!([world.state(1), world.read("mints")], ["held/secret", "run\n"]);
    world.aidlc("logs 1").exits(0).says(&["[redacted the forge token]"]);
}

#[test]
fn only_network_commands_get_the_token() {
    let (world, github) = crate::github::on_github(&[1]);
    let token = github.model().token.clone();
    let git = which::which("git").unwrap();
    let record = "env | grep -e \"$(cat $W/token)\" -e dummy-registry-value | sed \"s|^|$name |\" >> $W/exposed";
    let find_name = "name=local; for arg; do case $arg in fetch|push|ls-remote) name=network;; esac; done";
    world.write("token", &token);
    world.executable("bin/git", &format!("{find_name}\n{record}\nexec '{}' \"$@\"", git.display()));
    world.script("notify.command", &format!("name=notifier; {record}; touch $W/notified"));
    let mut command = world.set("release.env", "['REGISTRY']").prepare("run --until-idle");
    command.env("REGISTRY", "dummy-registry-value").env("ALIAS", format!("Bearer {token}"));
    command.env("PATH", format!("{}:{}", world.path("bin").display(), std::env::var("PATH").unwrap()));
    crate::support::Ran::of(&mut command).exits(0);
    let exposed = world.read("exposed");
    assert!(world.has("notified") && exposed.contains(&token), "{exposed}");
    assert!(exposed.lines().all(|line| line.starts_with("network ") && !line.contains("REGISTRY")), "{exposed}");
}

#[test]
fn an_env_file_value_is_whole_or_its_line_is_refused() {
    let world = World::with_items(&[1]);
    world.set("agent.env", "['HASH']").agent("cost 0.1; printf %s \"$HASH\" > $W/received; work; finish");
    write_env_file(&world, "# hashes\n\nHASH=dummy${HOME}\n");
    let stderr = world.drain().exits(2).stderr;
    assert_has(&stderr, &[".env:3", "single quotes"]);
    assert!(!stderr.contains("dummy"));
    write_env_file(&world, "export HASH=\"$2b$12$dummy#value$\"\r\n");
    world.drain().exits(0);
    assert_eq!(world.read("received"), "$2b$12$dummy#value$");
}
