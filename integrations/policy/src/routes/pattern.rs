//! A route as it is written: `POST /users/{id}/{*rest}`.

use std::str::FromStr;

use super::path::{self, MAX_LITERAL, MAX_SEGMENTS};

/// IANA's registry, and the two that caches take.
#[rustfmt::skip]
const METHODS: [&str; 42] = [
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT", "QUERY", "ACL",
    "BASELINE-CONTROL", "BIND", "CHECKIN", "CHECKOUT", "COPY", "LABEL", "LINK", "LOCK", "MERGE",
    "MKACTIVITY", "MKCALENDAR", "MKCOL", "MKREDIRECTREF", "MKWORKSPACE", "MOVE", "ORDERPATCH", "PRI",
    "PROPFIND", "PROPPATCH", "REBIND", "REPORT", "SEARCH", "UNBIND", "UNCHECKOUT", "UNLINK", "UNLOCK",
    "UPDATE", "UPDATEREDIRECTREF", "VERSION-CONTROL", "PURGE", "BAN",
];

#[derive(Clone, Debug)]
pub(super) enum Segment {
    Literal {
        written: String,
        normal: String,
    },
    Parameter(String),
    /// The rest of the path, even if there is none.
    Rest,
}

#[derive(Clone, Debug)]
pub(super) struct Pattern {
    /// In upper case. `None` matches every method.
    pub(super) method: Option<String>,
    pub(super) path: String,
    pub(super) segments: Vec<Segment>,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |cause: &str| Err(format!("the route {text:?} {cause}"));
        let (method, path) = match *text.split_whitespace().collect::<Vec<_>>() {
            [path] if path.starts_with('/') => (None, path),
            [method, path] if path.starts_with('/') => match method.to_ascii_uppercase() {
                any if ["*", "ANY", "ALL"].contains(&any.as_str()) => (None, path),
                known if METHODS.contains(&known.as_str()) => (Some(known), path),
                _ => {
                    return refuse(
                        r#"does not start with one HTTP method; write each as in "POST /login", or "/login" for all"#,
                    );
                }
            },
            _ => return refuse(r#"is not a path with an optional method, such as "POST /login""#),
        };
        if [",/", ";/", "|/"].iter().any(|it| path.contains(it)) || path.ends_with([',', ';']) {
            return refuse(r#"is several routes; write a list, as in ["/login", "/signup"]"#);
        }
        let mut segments = Vec::new();
        for written in path.split('/').filter(|segment| !segment.is_empty()) {
            if matches!(segments.last(), Some(Segment::Rest)) {
                return refuse("goes on after {*rest}, which must come last");
            }
            let name = written.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            segments.push(match name.filter(|name| !name.is_empty() && !name.contains(['{', '}'])) {
                Some(name) => match wildcard(name) {
                    Some(segment) => segment,
                    None => return refuse("has a wildcard of another form than {name} or {*rest}"),
                },
                None if is_foreign_wildcard(written) => {
                    return refuse("has a wildcard that is not a whole segment of the form {name} or {*rest}");
                }
                None if written.contains(['?', '#']) => return refuse("has a query or fragment; give the path alone"),
                None if matches!(written, "." | "..") => return refuse("has a dot segment"),
                None => match path::normal_segment(written) {
                    Some(normal) => Segment::Literal { written: written.into(), normal: normal.to_string() },
                    None => return refuse(&format!("has a segment of over {MAX_LITERAL} characters")),
                },
            });
        }
        if segments.len() > MAX_SEGMENTS {
            return refuse(&format!("has over {MAX_SEGMENTS} segments"));
        }
        Ok(Self { method, path: path.into(), segments })
    }
}

/// What is between a segment's braces, as axum or another framework writes it.
fn wildcard(text: &str) -> Option<Segment> {
    let (name, kind) = text.split_once([':', '=']).unwrap_or((text, ""));
    let takes_the_rest = name.starts_with('*')
        || name.ends_with(['*', '+'])
        || name.ends_with("...")
        || ["path", ".*", ".+", "**"].contains(&kind);
    let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
    match takes_the_rest {
        true => Some(Segment::Rest),
        false => (is_plain && !text.ends_with('?'))
            .then(|| Segment::Parameter(name.to_ascii_lowercase())),
    }
}

/// Whether a segment without braces around it is some framework's wildcard, or a regular expression.
fn is_foreign_wildcard(segment: &str) -> bool {
    segment.contains(['{', '}', '*', '<', '[', ']', '|', '^', '\\'])
        || segment.starts_with([':', '('])
        || segment.ends_with('$')
        || segment.contains("...")
        || segment.contains(".+")
}

impl Pattern {
    pub(super) fn position_of(&self, parameter: &str) -> Option<usize> {
        self.segments
            .iter()
            .position(|segment| matches!(segment, Segment::Parameter(name) if name == parameter))
    }

    /// Whether `path`, which matches once normalised, spells each literal just as the pattern does.
    pub(super) fn is_spelled_by(&self, path: &str) -> bool {
        let Some(path) = path.strip_prefix('/') else { return false };
        self.segments.iter().zip(path.split('/')).all(|(segment, given)| match segment {
            Segment::Literal { written, .. } => written == given,
            _ => !given.is_empty() || matches!(segment, Segment::Rest),
        })
    }
}

/// `segments` in the router's syntax. Two patterns match the same paths if these are equal.
pub(super) fn shape(segments: &[Segment]) -> String {
    let pieces = segments.iter().map(|segment| match segment {
        Segment::Literal { normal, .. } => normal,
        Segment::Parameter(_) => ":p",
        Segment::Rest => "+",
    });
    format!("/{}", pieces.collect::<Vec<_>>().join("/"))
}
