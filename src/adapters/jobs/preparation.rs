//! Turns a job order into a spec: its commands, its environment and the files it starts with.

use super::spec::{AGENT, AgentRun, Deadline, JobCommand, OnFailure, SETUP, Spec};
use super::workspace::{JobPaths, Workspace};
use super::{JobDirectory, LocalJobs, passed_on};
use crate::adapters::agent::Metering;
use crate::adapters::git::Worktree;
use crate::config::{Command, Config};
use crate::formats::prompt;
use crate::model::WORK_DIRECTORY;
use crate::model::{
    AttemptId, Digest, ErrorContext, JobKind, JobRequest, Packet, PortError, PortResult, ReleasePlan, Role, Usd,
    VersionBump,
};
use crate::ports::Repository;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const EVIDENCE: &str = "evidence.json";
const PROMPT: &str = "prompt.md";
const NOTES: &str = "notes.md";

fn text(path: &Path) -> String {
    path.display().to_string()
}

type Variables = Vec<(&'static str, String)>;

struct TaskCommand {
    name: String,
    /// None if the config no longer has it.
    command: Option<Command>,
    /// They take precedence over the task's.
    variables: Variables,
}

impl TaskCommand {
    fn new(name: &str, command: Option<Command>) -> Self {
        Self { name: name.into(), command, variables: Vec::new() }
    }
}

/// What sets one kind of task apart from the others.
struct TaskSettings<'a> {
    commands: Vec<TaskCommand>,
    deadline: Deadline,
    /// Variables of aidlc's own.
    variables: Variables,
    /// The owner's variables that these commands get, and setup doesn't.
    listed: &'a [String],
    placeholders: Vec<(&'static str, String)>,
    agent: Option<AgentRun>,
}

impl TaskSettings<'_> {
    fn new(commands: Vec<TaskCommand>, deadline_key: &str, after: Duration) -> Self {
        let deadline = Deadline { key: deadline_key.into(), after };
        Self { commands, deadline, variables: Vec::new(), listed: &[], placeholders: Vec::new(), agent: None }
    }
}

/// One order on its way to a spec.
pub struct Preparation<'a> {
    pub jobs: &'a LocalJobs,
    pub order: &'a JobRequest,
    pub folder: &'a JobDirectory,
    pub workspace: &'a Workspace,
}

impl<'a> Preparation<'a> {
    /// The spec, and the job's environment.
    pub fn finish(&self) -> PortResult<(Spec, BTreeMap<String, String>)> {
        let Self { jobs, order, folder, workspace } = *self;
        let space = &workspace.in_job;
        let mut task = self.get_settings()?;
        let mut env = passed_on(&jobs.env, jobs.config.workspace.env.iter());
        let not_for_setup = task.listed.iter().filter(|name| !env.contains_key(*name)).cloned().collect();
        env.extend(passed_on(&jobs.env, task.listed));
        task.variables.extend([
            ("TMPDIR", text(&space.tmp)),
            ("AIDLC_CACHE", text(&space.cache)),
            ("AIDLC_PORT", free_port()?.to_string()),
        ]);
        task.variables.extend((!order.item.is_stamp()).then(|| ("AIDLC_ITEM", order.item.to_string())));
        env.extend(task.variables.drain(..).map(|(name, value)| (name.to_owned(), value)));
        task.placeholders.extend([
            ("worktree", text(&space.worktree)),
            ("tmp", text(&space.tmp)),
            ("cache", text(&space.cache)),
            ("objects", text(&jobs.mirror.path().join("objects"))),
            ("state_dir", text(&jobs.config.state_dir)),
            ("home", env.get("HOME").cloned().unwrap_or_default()),
        ]);
        let spec = Spec {
            marker: Digest::of(format!("{} {}", folder.0.display(), fastrand::u128(..))).0,
            worktree: workspace.on_host.worktree.clone(),
            commands: self.commands(&mut task, not_for_setup)?,
            deadline: task.deadline,
            interruptible: !matches!(order.task, JobKind::Publish(_)),
            stop_files: jobs.paths.stop_files(),
        };
        Ok((spec, env))
    }

    fn get_settings(&self) -> PortResult<TaskSettings<'a>> {
        let Config { checks, deadlines, release, .. } = &*self.jobs.config;
        Ok(match &self.order.task {
            JobKind::Checks(names) => {
                let commands = names.iter().map(|name| TaskCommand::new(name, checks.get(name).cloned())).collect();
                TaskSettings::new(commands, "checks", deadlines.checks)
            }
            JobKind::Prepare(plan) => TaskSettings {
                variables: self.list_prepare_variables(plan)?,
                ..TaskSettings::new(self.list_prepare_commands(plan)?, "checks", deadlines.checks)
            },
            JobKind::Publish(bump) => {
                let publish = release.find_package(bump.package.as_deref()).and_then(|package| package.publish);
                TaskSettings {
                    variables: self.list_bump_variables(bump, NOTES)?,
                    listed: &release.env,
                    ..TaskSettings::new(vec![TaskCommand::new("publish", publish)], "publish", deadlines.publish)
                }
            }
            JobKind::Agent { attempt, packet, allowance } => self.for_agent(attempt, packet, *allowance)?,
        })
    }

    /// `release.prepare` and setup get the variables of the first package, and every tag.
    fn list_prepare_variables(&self, plan: &ReleasePlan) -> PortResult<Variables> {
        let mut variables = self.list_bump_variables(plan.get_first(), NOTES)?;
        variables.push(("AIDLC_TAGS", plan.list_tags().join(" ")));
        Ok(variables)
    }

    /// Each package's own `prepare`, and then `release.prepare`.
    fn list_prepare_commands(&self, plan: &ReleasePlan) -> PortResult<Vec<TaskCommand>> {
        let release = &self.jobs.config.release;
        let mut commands = Vec::new();
        for (index, bump) in plan.list_bumps().iter().enumerate() {
            if let Some(name) = &bump.package
                && let Some(command) = release.find_package(Some(name)).and_then(|package| package.prepare)
            {
                let variables = self.list_bump_variables(bump, &format!("notes-{index}.md"))?;
                commands.push(TaskCommand { variables, ..TaskCommand::new(&format!("prepare {name}"), Some(command)) });
            }
        }
        if release.prepare.is_some() || commands.is_empty() {
            commands.push(TaskCommand::new("prepare", release.prepare.clone()));
        }
        Ok(commands)
    }

    fn list_bump_variables(&self, bump: &VersionBump, notes_name: &str) -> PortResult<Variables> {
        let notes = self.jobs.mirror.read_notes(&self.order.checkout.commit, &vec![bump.clone()])?;
        let mut variables = vec![
            ("AIDLC_VERSION", bump.version.to_string()),
            ("AIDLC_TAG", bump.tag.clone()),
            ("AIDLC_NOTES", text(&self.provide(notes_name, &(notes + "\n"))?)),
        ];
        if let Some(name) = &bump.package
            && let Some(package) = self.jobs.config.release.find_package(Some(name))
        {
            let path = if package.path.is_empty() { ".".into() } else { package.path };
            variables.extend([("AIDLC_PACKAGE", name.clone()), ("AIDLC_PACKAGE_PATH", path)]);
        }
        Ok(variables)
    }

    fn for_agent(&self, attempt: &AttemptId, packet: &Packet, allowance: Usd) -> PortResult<TaskSettings<'a>> {
        let config = &*self.jobs.config;
        let profile = config.profile_for(packet);
        if packet.role == Role::Reviewer {
            self.provide(prompt::DIFF, &self.jobs.mirror.diff(self.order.checkout)?)?;
        }
        let provide_redacted = |name, content: String| self.provide(name, &self.jobs.env.redactor().redact(&content));
        let fragment_rule = self.jobs.mirror.read_fragment_rule(self.order.checkout.base, &packet.item)?;
        let prompt = prompt::write(packet, &format!("{WORK_DIRECTORY}/{EVIDENCE}"), fragment_rule.as_deref());
        let prompt = provide_redacted(PROMPT, prompt)?;
        let packet_file =
            provide_redacted("packet.json", serde_json::to_string_pretty(packet).context("write the packet")?)?;
        let evidence = self.workspace.in_job.worktree.join(WORK_DIRECTORY).join(EVIDENCE);
        let metering = Metering {
            format: profile.format,
            allowance,
            assumed: profile.assumed_usd,
            prices: profile.prices.clone(),
        };
        Ok(TaskSettings {
            variables: vec![
                ("AIDLC_ATTEMPT", attempt.to_string()),
                ("AIDLC_ROLE", packet.role.to_string()),
                ("AIDLC_PACKET", text(&packet_file)),
                ("AIDLC_EVIDENCE", text(&evidence)),
            ],
            listed: &profile.env,
            placeholders: vec![("prompt_file", text(&prompt)), ("budget_usd", f64::from(allowance).to_string())],
            // Setup could replace the worktree's copy with a link to a hidden file.
            agent: Some(AgentRun {
                prompt: self.folder.path(PROMPT),
                metering,
                progress_deadline: config.deadlines.progress,
            }),
            ..TaskSettings::new(vec![TaskCommand::new(AGENT, profile.command.clone())], "hard", config.deadlines.hard)
        })
    }

    /// Writes a file for the job, and a copy in the job's folder, since the job can change its own. Returns the job's path.
    fn provide(&self, name: &str, content: &str) -> PortResult<PathBuf> {
        let locate = |paths: &JobPaths| paths.worktree.join(WORK_DIRECTORY).join(name);
        let own = locate(&self.workspace.on_host);
        let written = std::fs::write(self.folder.path(name), content).and_then(|()| std::fs::write(&own, content));
        written.context(format_args!("write {name}")).map(|()| locate(&self.workspace.in_job))
    }

    /// Setup, the baseline where one is needed, and then the task's own commands.
    fn commands(&self, task: &mut TaskSettings, not_for_setup: Vec<String>) -> PortResult<Vec<JobCommand>> {
        let Self { jobs, order, folder, workspace: Workspace { on_host: space, skips_setup, .. } } = *self;
        let workspace = &jobs.config.workspace;
        let setup = workspace.setup.as_ref().filter(|_| !skips_setup);
        let wrapper = workspace.wrapper.as_ref().map(|wrapper| wrapper.prefix(&task.placeholders)).unwrap_or_default();
        let bare = |command: &Command| command.argv(&task.placeholders);
        let wrapped = |command: &Command| [wrapper.clone(), bare(command)].concat();
        let mut commands = Vec::new();
        if let Some(setup) = setup {
            let on_failure = match order.task {
                JobKind::Agent { .. } if order.checkout.is_empty() => OnFailure::BlameSetup,
                JobKind::Agent { .. } => OnFailure::GoOn,
                _ => OnFailure::Fail,
            };
            commands.push(JobCommand { withheld: not_for_setup, on_failure, ..JobCommand::new(SETUP, wrapped(setup)) });
        }
        let is_harvested = matches!(order.task, JobKind::Agent { .. } | JobKind::Prepare(_));
        if is_harvested && (setup.is_some() || jobs.mirror.has_path(order.checkout.commit, ".gitattributes")?) {
            let tree =
                Worktree { folder: &space.worktree, index: &folder.path(JobDirectory::INDEX), work: order.checkout };
            let baseline = JobCommand::new("baseline", jobs.mirror.baseline_command(tree)?);
            commands.push(JobCommand {
                log: JobDirectory::BASELINE.into(),
                on_failure: OnFailure::GoOn,
                runs_on_host: true,
                ..baseline
            });
        }
        for TaskCommand { name, command, variables } in &task.commands {
            let command = command
                .as_ref()
                .ok_or_else(|| PortError::local(format!("the config no longer has a command for `{name}`")))?;
            let argv = if matches!(order.task, JobKind::Publish(_)) { bare(command) } else { wrapped(command) };
            let variables = variables.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect();
            commands.push(match task.agent.take() {
                None => JobCommand { variables, ..JobCommand::new(name, argv) },
                agent => JobCommand { log: JobDirectory::LOG.into(), agent, ..JobCommand::new(name, argv) },
            });
        }
        Ok(commands)
    }
}

fn free_port() -> PortResult<u16> {
    let address = std::net::TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr());
    Ok(address.context("find a free port")?.port())
}
