//! The command, through the real binary.

mod against_governor;
mod callers;
mod check;
mod command;
mod errors;
mod forms;
mod logs;
mod manual;
mod output;
mod policies;
mod recorded;
