//! aidlc's own bare copy of the repository.
//!
//! Three file locks coordinate threads and processes, and are taken in this order. The fetch lock covers the copies of
//! the remote's refs, and is the only one held across a network command. The work lock covers `refs/work/`. The
//! listing lock covers the files in `listing.rs`.

use super::Git;
use super::objects::Reader;
use crate::adapters::secrets::Environment;
use crate::config::Config;
use crate::model::{Entry, ErrorContext, ObjectFormat, Oid, PortResult};
use parking_lot::Mutex;
use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, sync::Arc};

/// Written last, so it also shows that the mirror is initialized.
pub(super) const EXCLUDE_FILE: &str = "info/exclude";

pub struct Mirror {
    pub(super) path: PathBuf,
    pub(in crate::adapters) config: Arc<Config>,
    pub(super) env: Arc<Environment>,
    /// The checkout whose git settings say who commits, and whether to sign.
    pub(super) checkout: Option<PathBuf>,
    pub(super) idle_readers: Mutex<Vec<Reader>>,
    pub(super) object_cache: Mutex<super::object_cache::ObjectCache>,
    pub(super) identity: OnceLock<Vec<String>>,
    pub(super) entries: Mutex<HashMap<Oid, Entry>>,
    pub(super) lfs_usage: Mutex<HashMap<Oid, bool>>,
    pub(super) is_dry_run: bool,
    /// In a dry run, the mirror that reads the real remote, whose other branches the scratch remote lacks.
    pub(super) upstream: Option<Arc<Mirror>>,
    /// The objects of this process's latest pushes. The remote may show them before the listing does.
    pub(super) pushed: Mutex<VecDeque<Oid>>,
    pub(super) base_name: OnceLock<String>,
    object_format: OnceLock<ObjectFormat>,
}

impl Mirror {
    /// The fetch lock.
    pub const LOCK_FILE: &str = "aidlc.flock";

    pub fn new(config: Arc<Config>, env: Arc<Environment>, checkout: Option<PathBuf>) -> Self {
        Self {
            path: config.state_dir.join("mirror.git"),
            config,
            env,
            checkout,
            idle_readers: Mutex::default(),
            object_cache: Mutex::default(),
            identity: OnceLock::new(),
            entries: Mutex::default(),
            lfs_usage: Mutex::default(),
            is_dry_run: false,
            upstream: None,
            pushed: Mutex::default(),
            base_name: OnceLock::new(),
            object_format: OnceLock::new(),
        }
    }

    /// A scratch mirror for a dry run: it borrows the objects of `lender`, signs nothing and moves no LFS file.
    pub fn for_dry_run(self, lender: &Path) -> PortResult<Self> {
        if let Some(name) = self.read_recorded_branch(lender) {
            self.base_name.get_or_init(|| name);
        }
        drop(self.acquire_fetch_lock()?);
        if lender.exists() {
            let borrowed = format!("{}\n", lender.join("objects").display());
            fs::write(self.path.join("objects/info/alternates"), borrowed).context("prepare the scratch mirror")?;
        }
        Ok(Self {
            identity: super::build::FALLBACK_IDENTITY.map(String::from).to_vec().into(),
            is_dry_run: true,
            ..self
        })
    }

    pub fn with_upstream(self, upstream: Option<Arc<Self>>) -> Self {
        Self { upstream, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn url(&self) -> &str {
        &self.config.repo.url
    }

    pub(in crate::adapters) fn git(&self) -> Git {
        Git::isolated(&self.path).env("GIT_DIR", &self.path)
    }

    pub(super) fn acquire_lock(&self, name: &str) -> PortResult<fs::File> {
        crate::util::files::lock(&self.path.join(name)).context(format_args!("lock {}", self.path.display()))
    }

    /// Also creates the mirror. No local operation may wait for this lock, since its holder may hang on the network.
    pub(super) fn acquire_fetch_lock(&self) -> PortResult<fs::File> {
        let what = format_args!("prepare {}", self.path.display());
        fs::create_dir_all(self.path.join("info")).context(what)?;
        let lock = self.acquire_lock(Self::LOCK_FILE)?;
        let is_initialized = self.path.join(EXCLUDE_FILE).exists();
        if !is_initialized || !self.has_fetched() && self.object_format.get().is_none() {
            self.initialize(is_initialized)?;
        }
        Ok(lock)
    }

    /// Creates the repository with the remote's object format, whatever git's defaults are.
    fn initialize(&self, is_initialized: bool) -> PortResult<()> {
        let context = format_args!("create the mirror {}", self.path.display());
        let listing = self.list_heads()?;
        if self.config.repo.base.is_none()
            && self.base_name.get().is_none()
            && self.read_recorded_branch(&self.path).is_none()
        {
            self.record_default_branch(&listing)?;
        }
        let Some(oid) = super::listing::parse_refs(&listing).find_map(|(oid, _)| oid.parse::<Oid>().ok()) else {
            return Err(super::fetch::create_missing_base_error(self.base_name()?));
        };
        let format = oid.get_format();
        // A mirror with the wrong format has never fetched, and `git init` refuses to change its format.
        if is_initialized && self.git().args(["for-each-ref", "--count=1"]).text()?.is_empty() {
            for name in [EXCLUDE_FILE, "HEAD", "config"] {
                crate::util::files::ignore_missing(fs::remove_file(self.path.join(name))).context(context)?;
            }
            for name in ["refs", "reftable"] {
                crate::util::files::remove_tree(&self.path.join(name)).context(context)?;
            }
        }
        // The variable, unlike `--ref-format`, is harmless before git 2.45. Packing and lock recovery need `files`.
        let git = self.git().env("GIT_DEFAULT_REF_FORMAT", "files").env("GIT_DEFAULT_HASH", format.as_str());
        git.args(["init", "--quiet", "--bare", "--template=", &format!("--object-format={format}")]).run()?;
        crate::util::files::replace(&self.path.join(EXCLUDE_FILE), format!("/{}/\n", crate::model::WORK_DIRECTORY))
            .context(context)?;
        self.object_format.get_or_init(|| format);
        Ok(())
    }

    pub(super) fn get_object_format(&self) -> PortResult<ObjectFormat> {
        if let Some(format) = self.object_format.get() {
            return Ok(*format);
        }
        let name = self.git().args(["rev-parse", "--show-object-format"]).text()?;
        let format = name.trim().parse().context("read the mirror's object format")?;
        Ok(*self.object_format.get_or_init(|| format))
    }
}
