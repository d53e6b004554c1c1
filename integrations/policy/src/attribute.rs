//! The parts of a request that keys and conditions are made of.

mod value;

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

pub(crate) use self::value::Value;
use crate::error::unknown;
use crate::routes::Match;
use crate::{Identity, Request};

/// The attributes of an [`Identity`](crate::Identity) that need no prefix.
const BUILT_IN: [&str; 4] = ["tenant", "user", "client", "plan"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Attribute {
    Ip,
    Username,
    Identity(String),
    Header(String),
    /// A parameter of the route's pattern.
    Path(String),
    Query(String),
}

impl Attribute {
    /// Whether callers may send secrets in it, which must never be printed.
    pub(crate) fn is_secret(&self) -> bool {
        matches!(self, Self::Header(_) | Self::Path(_) | Self::Query(_))
    }

    /// The same, or one of the application's own, which may be an API key as well as a country.
    pub(crate) fn may_be_secret(&self) -> bool {
        self.is_secret()
            || matches!(self, Self::Identity(name) if !BUILT_IN.contains(&name.as_str()))
    }

    /// Whether a value is one caller's alone, so that nobody else can spend what it has.
    pub(crate) fn is_personal(&self) -> bool {
        match self {
            Self::Identity(name) => name == "user" || name == "client",
            // Anyone can claim a username.
            Self::Username => false,
            _ => true,
        }
    }
}

pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

impl FromStr for Attribute {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let (kind, name) = text.split_once(':').unwrap_or(("", &text));
        let name = name.trim();
        let is_name = is_name(name);
        match (kind.trim(), name) {
            ("", "ip") => Ok(Self::Ip),
            ("" | "app", "username") => Ok(Self::Username),
            ("", _) if BUILT_IN.contains(&name) => Ok(Self::Identity(name.into())),
            ("app", _) if is_name => Ok(Self::Identity(name.into())),
            ("header", _) if is_name => Ok(Self::Header(name.into())),
            ("path", _) if is_name => Ok(Self::Path(name.into())),
            ("query", _) if is_name => Ok(Self::Query(name.into())),
            _ => {
                let others =
                    ["username", "ip", "app:NAME", "header:NAME", "path:NAME", "query:NAME"];
                Err(unknown("attribute", &text, BUILT_IN.into_iter().chain(others)))
            }
        }
    }
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip => f.write_str("ip"),
            Self::Username => f.write_str("username"),
            Self::Identity(name) if BUILT_IN.contains(&name.as_str()) => f.write_str(name),
            Self::Identity(name) => write!(f, "app:{name}"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Path(name) => write!(f, "path:{name}"),
            Self::Query(name) => write!(f, "query:{name}"),
        }
    }
}

/// A request's attributes, or those that an override names.
pub(crate) trait Values {
    fn get(&self, attribute: &Attribute) -> Option<Value<'_>>;
}

/// A request, and what has been worked out from it.
pub(crate) struct Facts<'a, R> {
    pub(crate) request: &'a R,
    pub(crate) identity: Option<&'a Identity>,
    pub(crate) address: IpAddr,
    /// The client's address, cut to its prefix.
    pub(crate) ip: IpAddr,
    pub(crate) route: Option<Match<'a>>,
}

impl<'a, R> Facts<'a, R> {
    /// The same request, as it came by `route`.
    #[inline(always)]
    pub(crate) fn by(&self, route: Option<Match<'a>>) -> Self {
        Self { route, ..*self }
    }
}

impl<R: Request> Values for Facts<'_, R> {
    #[inline(always)]
    fn get(&self, attribute: &Attribute) -> Option<Value<'_>> {
        let request = self.request;
        match attribute {
            Attribute::Ip => Some(Value::Ip(self.ip)),
            Attribute::Username => Some(Value::Caseless(self.identity?.get("username")?.trim())),
            Attribute::Identity(name) => Some(Value::Exact(self.identity?.get(name)?.as_bytes())),
            Attribute::Header(name) => {
                // The first line, since that is the one that frameworks give the application.
                let value = request.header(name).next()?.trim_ascii();
                (!value.is_empty()).then(|| Value::of_header(name, value))
            }
            Attribute::Path(name) => {
                self.route?.parameter(request.path(), name).map(Value::PercentEncoded)
            }
            Attribute::Query(name) => Value::in_query(request.query()?, name),
        }
    }
}
