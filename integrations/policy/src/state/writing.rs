//! Owning a state file, and replacing it whole.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use ratecore::{Algorithm, Clock};

use super::{MAGIC, Saved, StateIndex, VERSION};
use crate::Error;
use crate::config::SettingPath;
use crate::store::StoredLimiter;

/// The right to a state file, which the system takes back if the process dies.
pub(crate) struct StateFile {
    pub(crate) path: PathBuf,
    _lock: File,
}

/// The next state file, under another name until it is whole.
pub(crate) struct Draft<'a> {
    path: &'a Path,
    file: File,
    pub(crate) index: StateIndex,
}

impl StateFile {
    /// Also gives what the file holds.
    pub(crate) fn claim(
        path: &Path,
        place: &SettingPath<'_>,
    ) -> Result<(Self, Option<Saved>), Error> {
        if path.file_name().is_none() || path.is_dir() {
            return Err(place.error(r#"this needs a file's path, such as file = "usage.bin""#));
        }
        // The process may change its directory later.
        let path = std::path::absolute(path).map_err(|cause| place.error(cause))?;
        // Saving through a link must not replace the link, nor dodge the lock.
        let path = path.canonicalize().unwrap_or(path);
        let lock = private().create(true).open(beside(&path, ".lock"));
        let lock = lock.map_err(|cause| Error::new(path.display(), cause))?;
        fs4::FileExt::try_lock(&lock).map_err(|cause| match cause {
            fs4::TryLockError::WouldBlock => Error::new(
                path.display(),
                "another process is using this state file; give each its own, or share a `[store]`",
            ),
            cause => Error::new(path.display(), cause),
        })?;
        let saved = Saved::open(&path)?;
        Ok((Self { path, _lock: lock }, saved))
    }

    pub(crate) fn draft(&mut self) -> io::Result<Draft<'_>> {
        // One that a killed process left goes first, so that the new one is sure to be private.
        let _ = fs::remove_file(beside(&self.path, ".tmp"));
        let mut file = private().create_new(true).open(beside(&self.path, ".tmp"))?;
        file.write_all(&[MAGIC, &VERSION.to_le_bytes()].concat())?;
        Ok(Draft { path: &self.path, file, index: StateIndex::default() })
    }
}

impl Draft<'_> {
    pub(crate) fn add<K>(
        &mut self,
        usage: &StoredLimiter<K, impl Algorithm, impl Clock>,
    ) -> io::Result<()> {
        let start = self.file.stream_position()?;
        usage.save(&self.file)?;
        self.index.usage.insert(usage.name.clone(), start..self.file.stream_position()?);
        Ok(())
    }

    /// Puts it in the last one's place, once it is safely on the disk.
    pub(crate) fn publish(mut self) -> io::Result<()> {
        let mut end = serde_json::to_vec(&self.index)?;
        let length = u32::try_from(end.len()).map_err(io::Error::other)?;
        end.extend([length, crc32fast::hash(&end)].map(u32::to_le_bytes).as_flattened());
        self.file.write_all(&end)?;
        self.file.sync_all()?;
        fs::rename(beside(self.path, ".tmp"), self.path)
    }
}

/// A draft that failed may be filling the disk.
impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(beside(self.path, ".tmp"));
    }
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Keys may be secrets.
fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}
