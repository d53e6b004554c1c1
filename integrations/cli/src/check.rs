//! `ratecore check`: validates a policy file, and says what applies to a request.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use ratecore::parse;
use ratecore_policy::{Config, Simulation};

use crate::line::path_and_query;
use crate::output::print;
use crate::request::{AttributeLayout, is_supplied, pair};

/// The client, unless one is given. It is reserved for examples.
const SOME_CLIENT: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The policy file
    file: PathBuf,

    /// A request's method, such as POST
    #[arg(requires = "path")]
    method: Option<String>,

    /// Its path, such as /login
    path: Option<String>,

    /// What is known of its caller, such as user=alice, plan=pro or ip=192.0.2.1
    #[arg(value_name = "NAME=VALUE", value_parser = pair)]
    attributes: Vec<(String, String)>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let simulation = Simulation::new(&Config::load(&args.file)?, SystemTime::now(), |_| true)?;
    let Some((method, path)) = args.method.as_deref().zip(args.path.as_deref()) else {
        return print(simulation);
    };
    let target = path_and_query(path.trim().into())
        .with_context(|| format!("{path:?} is not a path; write it as in POST /login"))?;
    let (mut peer, mut names, mut values) = (SOME_CLIENT.into(), Vec::new(), Vec::new());
    for (name, value) in &args.attributes {
        if name == "ip" {
            peer = parse::address(value).with_context(|| format!("ip={value}"))?;
            continue;
        }
        ensure!(
            is_supplied(name),
            "there is no attribute {name:?}; choose from ip, tenant, user, client, plan, username, \
             app:NAME, header:NAME"
        );
        names.push(name.clone());
        values.push(value.as_str());
    }
    let layout = AttributeLayout::new(&names);
    print(simulation.explain(&layout.request((method.trim(), &target), peer, &values, None)))
}
