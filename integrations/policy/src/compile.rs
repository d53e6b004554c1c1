//! From a configuration to rules that are ready to check requests against.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrayvec::ArrayString;
use ratecore::Clock;
use ratecore::parse::{ClientIp, IpNet, Ipv6Prefix, ProxyHeader};

use crate::block::Blocks;
use crate::config::{self, Body, Config, Place, full_name};
use crate::error::unknown;
use crate::limit::{Context, Limit};
use crate::observe::Counters;
use crate::routes::{self, Routes};
use crate::store::Backend;
use crate::{Error, PolicyName};

pub(crate) const MAX_NAME: usize = 48;
pub(crate) const MAX_LIMITS: usize = 8;
pub(crate) const MAX_FAILURE_LIMITS: usize = 2;

pub(crate) struct Policy<C> {
    pub(crate) name: PolicyName,
    pub(crate) routes: Vec<String>,
    pub(crate) limits: Vec<Limit<C>>,
    pub(crate) dry_run: bool,
    pub(crate) challenge_below: u64,
    pub(crate) counters: Counters,
}

pub(crate) struct Rules<C> {
    /// Sorted by name.
    pub(crate) policies: Vec<Policy<C>>,
    pub(crate) fallback: Option<usize>,
    pub(crate) exempt: Vec<String>,
    pub(crate) routes: Routes,
    /// The header's name and how to read it, if any proxy is trusted.
    pub(crate) proxies: Option<(String, ClientIp<Vec<IpNet>>)>,
    pub(crate) prefix: Ipv6Prefix,
    pub(crate) blocks: Option<Blocks<C>>,
    pub(crate) response: config::Response,
    /// As a JSON string, if rejections are problems.
    pub(crate) problem_type: Option<Arc<str>>,
    pub(crate) store_settings: Option<config::Store>,
    pub(crate) state_settings: Option<config::State>,
}

impl<C> Rules<C> {
    pub(crate) fn policy(&self, name: &str) -> Option<usize> {
        self.policies.binary_search_by(|policy| policy.name.as_str().cmp(name)).ok()
    }

    pub(crate) fn unknown_policy(&self, name: &str) -> String {
        unknown("policy", name, self.policies.iter().map(|policy| policy.name.as_str()))
    }

    pub(crate) fn limits(&self) -> impl Iterator<Item = &Limit<C>> {
        self.policies.iter().flat_map(|policy| &policy.limits)
    }

    pub(crate) fn limit(&self, name: &str) -> Option<&Limit<C>> {
        let policy = self.policy(name.split('.').next()?)?;
        self.policies[policy].limits.iter().find(|limit| limit.name == name)
    }
}

/// Builds rules. It shares the usage of `previous`, and changes nothing in it.
pub(crate) struct Compiler<'a, C> {
    pub(crate) config: &'a Config,
    pub(crate) previous: Option<&'a Rules<C>>,
    pub(crate) backend: Backend<'a, C>,
}

impl<C: Clock + Clone> Compiler<'_, C> {
    pub(crate) fn rules(&self) -> Result<Rules<C>, Error> {
        let (config, root) = (self.config, self.config.source.root());
        if config.policies.is_empty() {
            return Err(root.at("policy").error("there is no policy, so nothing would be limited"));
        }
        if self.previous.is_some_and(|previous| previous.store_settings != config.store) {
            return Err(root.at("store").error("the store cannot change without a restart"));
        }
        if self.previous.is_some_and(|previous| previous.state_settings != config.state) {
            return Err(root.at("state").error("`[state]` cannot change without a restart"));
        }
        let mut routes = routes::Builder::default();
        for (at, text) in config.exempt.iter().enumerate() {
            routes.add(text, None).map_err(|cause| root.at("exempt").at(at).error(cause))?;
        }
        let mut policies = Vec::new();
        for (name, settings) in &config.policies {
            let policy = self.policy(name, settings)?;
            add_routes(&mut routes, &policy, policies.len(), &root.limit(name, None))?;
            policies.push(policy);
        }
        let previous_blocks = self.previous.and_then(|rules| rules.blocks.as_ref());
        let blocks =
            |settings| Blocks::new(settings, previous_blocks, &self.backend, &root.at("block"));
        let prefix = config.client_ip.ipv6_prefix.map(Ipv6Prefix::new).transpose();
        let mut rules = Rules {
            policies,
            fallback: None,
            exempt: config.exempt.clone(),
            routes: routes.build(),
            proxies: proxies(&config.client_ip, &root.at("client_ip"))?,
            prefix: prefix
                .map_err(|cause| root.at("client_ip").at("ipv6_prefix").error(cause))?
                .unwrap_or_default(),
            blocks: config.block.as_ref().map(blocks).transpose()?,
            response: config.response.clone(),
            problem_type: problem_type(&config.response, &root.at("response"))?,
            store_settings: config.store.clone(),
            state_settings: config.state.clone(),
        };
        if let Some(name) = &config.fallback {
            let found = rules.policy(name.trim());
            rules.fallback =
                Some(found.ok_or_else(|| root.at("fallback").error(rules.unknown_policy(name)))?);
        }
        Ok(rules)
    }

    fn policy(&self, name: &str, settings: &config::Policy) -> Result<Policy<C>, Error> {
        let root = self.config.source.root();
        let place = root.limit(name, None);
        let policy_name = PolicyName(checked_name(name, &place)?);
        let mut limits = Vec::new();
        for (limit_name, limit) in settings.all_limits() {
            let place = root.limit(name, limit_name);
            limit_name.map(|name| checked_name(name, &place)).transpose()?;
            let name = full_name(name, limit_name);
            let context = Context {
                variable: self.config.source.variables.get(&name),
                previous: self.previous.and_then(|rules| rules.limit(&name)),
                name,
                place,
                backend: &self.backend,
                unix_time: self.backend.clock.unix_time(),
            };
            limits.push(Limit::new(limit, context)?);
        }
        if !(1..=MAX_LIMITS).contains(&limits.len()) {
            return Err(place.error(format!(
                "a policy has 1 to {MAX_LIMITS} limits, each with a rate and a key"
            )));
        }
        if limits.iter().filter(|limit| limit.counts_failures).count() > MAX_FAILURE_LIMITS {
            return Err(place.error(format!(
                "at most {MAX_FAILURE_LIMITS} limits of a policy can count failures"
            )));
        }
        Ok(Policy {
            name: policy_name,
            routes: settings.routes.clone(),
            limits,
            dry_run: settings.dry_run || self.config.dry_run,
            challenge_below: settings.challenge_below.unwrap_or(0),
            counters: Counters::default(),
        })
    }
}

/// Names go into metrics, logs and variables, so they are kept plain.
fn checked_name(name: &str, place: &Place<'_>) -> Result<ArrayString<MAX_NAME>, Error> {
    let is_plain = !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let checked = ArrayString::from(name).ok().filter(|_| is_plain);
    checked.ok_or_else(|| {
        place.error(format!("a name is 1 to {MAX_NAME} letters, digits, `-` and `_`"))
    })
}

fn add_routes<C>(
    routes: &mut routes::Builder,
    policy: &Policy<C>,
    index: usize,
    place: &Place<'_>,
) -> Result<(), Error> {
    let parameters: BTreeSet<_> = policy.limits.iter().flat_map(Limit::parameters).collect();
    let mut missing = parameters.clone();
    for (at, text) in policy.routes.iter().enumerate() {
        let route = routes
            .add(text, Some(index))
            .map_err(|cause| place.at("routes").at(at).error(cause))?;
        missing.retain(|name| !route.has_parameter(name));
        parameters.iter().for_each(|name| routes.hide(name));
    }
    match missing.first() {
        Some(name) => Err(place
            .error(format!("a limit uses path:{name}, but no route of the policy has {{{name}}}"))),
        None => Ok(()),
    }
}

type Proxies = Option<(String, ClientIp<Vec<IpNet>>)>;

fn proxies(settings: &config::ClientIp, place: &Place<'_>) -> Result<Proxies, Error> {
    let client_ip = match (settings.trusted_proxies.as_slice(), settings.hops) {
        ([], None) if settings.header.is_some() => {
            return Err(place.at("header").error(
                "anyone can send a header; say whose to believe with `trusted_proxies` or `hops`",
            ));
        }
        ([], None) => return Ok(None),
        ([], Some(hops)) => ClientIp::behind_hops(hops),
        (ranges, None) => ClientIp::behind(ranges.to_vec()),
        _ => return Err(place.at("hops").error("give `trusted_proxies` or `hops`, not both")),
    };
    let name = settings.header.as_deref().unwrap_or("x-forwarded-for").trim().to_ascii_lowercase();
    let syntax = match name.as_str() {
        "x-forwarded-for" => ProxyHeader::XForwardedFor,
        "forwarded" => ProxyHeader::Forwarded,
        _ if crate::attribute::is_name(&name) => ProxyHeader::SingleValue,
        _ => return Err(place.at("header").error(format!("{name:?} is not a header's name"))),
    };
    Ok(Some((name, client_ip.with_header(syntax))))
}

fn problem_type(settings: &config::Response, place: &Place<'_>) -> Result<Option<Arc<str>>, Error> {
    match (settings.body, settings.problem_type.as_deref()) {
        (Body::Simple, None) => Ok(None),
        (Body::Simple, Some(_)) => {
            Err(place.at("problem_type").error(r#"this needs body = "problem""#))
        }
        (Body::Problem, uri) => {
            Ok(Some(serde_json::Value::from(uri.unwrap_or("about:blank")).to_string().into()))
        }
    }
}
