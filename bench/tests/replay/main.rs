//! The `replay` subcommand, through the real binary.

mod against_governor;
mod command;
mod errors;
mod forms;
mod output;
mod recorded;
