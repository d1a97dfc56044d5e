//! What `strict` adds: a private HOME with only the toolchains and the agent's login, and no shared writes.

use super::{JobDirectories, Planner};
use crate::adapters::isolation::catalog;
use crate::adapters::isolation::mount_plan::Access;
use crate::util::files::resolve_links;
use std::fs;
use std::path::Path;

impl Planner<'_> {
    pub(super) fn restrict_to_job(&mut self, program: &Path, job: &JobDirectories) {
        self.plan.is_read_only = true;
        let private_home = job.storage.join("home");
        let _ = fs::create_dir(&private_home);
        self.expand(catalog::DOWNLOADS).iter().for_each(|path| self.add_layer(path, job));
        let home = self.home.clone();
        self.add_rule(&home, Access::Bind { source: private_home, is_writable: true });
        let mut sockets = self.expand(catalog::CONTAINER_SOCKETS);
        sockets.extend(self.env.get("DOCKER_HOST").and_then(|host| Some(host.strip_prefix("unix://")?.into())));
        sockets.iter().for_each(|path| self.hide(path));

        let mut toolchains =
            [self.expand(catalog::TOOLCHAINS), self.list_command_files(), vec![program.into()]].concat();
        for directory in self.list_path_directories() {
            // A prefix keeps a program's libraries beside its `bin`, and npm keeps packages above `.bin`.
            let prefix = directory.parent().unwrap_or(&directory);
            toolchains.extend(["lib", "libexec", "pyvenv.cfg"].map(|name| prefix.join(name)));
            toolchains.push(if directory.ends_with(".bin") { prefix.into() } else { directory.clone() });
        }
        // Only the file that a link leads to is shown, since its directory may hold anything.
        toolchains.extend(self.list_linked_programs());
        for path in toolchains {
            let (physical, _) = resolve_links(&path);
            let is_layer = matches!(self.plan.rules.get(&physical), Some(Access::Layer { .. }));
            if !is_layer
                && !resolve_links(&home).0.starts_with(&physical)
                && (self.is_concealed(&physical) || path.starts_with(&home))
            {
                self.reveal(&path, false);
            }
        }
        job.agent_settings.iter().for_each(|path| self.reveal(path, true));
    }
}
