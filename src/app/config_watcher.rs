//! Rebuilds the adapters when the config or its `env_file` is edited during a run.

use super::App;
use crate::model::Digest;
use crate::model::error::{Error, Result};
use crate::scheduler::{ConfigSource, Wiring};
use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

pub struct ConfigWatcher {
    /// Built from the last valid config.
    app: RefCell<Rc<App>>,
    /// Of the config and the `env_file`, as last read.
    digests: RefCell<[Option<Digest>; 2]>,
}

fn hash_file(path: Option<&Path>) -> Option<Digest> {
    std::fs::read(path?).ok().map(Digest::of)
}

impl ConfigWatcher {
    pub fn new(app: &App) -> Self {
        let digests = [Some(app.config.digest.clone()), hash_file(app.config.env_file.as_deref())];
        Self { app: Rc::new(app.clone()).into(), digests: digests.into() }
    }

    pub fn get_app(&self) -> Rc<App> {
        self.app.borrow().clone()
    }

    fn hash_files(&self) -> [Option<Digest>; 2] {
        let app = self.get_app();
        [Some(app.places.config_file.as_path()), app.config.env_file.as_deref()].map(hash_file)
    }
}

impl ConfigSource for ConfigWatcher {
    fn has_changed(&self) -> bool {
        self.hash_files() != *self.digests.borrow()
    }

    fn load(&self) -> Result<Wiring> {
        self.digests.replace(self.hash_files());
        let current = self.get_app();
        let app = App {
            clock: current.clock.clone(),
            print_event: current.print_event,
            ..App::load(Some(&current.places.config_file), current.json)?
        };
        // The first load ran before the directory existed, so its path may not be canonical.
        if app.config.state_dir.canonicalize().ok() != current.config.state_dir.canonicalize().ok() {
            let cause = format!("`state_dir` changed from {} during the run", current.config.state_dir.display());
            return Err(Error::usage(cause).hint("set it back, or restart aidlc"));
        }
        crate::adapters::store::open(&app.config.state_dir, &app.mirror)?;
        let wiring = app.wire()?;
        self.app.replace(Rc::new(app));
        Ok(wiring)
    }
}
