//! A request from a log or the command line, as a policy sees it.

use std::net::IpAddr;

use ratecore_policy::{Identity, Request};

/// Where each of a list of attributes goes in a request.
pub(crate) struct AttributeLayout {
    headers: Vec<(&'static str, usize)>,
    identity: Vec<(&'static str, usize)>,
}

impl AttributeLayout {
    /// `attributes` are named as in a policy file.
    pub(crate) fn new(attributes: &[String]) -> Self {
        let (mut headers, mut identity) = (Vec::new(), Vec::new());
        for (position, name) in attributes.iter().enumerate() {
            // An identity would otherwise copy the name for each request.
            let name: &str = name.clone().leak();
            match name.strip_prefix("header:") {
                Some(header) => headers.push((header, position)),
                None => identity.push((name.trim_start_matches("app:"), position)),
            }
        }
        Self { headers, identity }
    }

    /// `target` is the path with its query. `values` go with the attributes, and may be empty or fewer.
    #[inline]
    pub(crate) fn request<'a>(
        &'a self,
        (method, target): (&'a str, &'a str),
        peer: IpAddr,
        values: &'a [&'a str],
        cost: Option<u64>,
    ) -> Call<'a> {
        let mut identity = None;
        for &(name, position) in &self.identity {
            if let Some(&value) = values.get(position).filter(|value| !value.is_empty()) {
                identity = Some(Identity::with(identity.unwrap_or_default(), name, value));
            }
        }
        let (path, query) = match memchr::memchr(b'?', target.as_bytes()) {
            Some(mark) => (&target[..mark], Some(&target[mark + 1..])),
            None => (target, None),
        };
        Call { method, path, query, peer, identity, headers: &self.headers, values, cost }
    }
}

pub(crate) struct Call<'a> {
    method: &'a str,
    path: &'a str,
    query: Option<&'a str>,
    peer: IpAddr,
    identity: Option<Identity>,
    headers: &'a [(&'static str, usize)],
    values: &'a [&'a str],
    cost: Option<u64>,
}

impl Request for Call<'_> {
    fn method(&self) -> &str {
        self.method
    }

    fn path(&self) -> &str {
        self.path
    }

    fn query(&self) -> Option<&str> {
        self.query
    }

    fn peer(&self) -> IpAddr {
        self.peer
    }

    fn header(&self, name: &str) -> impl DoubleEndedIterator<Item = &[u8]> {
        let header = self.headers.iter().find(|&&(other, _)| other == name);
        let value = header.and_then(|&(_, position)| self.values.get(position));
        value.filter(|value| !value.is_empty()).map(|value| value.as_bytes()).into_iter()
    }

    fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref()
    }

    fn cost(&self) -> Option<u64> {
        self.cost
    }
}

/// Reads `NAME=VALUE` on the command line. Names are in lower case, as a policy has them.
pub(crate) fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE, such as user=alice")?;
    Ok((name.trim().to_ascii_lowercase(), value.trim().to_owned()))
}

/// Whether a policy can take this attribute from an identity or a header.
pub(crate) fn is_supplied(name: &str) -> bool {
    ["tenant", "user", "client", "plan", "username"].contains(&name)
        || name.starts_with("app:")
        || name.starts_with("header:")
}
