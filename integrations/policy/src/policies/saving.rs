//! Saving the policies' state at an interval and at the end, and taking it up again.

use std::io;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use metrics::counter;
use parking_lot::Mutex;
use ratecore::Clock;

use super::{Changes, Policies};
use crate::compile::Rules;
use crate::overrides::CallerOverride;
use crate::state::{Draft, SavedOverride, StateFile};
use crate::{Error, config};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);

/// It saves once more when it is dropped.
pub(super) struct StateSaver<C> {
    job: Arc<SaveJob<C>>,
    /// [`SaveJob::save`], which a `Drop` for any `C` could not name.
    save: fn(&SaveJob<C>) -> Result<(), Error>,
    /// The thread stops when the sender is dropped.
    timer: OnceLock<(mpsc::Sender<()>, JoinHandle<()>)>,
}

struct SaveJob<C> {
    file: Mutex<StateFile>,
    changes: Arc<Mutex<Changes<C>>>,
}

impl<C: Clock> Policies<C> {
    /// Writes the `[state]` file now, if there is one. Requests go on meanwhile.
    ///
    /// Dropping the last clone of the policies does the same. Call this at shutdown if a clone may
    /// outlive `main`, as in a task or a static.
    ///
    /// # Errors
    ///
    /// If the file cannot be written. The last one then stays.
    pub fn save(&self) -> Result<(), Error> {
        self.0.saver.iter().try_for_each(|saver| saver.job.save())
    }
}

impl<C: Clock> StateSaver<C> {
    pub(super) fn new(file: StateFile, changes: Arc<Mutex<Changes<C>>>) -> Self {
        let job = Arc::new(SaveJob { file: Mutex::new(file), changes });
        Self { job, save: SaveJob::save, timer: OnceLock::new() }
    }

    pub(super) fn start_timer(&self, interval: Option<Duration>) -> io::Result<()>
    where
        C: Send + Sync + 'static,
    {
        let (job, interval) = (Arc::clone(&self.job), interval.unwrap_or(DEFAULT_INTERVAL));
        let (running, stopped) = mpsc::channel();
        let keep_saving = move || {
            let mut wait = interval;
            while stopped.recv_timeout(wait) == Err(mpsc::RecvTimeoutError::Timeout) {
                let start = std::time::Instant::now();
                let _ = job.save();
                // The next save should end within one interval of this one's start. But however
                // slow the disk, the thread rests for half of the time.
                wait = interval.saturating_sub(3 * start.elapsed()).max(start.elapsed());
            }
        };
        let thread = thread::Builder::new().name("ratecore-state".into()).spawn(keep_saving)?;
        self.timer.get_or_init(|| (running, thread));
        Ok(())
    }
}

impl<C> Drop for StateSaver<C> {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.timer.take() {
            drop(running);
            let _ = thread.join();
        }
        let _ = (self.save)(&self.job);
    }
}

impl<C: Clock> SaveJob<C> {
    fn save(&self) -> Result<(), Error> {
        let mut file = self.file.lock();
        let saved = self.write(&mut file).map_err(|cause| Error::new(file.path.display(), cause));
        saved.inspect_err(|error| {
            tracing::error!(target: "ratecore", %error, "the state was not saved");
            counter!("ratecore_state_save_failures_total").increment(1);
        })
    }

    /// The list of overrides must be that of the usage. So if one changes meanwhile, it starts over
    /// and keeps further changes waiting.
    fn write(&self, file: &mut StateFile) -> io::Result<()> {
        let (rules, edition) = {
            let changes = self.changes.lock();
            (Arc::clone(&changes.rules), changes.edition)
        };
        let mut draft = draft_of(file, &rules)?;
        let changes = self.changes.lock();
        if changes.edition != edition {
            drop(draft);
            draft = draft_of(file, &changes.rules)?;
        }
        for (caller_overrides, is_configured) in
            [(&changes.configured, true), (&changes.at_run_time, false)]
        {
            let saved =
                caller_overrides.values().map(|it| SavedOverride::new(&it.settings, is_configured));
            draft.index.overrides.extend(saved);
        }
        drop(changes);
        draft.publish()
    }
}

fn draft_of<'f, C: Clock>(file: &'f mut StateFile, rules: &Rules<C>) -> io::Result<Draft<'f>> {
    let mut draft = file.draft()?;
    for limit in rules.limits().filter(|limit| limit.quota.is_some()) {
        draft.add(&limit.state.usage)?;
        draft.index.starts.insert(limit.state.usage.name.clone(), limit.state.started);
    }
    if let Some(blocks) = &rules.blocks {
        draft.add(blocks.strikes())?;
        draft.add(blocks.terms())?;
    }
    Ok(draft)
}

impl<C: Clock> Changes<C> {
    /// The restored limiters have these overrides in force. It ends those that no longer apply.
    pub(super) fn take_up(&mut self, overrides: Vec<SavedOverride>, now: Duration) {
        for saved in overrides {
            let is_configured = saved.is_configured;
            let Some(settings) = saved.into_settings() else { continue };
            let caller_override =
                (!is_configured).then(|| CallerOverride::new(&settings, &self.rules));
            if let Some(Ok(caller_override)) = caller_override
                && !caller_override.has_ended(now)
                && caller_override.set(now).is_ok()
            {
                self.at_run_time.insert(caller_override.subject(), caller_override);
                continue;
            }
            let config::Override { limit, key, .. } = settings;
            let caller = config::Override { limit, key, ..config::Override::default() };
            if let Ok(caller) = CallerOverride::new(&caller, &self.rules)
                && !self.configured.contains_key(&caller.subject())
                && !self.at_run_time.contains_key(&caller.subject())
            {
                caller.remove();
            }
        }
    }
}
