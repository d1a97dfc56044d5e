//! Tests through the built binary, with real git, SQLite and processes.
//!
//! Those marked `ignore` need real servers and CLIs: `scripts/test-real` installs and runs them.

mod support;

mod agents;
mod approval;
mod approval_triggers;
mod architecture;
mod backlog;
mod backlog_statuses;
mod benchmark;
mod captures;
mod claims;
mod config;
mod config_reload;
mod crashes;
mod damage;
mod dashboard;
mod dry_run;
mod error_scope;
mod forge_checks;
mod forge_contract;
mod forge_rules;
mod forge_verdict;
mod fuzz;
mod gate;
mod gitea;
mod gitea_rules;
mod github;
mod github_ci;
mod github_issues;
mod kills;
mod landing;
mod merge_preconditions;
mod parallel;
mod properties;
mod push_refs;
mod real_agents;
mod release_changelog;
mod release_files;
mod release_init;
mod release_packages;
mod release_versions;
mod released_formats;
mod releases;
mod repository_formats;
mod reverts;
mod roles;
mod scheduling;
mod secrets;
mod setup;
mod state_identity;
mod stop_rules;
mod work_capture;
mod work_submit;
mod workspace;
