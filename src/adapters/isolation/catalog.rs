//! Where the usual tools keep their credentials, settings and downloads.
//!
//! Each list is separated by white space. An entry is absolute, or starts with `~` or a `$VARIABLE`. One that ends with
//! `!` is created empty if it is missing, as a directory if it ends with `/!`, since a job could otherwise create it.

use crate::util::text::pattern;
use regex_lite::Regex;
use std::sync::LazyLock;

/// The values of variables that are not set.
pub const VARIABLE_DEFAULTS: [(&str, &str); 8] = [
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
    ("CARGO_HOME", ".cargo"),
    ("RUSTUP_HOME", ".rustup"),
    ("GOPATH", "go"),
    ("ZDOTDIR", ""),
];

/// Hidden.
pub const CREDENTIALS: &str =
    "~/.ssh/! ~/.gnupg $GNUPGHOME ~/.git-credentials $XDG_CONFIG_HOME/git/credentials ~/.netrc
    $XDG_CONFIG_HOME/gh $GH_CONFIG_DIR $XDG_CONFIG_HOME/glab-cli $GLAB_CONFIG_DIR $XDG_CONFIG_HOME/tea ~/.tea
    $CARGO_HOME/credentials $CARGO_HOME/credentials.toml ~/.pypirc ~/.gem/credentials $XDG_DATA_HOME/gem/credentials
    $XDG_CONFIG_HOME/pypoetry/auth.toml $XDG_DATA_HOME/uv/credentials $XDG_DATA_HOME/python_keyring
    $XDG_DATA_HOME/keyrings ~/.password-store ~/.docker/config.json $DOCKER_CONFIG/config.json
    $XDG_CONFIG_HOME/containers/auth.json $XDG_RUNTIME_DIR/containers/auth.json";

/// Hidden: agents that hold keys, and services that would start a process outside the namespaces.
pub const SOCKETS: &str = "$SSH_AUTH_SOCK $XDG_RUNTIME_DIR/bus $XDG_RUNTIME_DIR/systemd $XDG_RUNTIME_DIR/gnupg
    $XDG_RUNTIME_DIR/keyring $XDG_RUNTIME_DIR/gcr $XDG_RUNTIME_DIR/openssh_agent $XDG_RUNTIME_DIR/ssh-agent.socket
    ~/.git-credential-cache $XDG_CACHE_HOME/git/credential ~/.1password";

/// Hidden from root's jobs, which these sockets would obey.
pub const ROOT_SOCKETS: &str = "/run/systemd/private /run/dbus/system_bus_socket /etc/ssh";

/// Hidden under `strict`.
pub const CONTAINER_SOCKETS: &str = "/run/docker.sock /var/run/docker.sock /run/docker /run/containerd /run/podman
    /run/crio /var/lib/lxd/unix.socket /var/lib/incus/unix.socket /var/snap/lxd/common/lxd/unix.socket $XDG_RUNTIME_DIR";

/// Read-only, and hidden if they hold a credential.
pub const SETTINGS: &str = "~/.gitconfig! $XDG_CONFIG_HOME/git/! $XDG_CONFIG_HOME/git/config $GIT_CONFIG_GLOBAL
    /etc/gitconfig ~/.npmrc! $NPM_CONFIG_USERCONFIG $npm_config_userconfig ~/.yarnrc ~/.yarnrc.yml ~/.bunfig.toml
    $XDG_CONFIG_HOME/pnpm/rc $CARGO_HOME/config $CARGO_HOME/config.toml! $RUSTUP_HOME/settings.toml ~/.pip/pip.conf
    $XDG_CONFIG_HOME/pip/pip.conf /etc/pip.conf $XDG_CONFIG_HOME/uv/uv.toml $XDG_CONFIG_HOME/pypoetry/config.toml
    ~/.condarc ~/.gemrc ~/.bundle/config ~/.m2/settings.xml ~/.gradle/gradle.properties ~/.gradle/init.d
    ~/.nuget/NuGet/NuGet.Config $XDG_CONFIG_HOME/go/env";

/// Read-only: what a shell or a scheduler runs.
pub const STARTUP_FILES: &str = "~/.profile! ~/.bashrc! ~/.bash_profile ~/.bash_login ~/.bash_logout ~/.bash_aliases
    ~/.bashrc.d $ZDOTDIR/.zshenv $ZDOTDIR/.zprofile $ZDOTDIR/.zshrc $ZDOTDIR/.zlogin $ZDOTDIR/.zlogout ~/.pam_environment
    $XDG_CONFIG_HOME/fish $XDG_CONFIG_HOME/environment.d $XDG_CONFIG_HOME/autostart $CARGO_HOME/env
    $XDG_CONFIG_HOME/systemd/! $XDG_DATA_HOME/systemd /etc/profile /etc/profile.d /etc/bash.bashrc /etc/systemd
    /etc/crontab /etc/cron.d /etc/cron.hourly /etc/cron.daily /var/spool/cron";

/// Visible and read-only under `strict`.
pub const TOOLCHAINS: &str = "$RUSTUP_HOME $NVM_DIR ~/.nvm $PYENV_ROOT ~/.pyenv $JAVA_HOME $GOROOT ~/.volta ~/.asdf
    ~/.sdkman ~/.rbenv ~/.rvm ~/.deno ~/.dotnet ~/.ghcup ~/.opam ~/.local/lib ~/.local/pipx $XDG_DATA_HOME/pipx
    $XDG_DATA_HOME/uv $XDG_DATA_HOME/mise $XDG_DATA_HOME/fnm $XDG_DATA_HOME/claude $XDG_RUNTIME_DIR/fnm_multishells";

/// Private layers under `strict`.
pub const DOWNLOADS: &str = "/tmp /var/tmp /dev/shm $CARGO_HOME ~/.npm $XDG_DATA_HOME/pnpm ~/.yarn ~/.bun $GOPATH/pkg
    $XDG_CACHE_HOME/uv $XDG_CACHE_HOME/pip $XDG_CACHE_HOME/yarn $XDG_CACHE_HOME/node $XDG_CACHE_HOME/ms-playwright
    ~/.m2/repository ~/.gradle/caches ~/.gradle/wrapper ~/.nuget/packages";

/// Whether the text of a settings file has a token or a password, as opposed to a reference to a variable.
pub fn has_credential(text: &str) -> bool {
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?im)(_auth|authident|token|password|passphrase|secret|extraheader|api[-_]?key|^bundle_\w+__com)["']?[ \t]*[=:>][ \t]*["']?[^\s$"'<]"#,
        )
    });
    static USER_IN_URL: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"https?://([^/\s:@]*:[^/\s@$]+|[\w-]{20,})@|ClearTextPassword"));
    ASSIGNMENT.is_match(text) || USER_IN_URL.is_match(text)
}

#[cfg(test)]
mod tests {
    use super::has_credential;

    #[test]
    fn only_a_literal_secret_is_a_credential() {
        for (text, expected) in [
            ("registry=https://mirror.example.invalid/\n", false),
            ("//mirror.example.invalid/:_authToken=${NPM_TOKEN}\n", false),
            ("//mirror.example.invalid/:_authToken=dummy\r\n", true),
            ("npmAuthToken: \"dummy\"\n", true),
            ("[registries.own]\ncredential-provider = \"cargo:token\"\n", false),
            ("[registries.own]\ntoken = 'dummy'\n", true),
            ("[url \"https://oauth2:dummy@example.invalid/\"]\n", true),
            ("[url \"ssh://git@example.invalid/\"]\n[user]\nemail = a@example.invalid\n", false),
            ("[http]\n\textraHeader = Authorization: Bearer dummy\n", true),
            ("<server><password>dummy</password></server>", true),
            ("<server><password>${env.KEY}</password></server>", false),
        ] {
            assert_eq!(has_credential(text), expected, "{text}");
        }
    }
}
