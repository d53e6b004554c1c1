//! The commands that act on one caller in a policy file's Redis.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use jiff::{Span, SpanRelativeTo, Timestamp};
use ratecore::{Inspection, Override, parse};
use ratecore_policy::config::{self, Treatment};
use ratecore_policy::{Config, Policies};

use crate::output::{duration, print, table};
use crate::request::pair;

/// A person can wait longer than a request, and may be further from the server.
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
pub(crate) struct Caller {
    /// The policy file that names the store and the limits
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,

    /// The caller: a value for each attribute of a limit's key, such as user=alice
    #[arg(required = true, value_name = "NAME=VALUE", value_parser = pair)]
    key: Vec<(String, String)>,

    /// One limit, as POLICY or POLICY.LIMIT [default: all that count by this key]
    #[arg(short, long)]
    limit: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct OverrideArgs {
    #[command(flatten)]
    caller: Caller,

    /// Give the caller this: a rate such as 600/min, unlimited or blocked
    #[arg(long)]
    rate: Option<Treatment>,

    /// What a bucket holds at that rate [default: the limit's burst, scaled]
    #[arg(long, requires = "rate")]
    burst: Option<u64>,

    /// End it after this long, such as 90min or 2d [default: never]
    #[arg(long = "for", value_name = "DURATION", requires = "rate", value_parser = length)]
    length: Option<Duration>,

    /// End it at this time, such as 2030-01-31T18:00:00Z
    #[arg(long, value_name = "TIME", requires = "rate", conflicts_with = "length")]
    until: Option<Timestamp>,

    /// End the caller's overrides, apart from those in the file
    #[arg(long, conflicts_with = "rate")]
    end: bool,

    /// List the caller's overrides, as it does without --rate or --end
    #[arg(long, conflicts_with_all = ["rate", "end"])]
    list: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct UnblockArgs {
    /// The policy file that names the store
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,

    /// The client's address
    #[arg(value_parser = |text: &str| parse::address(text.trim_start_matches("ip=")))]
    address: IpAddr,
}

fn length(text: &str) -> Result<Duration> {
    let length = text.trim().parse::<Span>()?.to_duration(SpanRelativeTo::days_are_24_hours())?;
    Ok(length.try_into()?)
}

fn connect(path: &Path) -> Result<Policies> {
    let mut config = Config::load(path)?;
    let Some(store) = &mut config.store else {
        bail!(
            "{} has no [store], so usage lives in the application's process, out of this command's \
             reach; the application can call Policies::inspect, reset, set_override and unblock",
            path.display()
        );
    };
    store.timeout = store.timeout.max(Some(TIMEOUT));
    Ok(Policies::new(&config)?)
}

impl Caller {
    fn key(&self) -> Vec<(&str, &str)> {
        self.key.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }

    fn limits(&self, policies: &Policies) -> Result<Vec<String>> {
        if let Some(limit) = &self.limit {
            return Ok(vec![limit.trim().to_owned()]);
        }
        let attributes = Vec::from_iter(self.key.iter().map(|(name, _)| name.as_str()));
        Ok(policies.limits_by(&attributes)?.iter().map(ToString::to_string).collect())
    }

    fn inspect(&self, policies: &Policies) -> Result<Vec<(String, Inspection)>> {
        let inspect = |limit: String| Ok((limit.clone(), policies.inspect(&limit, &self.key())?));
        self.limits(policies)?.into_iter().map(inspect).collect()
    }
}

pub(crate) fn usage(caller: &Caller) -> Result<()> {
    let policies = connect(&caller.config)?;
    let rows = caller.inspect(&policies)?.into_iter().map(|(limit, inspection)| {
        let standing = inspection.standing;
        let [left, most, full_in] = match standing.limit() {
            0 | u64::MAX => Default::default(),
            most => [
                standing.remaining().to_string(),
                most.to_string(),
                duration(standing.reset_after()),
            ],
        };
        [limit, left, most, full_in, override_of(&inspection).unwrap_or_default()]
    });
    print(table(["Limit", ">Left", ">Of", ">Full in", "Override"], rows))?;
    if let Some((_, address)) = caller.key().into_iter().find(|&(name, _)| name == "ip")
        && let Some(left) = policies.blocked_for(parse::address(address)?)?
    {
        print(format!("The address is blocked for {} more.\n", duration(left)))?;
    }
    Ok(())
}

pub(crate) fn reset(caller: &Caller) -> Result<()> {
    let policies = connect(&caller.config)?;
    caller.limits(&policies)?.iter().try_for_each(|limit| {
        policies.reset(limit, &caller.key())?;
        print(format!("Reset {limit}.\n"))
    })
}

pub(crate) fn change_override(args: &OverrideArgs) -> Result<()> {
    let (caller, policies) = (&args.caller, connect(&args.caller.config)?);
    let limits = caller.limits(&policies)?;
    if let Some(rate) = args.rate {
        let [limit] = &limits[..] else {
            bail!(
                "several limits count by this key; give --limit with one of {}",
                limits.join(", ")
            );
        };
        let now = SystemTime::now();
        let until = args.until.map(SystemTime::try_from).transpose()?;
        let until = until.or(args.length.map(|length| now + length));
        if until.is_some_and(|until| until <= now) {
            bail!("the override would already have ended; to end one, give --end");
        }
        let (limit, key) = (limit.clone(), caller.key.iter().cloned().collect());
        let burst = args.burst;
        policies.set_override(&config::Override {
            limit,
            key,
            rate,
            burst,
            until,
            anniversary: None,
        })?;
    }
    for limit in limits.iter().filter(|_| args.end) {
        if policies.remove_override(limit, &caller.key())? {
            print(format!("Ended the override of {limit}.\n"))?;
        }
    }
    let inspections = caller.inspect(&policies)?.into_iter();
    let rows =
        Vec::from_iter(inspections.filter_map(|(limit, it)| Some([limit, override_of(&it)?])));
    match rows.is_empty() {
        true => print("The caller has no override.\n"),
        false => print(table(["Limit", "Override"], rows)),
    }
}

fn override_of(inspection: &Inspection) -> Option<String> {
    let treatment = match inspection.treatment? {
        Override::Quota(quota) => {
            let burst = quota.burst().map(|burst| format!(", burst {burst}"));
            format!("{}{}", quota.rate()?, burst.unwrap_or_default())
        }
        Override::Unlimited => "unlimited".into(),
        Override::Blocked => "blocked".into(),
    };
    let end = inspection.ends_after.map(|left| format!(", for {} more", duration(left)));
    Some(treatment + &end.unwrap_or_default())
}

pub(crate) fn unblock(args: &UnblockArgs) -> Result<()> {
    let (policies, address) = (connect(&args.config)?, args.address);
    let left = policies.blocked_for(address)?;
    policies.unblock(address)?;
    print(match left {
        Some(left) => format!("Unblocked {address}, which had {} to go.\n", duration(left)),
        None => format!("{address} was not blocked.\n"),
    })
}
