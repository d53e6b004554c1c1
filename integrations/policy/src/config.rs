//! The configuration, as a file has it or as code builds it.
//!
//! ```
//! use ratecore_policy::config::{Config, Limit, Policy};
//!
//! let limit = Limit { rate: Some("3/min".parse()?), key: vec!["user".into(), "ip".into()], ..Limit::default() };
//! let config = Config {
//!     fallback: Some("global".into()),
//!     policies: [("global".into(), Policy { limit, ..Policy::default() })].into(),
//!     ..Config::default()
//! };
//! ratecore_policy::Policies::new(&config)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod environment;
mod source;
mod values;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use ratecore::parse::IpNet;
use ratecore::{Rate, Zone};
use serde::Deserialize;

use crate::secrets;

pub(crate) use self::source::SettingPath;
pub use self::source::Source;
pub(crate) use self::values::network;
pub use self::values::{
    AlgorithmName, Alignment, Body, Condition, Count, Headers, IetfDraft, OnOutage, Reset,
    Treatment,
};

/// Every policy of an application, and what they share.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The policy for requests that no route names. Without one, they are not limited.
    pub fallback: Option<String>,
    /// Routes that are not limited.
    #[serde(deserialize_with = "values::list")]
    pub exempt: Vec<String>,
    /// Logs and counts rejections, but admits every request.
    pub dry_run: bool,
    /// How to find the client's address.
    pub client_ip: ClientIp,
    /// What responses say.
    pub response: Response,
    /// Blocks repeat offenders.
    pub block: Option<Block>,
    /// Shares usage between instances. Without one, each process counts for itself.
    pub store: Option<Store>,
    /// Keeps usage through a restart, where there is no store.
    pub state: Option<State>,
    /// The policies by name.
    #[serde(rename = "policy")]
    pub policies: BTreeMap<String, Policy>,
    /// Other rates for single callers.
    #[serde(rename = "override")]
    pub overrides: Vec<Override>,
    /// Where the configuration came from, for error messages.
    #[serde(skip)]
    pub source: Source,
}

/// Leaves out whatever looks like a password or a token, in any field.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { fallback, exempt, dry_run, client_ip, response, block, store, .. } = self;
        let Self { state, policies, overrides, source, .. } = self;
        let fields: [(&str, &dyn fmt::Debug); 11] = [
            ("fallback", fallback),
            ("exempt", exempt),
            ("dry_run", dry_run),
            ("client_ip", client_ip),
            ("response", response),
            ("block", block),
            ("store", store),
            ("state", state),
            ("policies", policies),
            ("overrides", overrides),
            ("source", source),
        ];
        f.write_str("Config ")?;
        secrets::debug(BTreeMap::from(fields), f)
    }
}

/// How to find the client's address. By default it is the peer's.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClientIp {
    /// The proxies whose header is believed.
    #[serde(deserialize_with = "values::networks")]
    pub trusted_proxies: Vec<IpNet>,
    /// Instead, how many proxies every request passes.
    pub hops: Option<usize>,
    /// `X-Forwarded-For` by default. Any but that and `Forwarded` holds one address.
    pub header: Option<String>,
    /// The bits of an IPv6 address that name one client, 64 by default.
    pub ipv6_prefix: Option<u8>,
}

/// What responses say.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Response {
    /// A rejection's body.
    pub body: Body,
    /// The `type` of a problem body, `about:blank` by default.
    pub problem_type: Option<String>,
    /// Which responses have `X-RateLimit-*` headers.
    pub headers: Headers,
    /// What `X-RateLimit-Reset` counts from.
    pub reset: Reset,
    /// Adds the `RateLimit` and `RateLimit-Policy` fields, in the syntax of this draft.
    pub ietf: Option<IetfDraft>,
}

/// Blocks an address, on every route that has a policy, once it is rejected too often.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Block {
    /// How many rejections within what time lead to a block.
    #[serde(deserialize_with = "values::parsed")]
    pub after: Rate,
    /// How long a block lasts.
    #[serde(deserialize_with = "values::duration")]
    pub duration: Duration,
    /// The budget in bytes for rejections and blocks together, 128 MiB by default.
    #[serde(default, deserialize_with = "values::bytes")]
    pub memory: Option<usize>,
}

/// The Redis or Valkey that instances share. It needs the `redis` feature.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = r#"a table such as { url = "redis://host" }"#)]
pub struct Store {
    /// The server, or one or more nodes of a cluster. Required.
    #[serde(deserialize_with = "values::list")]
    pub url: Vec<String>,
    /// What the name of every key starts with, `ratecore` by default.
    pub prefix: Option<String>,
    /// The longest that a request waits for Redis, 100 ms by default.
    #[serde(deserialize_with = "values::some_duration")]
    pub timeout: Option<Duration>,
    /// What to do while Redis does not answer.
    pub on_outage: OnOutage,
    /// PEM certificates to trust for TLS, instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// The budget in bytes for recently seen state, 64 MiB by default.
    #[serde(deserialize_with = "values::bytes")]
    pub memory: Option<usize>,
}

/// Leaves out the URL, which may have a password.
impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("prefix", &self.prefix.as_deref().map(secrets::scrubbed))
            .finish_non_exhaustive()
    }
}

/// The file in which usage, run-time overrides and blocks outlive the process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { file = "usage.bin" }"#)]
pub struct State {
    /// Its path. The same with `.lock` and `.tmp` added are used too.
    pub file: PathBuf,
    /// How often it is saved, every 10 s by default.
    #[serde(default, deserialize_with = "values::some_duration")]
    pub interval: Option<Duration>,
}

/// Limits that are charged together, and the routes that they apply to.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "PolicyTable")]
pub struct Policy {
    /// Path patterns, each with an optional method before it: `POST /users/{id}/{*rest}`.
    pub routes: Vec<String>,
    /// Makes the policy a trial: its rejections are only logged and counted, and whatever would
    /// apply without it is enforced.
    pub dry_run: bool,
    /// Tells the application to challenge a caller who has fewer permits left than this.
    pub challenge_below: Option<u64>,
    /// The limit that is written in the policy's own table. Leave it at its default for none.
    pub limit: Limit,
    /// More limits, by name.
    pub limits: BTreeMap<String, Limit>,
}

/// Defines [`Limit`], and a policy's table with the same fields in it. serde's `flatten` would lose
/// line numbers and let unknown fields through.
macro_rules! limit_fields {
    ($($(#[$attribute:meta])* $field:ident: $type:ty,)*) => {
        /// A quota for each caller.
        #[derive(Clone, Debug, Default, PartialEq, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Limit {
            $($(#[$attribute])* pub $field: $type,)*
            /// Makes this limit alone a trial.
            pub dry_run: bool,
        }

        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields, expecting = "a table of a policy's settings")]
        struct PolicyTable {
            #[serde(deserialize_with = "values::list")]
            routes: Vec<String>,
            dry_run: bool,
            challenge_below: Option<u64>,
            limit: BTreeMap<String, Limit>,
            $($(#[$attribute])* $field: $type,)*
        }

        impl From<PolicyTable> for Policy {
            fn from(table: PolicyTable) -> Self {
                let PolicyTable { routes, dry_run, challenge_below, limit: limits, $($field,)* } = table;
                Self { routes, dry_run, challenge_below, limit: Limit { $($field,)* dry_run: false }, limits }
            }
        }
    };
}

limit_fields! {
    /// The count per period. Required, unless there is `in_flight`.
    #[serde(deserialize_with = "values::rate")]
    rate: Option<Rate>,
    /// What to count by: the first of these that a request has, and failing all, its address.
    /// Each is an attribute, several joined by `+`, or `all`. Required.
    #[serde(deserialize_with = "values::list")]
    key: Vec<String>,
    /// By default a strict window of 60 segments, which never admits more than the count in any
    /// span of the period.
    algorithm: Option<AlgorithmName>,
    /// What a bucket holds. Required for GCRA and the token bucket.
    burst: Option<u64>,
    /// Required for the sliding windows.
    segments: Option<u32>,
    /// Where windows and refill steps start. UTC needs an `algorithm`.
    align: Alignment,
    /// Turns the window with the hours, days, weeks, months or years of this time zone.
    #[serde(deserialize_with = "values::zone")]
    calendar: Option<Zone>,
    /// The day on which a calendar's month turns, the first by default.
    anniversary: Option<u8>,
    /// The limit applies only to requests that meet this.
    when: Option<Condition>,
    /// The limit does not apply to requests that meet this.
    unless: Option<Condition>,
    /// Which requests count.
    count: Count,
    /// What a request spends, 1 by default. With `count = "cost"`, the application may say otherwise.
    cost: Option<u64>,
    /// How many of a caller's requests this instance serves at once.
    in_flight: Option<u64>,
    /// By the `plan` of an identity, what such callers have in place of the rate.
    #[serde(deserialize_with = "values::treatments")]
    plans: BTreeMap<String, Treatment>,
    /// An environment variable that replaces the rate.
    env: Option<String>,
    /// The limit's own budget in bytes, 256 MiB by default.
    #[serde(deserialize_with = "values::bytes")]
    memory: Option<usize>,
}

/// What one caller, or each address of a range, has in place of a limit's rate.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Override {
    /// The limit, as `policy` or `policy.limit`.
    pub limit: String,
    /// The caller: a value for each attribute of one of the limit's keys.
    #[serde(deserialize_with = "values::texts")]
    pub key: BTreeMap<String, String>,
    /// A rate, `unlimited` or `blocked`.
    #[serde(deserialize_with = "values::parsed")]
    pub rate: Treatment,
    /// What a bucket holds at that rate. By default the limit's burst, scaled by the rates.
    #[serde(default)]
    pub burst: Option<u64>,
    /// The day on which this caller's month turns. By default the limit's.
    #[serde(default)]
    pub anniversary: Option<u8>,
    /// When the override ends.
    #[serde(default, deserialize_with = "values::instant")]
    pub until: Option<SystemTime>,
}

/// Leaves out the key's values, which may be secrets.
impl fmt::Debug for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = secrets::scrubbed(&Vec::from_iter(self.key.keys().cloned()).join("+"));
        let mut fields = f.debug_struct("Override");
        fields.field("limit", &secrets::scrubbed(&self.limit)).field("key", &key);
        fields.field("rate", &self.rate).field("until", &self.until).finish_non_exhaustive()
    }
}

impl Policy {
    /// Each limit with its name, which is `None` for the policy's own.
    pub(crate) fn all_limits(&self) -> impl Iterator<Item = (Option<&str>, &Limit)> {
        let own = (self.limit != Limit::default()).then_some((None, &self.limit));
        own.into_iter().chain(self.limits.iter().map(|(name, limit)| (Some(name.as_str()), limit)))
    }
}

/// `policy` or `policy.limit`.
pub(crate) fn full_name(policy: &str, limit: Option<&str>) -> String {
    limit.map_or_else(|| policy.to_owned(), |limit| format!("{policy}.{limit}"))
}
