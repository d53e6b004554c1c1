//! Which policy a method and path come under.
//!
//! A policy must hold however the server behind it reads the path. So policies match loosely, a
//! path that can be read in two ways is looked up in both, and exemptions match only to the letter.

mod path;
mod pattern;

use std::collections::BTreeSet;
use std::fmt;

use arrayvec::ArrayVec;
use hashbrown::HashMap;
use path_tree::PathTree;

use self::path::{Form, PathReading, with_normal};
use self::pattern::{Pattern, Segment, shape};
use crate::Request;

#[derive(Clone)]
pub(crate) struct Route {
    pattern: Pattern,
    /// `None` if the route is exempt.
    pub(crate) policy: Option<usize>,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pattern.method.iter().try_for_each(|method| write!(f, "{method} "))?;
        f.write_str(&self.pattern.path)
    }
}

impl Route {
    pub(crate) fn has_parameter(&self, name: &str) -> bool {
        self.pattern.position_of(name).is_some()
    }
}

/// A route, and the reading of the path that led to it.
#[derive(Clone, Copy)]
pub(crate) struct Match<'a> {
    pub(crate) route: &'a Route,
    reading: PathReading,
}

impl Match<'_> {
    pub(crate) fn parameter<'p>(self, path: &'p str, name: &str) -> Option<&'p str> {
        self.reading.segments(path).get(self.route.pattern.position_of(name)?).copied()
    }
}

/// Collects routes, and refuses two that match the same requests.
#[derive(Clone, Default)]
pub(crate) struct RoutesBuilder {
    routes: Vec<Route>,
    taken: HashMap<(Option<String>, String), String>,
    secrets: Option<PathTree<String>>,
}

impl RoutesBuilder {
    pub(crate) fn add(&mut self, text: &str, policy: Option<usize>) -> Result<&Route, String> {
        let pattern: Pattern = text.parse()?;
        if let Some(earlier) =
            self.taken.insert((pattern.method.clone(), shape(&pattern.segments)), text.into())
        {
            return Err(format!("the route {text:?} matches the same requests as {earlier:?}"));
        }
        self.routes.push(Route { pattern, policy });
        Ok(&self.routes[self.routes.len() - 1])
    }

    /// Lets later routes take the place of those so far.
    pub(crate) fn allow_replacing(&mut self) {
        self.taken.clear();
    }

    /// Keeps this parameter of the newest route out of logs, whatever the method and whatever
    /// follows it in the path.
    pub(crate) fn hide(&mut self, parameter: &str) {
        if let Some(Route { pattern, .. }) = self.routes.last()
            && let Some(position) = pattern.position_of(parameter)
        {
            let secrets = self.secrets.get_or_insert_default();
            let mut segments = pattern.segments[..=position].to_vec();
            let _ = secrets.insert(&shape(&segments), pattern.path.clone());
            segments.push(Segment::Rest);
            let _ = secrets.insert(&shape(&segments), pattern.path.clone());
        }
    }

    pub(crate) fn build(self) -> Routes {
        let named = self.routes.iter().filter_map(|route| route.pattern.method.as_deref());
        let mut methods: BTreeSet<_> = named.collect();
        if methods.contains("GET") {
            methods.insert("HEAD");
        }
        Routes {
            by_method: methods
                .into_iter()
                .map(|method| (method.into(), Trees::new(&self.routes, Some(method))))
                .collect(),
            other_methods: Trees::new(&self.routes, None),
            routes: self.routes,
            secrets: self.secrets,
        }
    }
}

/// The routes that one method can match, as indices.
#[derive(Default)]
struct Trees {
    all: PathTree<usize>,
    without_exemptions: PathTree<usize>,
    /// For `OPTIONS`, the routes that name it. An exemption among them beats any that names no method.
    preflights: Option<PathTree<usize>>,
}

impl Trees {
    fn new(routes: &[Route], method: Option<&str>) -> Self {
        // Later entries replace earlier ones of the same shape, so the most specific go in last.
        let mut entries = Vec::new();
        for (index, Route { pattern, .. }) in routes.iter().enumerate() {
            let rank = match (pattern.method.as_deref(), method) {
                (None, _) => 0,
                // Servers answer HEAD with the GET handler.
                (Some("GET"), Some("HEAD")) => 1,
                (own, asked) if own == asked => 2,
                _ => continue,
            };
            entries.push((true, rank, shape(&pattern.segments), index));
            if let [before @ .., Segment::Rest] = pattern.segments.as_slice() {
                entries.push((false, rank, shape(before), index));
            }
        }
        entries.sort();
        let mut trees = Self::default();
        for (_, rank, shape, index) in entries {
            if method == Some("OPTIONS") && rank != 0 {
                let _ = trees.preflights.get_or_insert_default().insert(&shape, index);
            }
            let _ = trees.all.insert(&shape, index);
            if routes[index].policy.is_some() {
                let _ = trees.without_exemptions.insert(&shape, index);
            }
        }
        trees
    }
}

pub(crate) struct Routes {
    routes: Vec<Route>,
    by_method: Vec<(String, Trees)>,
    other_methods: Trees,
    /// Patterns to log in place of paths, if any parameter is used as a key.
    secrets: Option<PathTree<String>>,
}

/// What each reading of a path matches. `None` stands for the fallback.
pub(crate) type Matches<'a> = ArrayVec<Option<Match<'a>>, 2>;

impl Routes {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.routes.is_empty()
    }

    #[inline]
    pub(crate) fn find(&self, request: &impl Request) -> Matches<'_> {
        self.find_path(request.method(), request.path(), request.route())
    }

    fn find_path(&self, method: &str, path: &str, framework_route: Option<&str>) -> Matches<'_> {
        let named = self.by_method.iter().find(|(name, _)| name.eq_ignore_ascii_case(method));
        let trees = named.map_or(&self.other_methods, |(_, trees)| trees);
        // A catch-all hands the path to something else, which may read it in any way.
        if let Some(route) = framework_route.filter(|route| !route.contains('*')) {
            // A parameter of the framework's may be a literal of ours, which is more specific.
            let by_path =
                || self.look_up(trees, (path, Form::of(path)), PathReading::Literal, true);
            let by_route =
                || self.look_up(trees, (route, Form::of(route)), PathReading::Literal, true);
            return Matches::from_iter([if route.contains(['{', ':']) {
                by_path().or_else(by_route)
            } else {
                by_route()
            }]);
        }
        let form = Form::of(path);
        if form != Form::Other || !path::is_ambiguous(path) {
            return Matches::from_iter([self.look_up(
                trees,
                (path, form),
                PathReading::Literal,
                true,
            )]);
        }
        [PathReading::Literal, PathReading::Resolved]
            .into_iter()
            .map(|reading| self.look_up(trees, (path, form), reading, false))
            .collect()
    }

    fn look_up(
        &self,
        trees: &Trees,
        (path, form): (&str, Form),
        reading: PathReading,
        may_be_exempt: bool,
    ) -> Option<Match<'_>> {
        with_normal(path, form, reading, |normal| {
            let find =
                |tree: &PathTree<usize>| tree.find(normal).map(|(&index, _)| &self.routes[index]);
            let is_exempt = |it: &&Route| it.policy.is_none() && it.pattern.is_spelled_by(path);
            let preflight = trees.preflights.as_ref().and_then(find).filter(is_exempt);
            let mut route = preflight.filter(|_| may_be_exempt).or_else(|| find(&trees.all))?;
            if route.policy.is_none() && !(may_be_exempt && route.pattern.is_spelled_by(path)) {
                route = find(&trees.without_exemptions)?;
            }
            Some(Match { route, reading })
        })
    }

    /// `path`, or a pattern in its place if it may hold a parameter that is used as a key.
    pub(crate) fn loggable<'a>(&'a self, path: &'a str) -> &'a str {
        let Some(secrets) = &self.secrets else { return path };
        let pattern = |reading| {
            with_normal(path, Form::of(path), reading, |normal| {
                secrets.find(normal).map(|(pattern, _)| pattern)
            })
        };
        match pattern(PathReading::Literal).or_else(|| pattern(PathReading::Resolved)) {
            Some(pattern) => pattern,
            // A secret may sit in a part that neither reading keeps, as in `/./hook/SECRET/..`.
            None if path::is_ambiguous(path) => "(ambiguous)",
            None => path,
        }
    }
}
