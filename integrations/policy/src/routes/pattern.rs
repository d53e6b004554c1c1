//! A route as it is written: `POST /users/{id}/{*rest}`.

use std::str::FromStr;

use super::path::{self, MAX_LITERAL, MAX_SEGMENTS};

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
            [path] | ["*", path] if path.starts_with('/') => (None, path),
            [method, path]
                if path.starts_with('/')
                    && method.bytes().all(|byte| byte.is_ascii_alphabetic()) =>
            {
                (Some(method.to_ascii_uppercase()), path)
            }
            _ => return refuse(r#"is not a path with an optional method, such as "POST /login""#),
        };
        let mut segments = Vec::new();
        for written in path.split('/').filter(|segment| !segment.is_empty()) {
            if matches!(segments.last(), Some(Segment::Rest)) {
                return refuse("goes on after {*rest}, which must come last");
            }
            let name = written.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            segments.push(match name.filter(|name| !name.is_empty() && !name.contains(['{', '}'])) {
                Some(name) if name.starts_with('*') => Segment::Rest,
                Some(name) => Segment::Parameter(name.to_ascii_lowercase()),
                None if written.contains(['{', '}', '*', '<']) || written.starts_with(':') => {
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
