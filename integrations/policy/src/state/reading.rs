//! Reading a state file at start-up.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ratecore::{Algorithm, Clock, Limiter, RestoreError};

use super::{MAGIC, StateIndex, VERSION};
use crate::Error;

/// A state file whose index has been read.
pub(crate) struct Saved {
    path: PathBuf,
    file: File,
    pub(crate) index: StateIndex,
}

impl Saved {
    /// `None` if there is no such file yet.
    pub(super) fn open(path: &Path) -> Result<Option<Self>, Error> {
        let file = match File::open(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.map_err(|cause| Error::new(path.display(), cause))?,
        };
        let index = read_index(&file).map_err(|cause| unusable(path, cause))?;
        Ok(Some(Self { path: path.into(), file, index }))
    }

    pub(crate) fn start_of(&self, limit: &str) -> Option<Duration> {
        self.index.starts.get(limit).copied()
    }

    /// Gives `limiter` the usage that was saved under `name`, if there is any.
    pub(crate) fn restore<K>(
        &self,
        name: &str,
        limiter: &mut Limiter<K, impl Algorithm, impl Clock>,
    ) -> Result<(), Error> {
        let Some(bytes) = self.index.usage.get(name) else { return Ok(()) };
        let found = (&self.file).seek(SeekFrom::Start(bytes.start)).map_err(RestoreError::Io);
        let restored = found.and_then(|_| limiter.restore(&self.file));
        let overflowed = restored.map_err(|cause| unusable(&self.path, cause))?.overflowed;
        if overflowed != 0 {
            tracing::warn!(
                target: "ratecore",
                limit = name,
                overflowed,
                "the saved callers need more than the limit's `memory`, so these share limits",
            );
        }
        Ok(())
    }
}

fn unusable(path: &Path, cause: impl fmt::Display) -> Error {
    Error::new(path.display(), format!("{cause}; move the file away to start without it"))
}

fn read_index(mut file: &File) -> Result<StateIndex, RestoreError> {
    let mut magic = Vec::new();
    file.take(MAGIC.len() as u64).read_to_end(&mut magic)?;
    if !MAGIC.starts_with(&magic) {
        return Err(RestoreError::NotSavedUsage);
    }
    match read_number(file)? {
        VERSION => {}
        0 => return Err(RestoreError::Damaged),
        newer => return Err(RestoreError::Newer(newer)),
    }
    let index_end = file.seek(SeekFrom::End(-8))?;
    let (length, checksum) = (read_number(file)?, read_number(file)?);
    let start = index_end.checked_sub(length.into()).ok_or(RestoreError::Truncated)?;
    file.seek(SeekFrom::Start(start))?;
    let mut index = vec![0; length as usize];
    file.read_exact(&mut index)?;
    let is_whole = crc32fast::hash(&index) == checksum;
    is_whole.then(|| serde_json::from_slice(&index).ok()).flatten().ok_or(RestoreError::Damaged)
}

fn read_number(mut file: &File) -> io::Result<u32> {
    let mut bytes = [0; 4];
    file.read_exact(&mut bytes).map(|()| u32::from_le_bytes(bytes))
}
