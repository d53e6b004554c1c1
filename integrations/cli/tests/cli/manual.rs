//! The manual's examples print what it says.

use ratecore_redis_servers::Server;

use crate::command::{printed, ratecore};

const MANUAL: &str = include_str!("../../../../docs/command.md");
const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples");

/// Runs the examples of these `commands` in turn, and counts them.
fn run_examples(commands: &[&str], store: Option<String>) -> usize {
    let blocks = MANUAL.split("```console\n").skip(1).map(|it| it.split_once("```").unwrap().0);
    let examples = blocks.flat_map(|block| block.split("$ ratecore ").skip(1));
    let wanted = examples.filter(|example| commands.iter().any(|it| example.starts_with(it)));
    let run = |example: &&str| {
        let (arguments, expected) = example.split_once('\n').unwrap();
        let mut command = ratecore(arguments);
        command.current_dir(SAMPLES).envs(store.iter().map(|url| ("RATECORE_STORE_URL", url)));
        let output = printed(command.output().unwrap());
        match expected.strip_prefix("...\n") {
            Some(end) => assert!(output.ends_with(end), "{arguments}:\n{output}"),
            None => assert_eq!(output, expected, "{arguments}"),
        }
    };
    wanted.inspect(run).count()
}

#[test]
fn offline() {
    assert_eq!(run_examples(&["check", "replay"], None), 4);
}

#[test]
fn with_a_store() {
    let Some(server) = Server::start() else { return };
    assert_eq!(run_examples(&["usage", "reset", "override", "unblock"], Some(server.url())), 5);
}
