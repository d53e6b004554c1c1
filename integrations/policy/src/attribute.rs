//! The parts of a request that keys and conditions are made of.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use crate::Request;
use crate::error::unknown;
use crate::routes::Match;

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
            _ => {
                let others = ["username", "ip", "app:NAME", "header:NAME", "path:NAME"];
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
        }
    }
}

/// An attribute's value in one request.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Value<'a> {
    Ip(IpAddr),
    Exact(&'a [u8]),
    /// Letter case does not matter.
    Caseless(&'a str),
    PercentEncoded(&'a str),
}

/// A request's attributes, or those that an override names.
pub(crate) trait Values {
    fn get(&self, attribute: &Attribute) -> Option<Value<'_>>;
}

/// A request, and what has been worked out from it.
pub(crate) struct Facts<'a, R> {
    pub(crate) request: &'a R,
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
            Attribute::Username => {
                Some(Value::Caseless(request.identity()?.get("username")?.trim()))
            }
            Attribute::Identity(name) => {
                Some(Value::Exact(request.identity()?.get(name)?.as_bytes()))
            }
            Attribute::Header(name) => {
                // The first line, since that is the one that frameworks give the application.
                let value = request.header(name).next()?.trim_ascii();
                (!value.is_empty()).then_some(Value::Exact(value))
            }
            Attribute::Path(name) => {
                self.route?.parameter(request.path(), name).map(Value::PercentEncoded)
            }
        }
    }
}
