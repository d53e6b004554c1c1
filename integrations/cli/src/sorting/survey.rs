//! What reading the logs has shown of them, before any request is decided.

use std::borrow::Cow;

use serde::Serialize;

use crate::line::{Fault, FieldNames, LogEntry};

const BAD_LINES_NAMED: usize = 5;

#[derive(Serialize)]
pub(crate) struct BadLine {
    #[serde(skip)]
    log_number: usize,
    pub(crate) log: String,
    pub(crate) line: u64,
    pub(crate) cause: Fault,
}

pub(crate) struct Survey {
    pub(crate) requests: u64,
    /// The earliest and the latest time.
    pub(crate) first: u64,
    pub(crate) last: u64,
    pub(crate) bad_lines: u64,
    pub(crate) first_bad_lines: Vec<BadLine>,
    pub(crate) without_path: u64,
    pub(crate) has_status: bool,
    pub(crate) has_cost: bool,
    /// For each of [`FieldNames::attributes`], whether any request has it.
    pub(crate) has_attribute: Vec<bool>,
}

impl Survey {
    pub(super) fn new(names: &FieldNames) -> Self {
        Self {
            requests: 0,
            first: u64::MAX,
            last: 0,
            bad_lines: 0,
            first_bad_lines: Vec::new(),
            without_path: 0,
            has_status: false,
            has_cost: false,
            has_attribute: vec![false; names.attributes.len()],
        }
    }

    #[inline]
    pub(super) fn count(&mut self, time: u64, entry: &LogEntry<Cow<'_, str>>) {
        self.requests += 1;
        (self.first, self.last) = (self.first.min(time), self.last.max(time));
        self.without_path += u64::from(entry.target.is_empty());
        self.has_status |= entry.status.is_some();
        self.has_cost |= entry.cost.is_some();
        for (has, value) in self.has_attribute.iter_mut().zip(&entry.attributes) {
            *has |= !value.is_empty();
        }
    }

    pub(super) fn count_bad(&mut self, log_number: usize, log: &str, line: u64, cause: Fault) {
        self.bad_lines += 1;
        if self.first_bad_lines.len() < BAD_LINES_NAMED {
            self.first_bad_lines.push(BadLine { log_number, log: log.into(), line, cause });
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.requests += other.requests;
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
        self.bad_lines += other.bad_lines;
        self.first_bad_lines.extend(other.first_bad_lines);
        self.first_bad_lines.sort_by_key(|bad| (bad.log_number, bad.line));
        self.first_bad_lines.truncate(BAD_LINES_NAMED);
        self.without_path += other.without_path;
        self.has_status |= other.has_status;
        self.has_cost |= other.has_cost;
        self.has_attribute.iter_mut().zip(other.has_attribute).for_each(|(has, it)| *has |= it);
    }

    /// Whether the logs have what a policy file calls `name`.
    pub(crate) fn has(&self, name: &str, names: &FieldNames) -> bool {
        match name.split(':').next().unwrap_or(name) {
            "ip" => true,
            "status" => self.has_status,
            "cost" => self.has_cost,
            "path" | "query" => self.without_path < self.requests,
            _ => {
                names.attributes.iter().zip(&self.has_attribute).any(|(it, &has)| has && it == name)
            }
        }
    }
}
