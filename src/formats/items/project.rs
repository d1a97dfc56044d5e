//! How a backlog folder is laid out, and what its statuses mean.

use super::yaml;
use crate::config::Config;
use crate::model::{ItemId, Origin, Status, same_word};
use crate::util::files::Files;
use crate::util::text::{format_list, without_bom};

/// The statuses that mean done in any project, the clearest first.
const DONE_WORDS: &[&str] = &["done", "completed", "complete", "shipped", "released", "closed"];
/// The other statuses that a finished item can get, where a Backlog.md project has them.
const DONE_SYNONYMS: &[&str] = &[
    "finished",
    "resolved",
    "merged",
    "delivered",
    "deployed",
    "fixed",
    "erledigt",
    "fertig",
    "terminé",
    "fait",
    "hecho",
    "terminado",
    "completado",
    "concluído",
    "feito",
    "fatto",
    "klaar",
    "gotowe",
    "готово",
    "完成",
    "已完成",
    "完了",
    "완료",
];

#[derive(Debug)]
pub struct Project {
    dir: String,
    ready: Vec<String>,
    /// The status that a finished item gets, or why there is none.
    pub done: Result<String, String>,
    /// A Backlog.md project's other statuses.
    pub open_statuses: Vec<String>,
    id_prefix: String,
    is_backlog_md: bool,
}

impl Project {
    /// A Backlog.md project is recognised by its settings file.
    pub fn read(config: &Config, files: &dyn Files) -> Self {
        let dir = &config.backlog.dir;
        let places = [format!("{dir}/config.yml"), format!("{dir}/config.yaml"), "backlog.config.yml".into()];
        let settings = places.iter().find_map(|path| files.bytes(path).ok()?);
        Self::new(config, settings.as_deref().map(String::from_utf8_lossy).as_deref())
    }

    /// `settings` is the text of a Backlog.md project's settings file, if there is one.
    pub fn new(config: &Config, settings: Option<&str>) -> Self {
        let fields = settings.and_then(|text| yaml::parse(without_bom(text), 1).ok()).unwrap_or_default();
        let setting = |key: &str| fields.iter().find(|field| field.key == key);
        let statuses = setting("statuses").and_then(|field| field.texts().ok()).unwrap_or_default();
        let done = match &config.backlog.done {
            Some(done) => Ok(done.clone()),
            None if statuses.is_empty() => Ok(if settings.is_some() { "Done" } else { "done" }.into()),
            None => select_done_status(&statuses, config),
        };
        let is_open = |status: &&String| !done.as_ref().is_ok_and(|done| same_word(done, status));
        Self {
            dir: config.backlog.dir.clone(),
            ready: config.ready_words(),
            open_statuses: statuses.iter().filter(is_open).cloned().collect(),
            done,
            id_prefix: setting("task_prefix").and_then(|field| field.text().ok()).unwrap_or("task").into(),
            is_backlog_md: settings.is_some(),
        }
    }

    /// The id and the path of a new item.
    pub fn place_for(&self, number: u64, title: &str) -> (ItemId, String) {
        let words = ItemId::from_words(&title.chars().take(40).collect::<String>());
        match self.is_backlog_md {
            true => (
                ItemId::from_words(&format!("{}-{number}", self.id_prefix.to_uppercase())),
                format!("{}/tasks/{}-{number} - {words}.md", self.dir, self.id_prefix.to_lowercase()),
            ),
            false => (
                ItemId::from_words(&number.to_string()),
                format!("{}/{number}-{}.md", self.dir, words.as_str().to_lowercase()),
            ),
        }
    }

    fn folder<'a>(&self, path: &'a str) -> &'a str {
        let inside = path.strip_prefix(&self.dir).unwrap_or(path).trim_start_matches('/');
        inside.split_once('/').map_or("", |(folder, _)| folder)
    }

    pub fn is_item(&self, path: &str) -> bool {
        let in_place = match self.is_backlog_md {
            true => ["tasks", "completed", "drafts"].contains(&self.folder(path)),
            false => !["archive", "templates"].contains(&self.folder(path)),
        };
        has_item_name(path) && in_place
    }

    /// The directory of the items that are no longer in the backlog. One that is done still meets a dependency.
    pub fn get_archive_directory(&self) -> String {
        format!("{}/archive{}", self.dir, if self.is_backlog_md { "/tasks" } else { "" })
    }

    pub fn is_completed(&self, path: &str) -> bool {
        self.is_backlog_md && self.folder(path) == "completed"
    }

    pub fn status(&self, word: &str, origin: &Origin) -> Status {
        if self.is_backlog_md && self.folder(&origin.to_string()) == "drafts" {
            Status::Draft("not_agreed: it is in the drafts folder".into())
        } else if self.done.iter().any(|done| same_word(done, word))
            || DONE_WORDS.iter().any(|done| same_word(done, word))
        {
            Status::Done
        } else if self.ready.iter().any(|ready| same_word(ready, word)) {
            self.done
                .as_ref()
                .map_or_else(|problem| Status::Invalid(format!("{origin}:1: {problem}")), |_| Status::Ready)
        } else {
            Status::Draft(format!("not_agreed: its status is `{word}`, not `{}`", self.ready.join("` or `")))
        }
    }
}

/// Whether the file name in `path` is that of an item, and not of a note or a template.
pub fn has_item_name(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let is_note =
        name.starts_with(['.', '_']) || ["readme.md", "template.md", "agents.md", "claude.md"].contains(&name.as_str());
    (name.ends_with(".md") || name.ends_with(".markdown")) && !is_note
}

/// The one of a Backlog.md project's `statuses` that means done. The last is no guide, since it may be `Cancelled`.
fn select_done_status(statuses: &[String], config: &Config) -> Result<String, String> {
    // Beside another status that means done, `Closed` is often for what was not done.
    let mut words: Vec<_> = DONE_WORDS.iter().chain(DONE_SYNONYMS).collect();
    words.sort_by_key(|word| **word == "closed");
    let ready = config.ready_words();
    let candidates = statuses.iter().filter(|status| !ready.iter().any(|ready| same_word(ready, status)));
    let done = words.iter().find_map(|word| candidates.clone().find(|status| same_word(status, word)));
    done.cloned().ok_or_else(|| {
        format!(
            "none of the project's statuses ({}) clearly means done: set backlog.done to the one that does",
            format_list(statuses)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::Project;
    use crate::config::Config;

    #[test]
    fn selects_the_status_that_means_done() {
        for (statuses, expected) in [
            ("[Open, Shipped, Rejected]", Some("Shipped")),
            ("[Open, Closed, Resolved]", Some("Resolved")),
            ("[Open, Released, ✅ DONE]", Some("✅ DONE")),
            ("[Offen, Erledigt, Verworfen]", Some("Erledigt")),
            ("[Open, Not done, Dropped]", None),
        ] {
            let project = Project::new(&Config::default(), Some(&format!("statuses: {statuses}")));
            assert_eq!(project.done.ok().as_deref(), expected, "{statuses}");
        }
    }
}
