//! Reading a configuration, and finding a setting in its text again.

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;
use std::{fmt, fs};

use toml::de::DeValue;

use super::Config;
use crate::Error;

/// Where a configuration came from. The default is code.
#[derive(Clone, Default)]
pub struct Source {
    name: String,
    text: String,
    /// For each limit whose rate came from the environment, the variable.
    pub(crate) variables: BTreeMap<String, String>,
}

/// Leaves out the text, whose overrides may name secrets.
impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.name).finish()
    }
}

impl Config {
    /// Reads a TOML file, and applies the process's environment to it.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, has an unknown field or a bad value, or a variable is bad.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        let text = fs::read_to_string(path).map_err(|cause| Error::new(&name, cause))?;
        let variables = std::env::vars_os();
        Self::read(name, text)?.with_environment(
            variables
                .map(|(name, value)| (name.display().to_string(), value.display().to_string())),
        )
    }

    fn read(name: String, text: String) -> Result<Self, Error> {
        let source = Source { name, text, variables: BTreeMap::new() };
        match toml::from_str(&source.text) {
            Ok(config) => Ok(Self { source, ..config }),
            Err(error) => {
                let start = error.span().map_or(0, |span| span.start);
                Err(Error::new(source.line_at(start), error.message()))
            }
        }
    }
}

/// Reads TOML. The environment is not consulted.
impl FromStr for Config {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::read("configuration".into(), text.into())
    }
}

impl Source {
    fn line_at(&self, offset: usize) -> String {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("{}, line {line}", self.name)
    }

    /// Where the setting at `path` starts, or the nearest table around it that the text has.
    fn offset_of(&self, path: &[String]) -> Option<usize> {
        let root = DeValue::Table(toml::de::DeTable::parse(&self.text).ok()?.into_inner());
        let (mut value, mut offset) = (&root, None);
        for step in path {
            let item = step.parse().ok().and_then(|index: usize| value.get(index));
            let Some(next) = item.or_else(|| value.get(step.as_str())) else { break };
            (value, offset) = (next.get_ref(), Some(next.span().start));
        }
        offset
    }

    pub(crate) fn root(&self) -> SettingPath<'_> {
        SettingPath { source: self, path: Vec::new() }
    }
}

/// A setting, by its path from the root.
#[derive(Clone)]
pub(crate) struct SettingPath<'a> {
    source: &'a Source,
    path: Vec<String>,
}

impl SettingPath<'_> {
    pub(crate) fn at(&self, step: impl ToString) -> Self {
        let mut place = self.clone();
        place.path.push(step.to_string());
        place
    }

    pub(crate) fn limit(&self, policy: &str, limit: Option<&str>) -> Self {
        let policy = self.at("policy").at(policy);
        limit.map_or_else(|| policy.clone(), |limit| policy.at("limit").at(limit))
    }

    pub(crate) fn error(&self, cause: impl fmt::Display) -> Error {
        let error = Error::new(crate::secrets::scrubbed(&self.path.join(".")), cause);
        match self.source.offset_of(&self.path) {
            Some(offset) => Error::new(self.source.line_at(offset), error),
            None if self.source.name.is_empty() => error,
            None => Error::new(&self.source.name, error),
        }
    }
}
