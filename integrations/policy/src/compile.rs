//! From a configuration to rules that are ready to check requests against.

use std::collections::BTreeSet;
use std::sync::Arc;

use ratecore::Clock;

use crate::block::Blocks;
use crate::client::Clients;
use crate::config::{self, Body, Config, SettingPath, full_name};
use crate::error::unknown;
use crate::limit::{Context, Limit, LimitKind};
use crate::observe::Observer;
use crate::routes::{self, Routes};
use crate::store::Backend;
use crate::{Error, PolicyName};

const MAX_NAME: usize = 48;
/// As they are written. One may stand for a rate, its pending attempts and requests in flight.
pub(crate) const MAX_LIMITS: usize = 8;
pub(crate) const MAX_FAILURE_LIMITS: usize = 2;

pub(crate) struct Policy<C> {
    pub(crate) name: PolicyName,
    pub(crate) routes: Vec<String>,
    pub(crate) limits: Vec<Limit<C>>,
    /// Whether all of its limits are trials.
    pub(crate) is_trial: bool,
    pub(crate) challenge_below: u64,
    pub(crate) observer: Arc<Observer>,
}

pub(crate) struct Rules<C> {
    /// Sorted by name.
    pub(crate) policies: Vec<Policy<C>>,
    pub(crate) fallback: Option<usize>,
    pub(crate) exempt: Vec<String>,
    /// Without those of the policies that are trials.
    pub(crate) routes: Routes,
    /// With them, if any limit is a trial.
    pub(crate) trial_routes: Option<Routes>,
    pub(crate) clients: Clients,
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

    /// Those that count pending attempts too.
    pub(crate) fn all_limits(&self) -> impl Iterator<Item = &Limit<C>> {
        self.policies.iter().flat_map(|policy| &policy.limits)
    }

    /// The limits that the configuration names.
    pub(crate) fn limits(&self) -> impl Iterator<Item = &Limit<C>> {
        self.all_limits().filter(|limit| limit.kind != LimitKind::Pending)
    }

    pub(crate) fn limit(&self, name: &str) -> Option<&Limit<C>> {
        let policy = self.policy(name.split(['.', '/']).next()?)?;
        self.policies[policy].limits.iter().find(|limit| limit.name.as_str() == name)
    }

    /// `path`, or a pattern in its place if it may hold a secret.
    pub(crate) fn loggable<'a>(&'a self, path: &'a str) -> &'a str {
        self.trial_routes.as_ref().unwrap_or(&self.routes).loggable(path)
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
        let policies = config.policies.iter().map(|(name, settings)| self.policy(name, settings));
        let policies = policies.collect::<Result<Vec<_>, _>>()?;
        let (routes, trial_routes) = self.routes(&policies)?;
        let previous_blocks = self.previous.and_then(|rules| rules.blocks.as_ref());
        let blocks =
            |settings| Blocks::new(settings, previous_blocks, &self.backend, &root.at("block"));
        let mut rules = Rules {
            policies,
            fallback: None,
            exempt: config.exempt.clone(),
            routes,
            trial_routes,
            clients: Clients::new(&config.client_ip, &root.at("client_ip"))?,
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
        check_name(name, &place)?;
        let previous = self.previous.and_then(|rules| Some(&rules.policies[rules.policy(name)?]));
        let mut limits = Vec::new();
        for (limit_name, limit) in settings.all_limits() {
            let place = root.limit(name, limit_name);
            limit_name.map(|name| check_name(name, &place)).transpose()?;
            let name = full_name(name, limit_name);
            let context = Context {
                variable: self.config.source.variables.get(&name),
                previous: previous.map_or(&[], |policy| &policy.limits),
                is_trial: limit.dry_run || settings.dry_run || self.config.dry_run,
                backend: &self.backend,
                name,
                place,
            };
            limits.extend(context.limits(limit)?);
        }
        if !(1..=MAX_LIMITS).contains(&settings.all_limits().count()) {
            return Err(place.error(format!(
                "a policy has 1 to {MAX_LIMITS} limits, each with a rate and a key"
            )));
        }
        if limits.iter().filter(|limit| limit.kind == LimitKind::Failures).count()
            > MAX_FAILURE_LIMITS
        {
            return Err(place.error(format!(
                "at most {MAX_FAILURE_LIMITS} limits of a policy can count failures"
            )));
        }
        let name = PolicyName::new(name);
        Ok(Policy {
            name,
            routes: settings.routes.clone(),
            is_trial: limits.iter().all(|limit| limit.is_trial),
            limits,
            challenge_below: settings.challenge_below.unwrap_or(0),
            observer: previous.map_or_else(|| Observer::new(name).into(), |it| it.observer.clone()),
        })
    }

    /// The routes that are enforced, and if there are trials, all of them.
    fn routes(&self, policies: &[Policy<C>]) -> Result<(Routes, Option<Routes>), Error> {
        let (root, mut routes) = (self.config.source.root(), routes::RoutesBuilder::default());
        for (at, text) in self.config.exempt.iter().enumerate() {
            routes.add(text, None).map_err(|cause| root.at("exempt").at(at).error(cause))?;
        }
        let add = |routes: &mut _, is_trial| {
            let mut policies =
                policies.iter().enumerate().filter(|(_, it)| it.is_trial == is_trial);
            policies.try_for_each(|(index, policy)| {
                add_routes(routes, policy, index, &root.limit(policy.name.as_str(), None))
            })
        };
        add(&mut routes, false)?;
        if !policies.iter().flat_map(|policy| &policy.limits).any(|limit| limit.is_trial) {
            return Ok((routes.build(), None));
        }
        let enforced = routes.clone().build();
        routes.allow_replacing();
        add(&mut routes, true)?;
        Ok((enforced, Some(routes.build())))
    }
}

/// Names go into metrics, logs, headers and variables, so they are kept plain.
fn check_name(name: &str, place: &SettingPath<'_>) -> Result<(), Error> {
    let is_plain = (1..=MAX_NAME).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let cause = || format!("a name is 1 to {MAX_NAME} letters, digits, `-` and `_`");
    is_plain.then_some(()).ok_or_else(|| place.error(cause()))
}

fn add_routes<C>(
    routes: &mut routes::RoutesBuilder,
    policy: &Policy<C>,
    index: usize,
    place: &SettingPath<'_>,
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

fn problem_type(
    settings: &config::Response,
    place: &SettingPath<'_>,
) -> Result<Option<Arc<str>>, Error> {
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
