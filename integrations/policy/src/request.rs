//! What a policy needs to know of a request.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;

use ratecore::Rate;

use crate::PolicyName;

/// A request, as a framework's adapter presents it.
pub trait Request {
    /// The method, such as `GET`.
    fn method(&self) -> &str;

    /// The whole path as it was sent, without the query.
    fn path(&self) -> &str;

    /// The query as it was sent, without the `?`.
    fn query(&self) -> Option<&str> {
        None
    }

    /// The address at the other end of the connection.
    fn peer(&self) -> IpAddr;

    /// The values of a header, in the order received. `name` is in lower case.
    fn header(&self, name: &str) -> impl DoubleEndedIterator<Item = &[u8]> {
        let _ = name;
        std::iter::empty()
    }

    /// What the application knows of the caller.
    fn identity(&self) -> Option<&Identity> {
        None
    }

    /// The pattern of the route that the framework has matched, such as `/users/{id}`.
    fn route(&self) -> Option<&str> {
        None
    }

    /// A policy that is attached in code. It replaces the routes and the fallback.
    fn policy(&self) -> Option<&PolicyName> {
        None
    }

    /// Whether an outer layer has limited this request. If not, an attached policy that is a trial
    /// leaves the routes and the fallback in force.
    fn is_already_limited(&self) -> bool {
        false
    }

    /// What the application expects the request to cost, for limits with `count = "cost"`.
    fn cost(&self) -> Option<u64> {
        None
    }
}

/// What the application knows of a caller. An empty value counts as absent.
///
/// A caller with a tenant, a user or a client is authenticated, so set those only once verified.
///
/// ```
/// use ratecore_policy::Identity;
///
/// let identity = Identity::default().tenant("acme").user("7").with("country", "NZ");
/// assert_eq!(identity.get("country"), Some("NZ"));
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Identity {
    attributes: Vec<(Cow<'static, str>, String)>,
    /// Few identities have one, and every request moves its identity about.
    pub(crate) own_plan: Option<Box<OwnPlan>>,
}

/// What the application has looked up for one caller.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct OwnPlan {
    /// By the names of limits.
    pub(crate) rates: Vec<(Cow<'static, str>, Rate)>,
    pub(crate) anniversary: Option<u8>,
}

impl Identity {
    /// Sets the organisation that the caller belongs to.
    #[must_use]
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        self.with("tenant", tenant)
    }

    /// Sets the signed-in user.
    #[must_use]
    pub fn user(self, user: impl Into<String>) -> Self {
        self.with("user", user)
    }

    /// Sets the application that is calling for itself.
    #[must_use]
    pub fn client(self, client: impl Into<String>) -> Self {
        self.with("client", client)
    }

    /// Sets the account that the caller claims, as at a login. It is not verified, and letter case
    /// and surrounding spaces do not matter.
    #[must_use]
    pub fn username(self, username: impl Into<String>) -> Self {
        self.with("username", username)
    }

    /// Sets the caller's plan.
    #[must_use]
    pub fn plan(self, plan: impl Into<String>) -> Self {
        self.with("plan", plan)
    }

    /// Gives the caller `rate` under the limit of this name, as from a table of customers. Usage
    /// carries over when it changes, and an override comes first.
    #[must_use]
    pub fn rate(mut self, limit: impl Into<Cow<'static, str>>, rate: Rate) -> Self {
        self.own_plan.get_or_insert_default().rates.insert(0, (limit.into(), rate));
        self
    }

    /// Sets the day on which the caller's month turns, under each limit that has a monthly calendar.
    #[must_use]
    pub fn anniversary(mut self, day: u8) -> Self {
        self.own_plan.get_or_insert_default().anniversary = Some(day);
        self
    }

    /// Sets an attribute of the application's own, which a policy calls `app:NAME`.
    #[must_use]
    pub fn with(mut self, name: impl Into<Cow<'static, str>>, value: impl Into<String>) -> Self {
        let name = name.into();
        self.attributes.retain(|(other, _)| !other.eq_ignore_ascii_case(&name));
        let value = value.into();
        if !value.trim().is_empty() {
            self.attributes.push((name, value));
        }
        self
    }

    /// The value of an attribute.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self
            .attributes
            .iter()
            .find(|(other, _)| other == name || other.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    pub(crate) fn is_authenticated(&self) -> bool {
        ["tenant", "user", "client"].into_iter().any(|name| self.get(name).is_some())
    }
}

/// Shows the names alone, since values may be secrets.
impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.attributes.iter().map(|(name, _)| name)).finish()
    }
}
