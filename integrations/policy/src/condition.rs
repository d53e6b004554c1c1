//! Whether a limit applies to a request.

use std::fmt;

use ratecore::parse::IpNet;

use crate::attribute::{Attribute, Facts, Value, Values};
use crate::secrets::shown;
use crate::{Identity, Request, config};

#[derive(Clone)]
pub(crate) struct Predicate {
    pub(crate) authenticated: Option<bool>,
    pub(crate) attributes: Vec<(Attribute, Vec<String>)>,
    networks: Vec<IpNet>,
}

impl Predicate {
    pub(crate) fn new(condition: &config::Condition) -> Result<Self, String> {
        let mut test = Self {
            authenticated: condition.authenticated,
            attributes: Vec::new(),
            networks: Vec::new(),
        };
        for (name, values) in &condition.attributes {
            let attribute: Attribute = name.parse()?;
            let normal = |text: &String| {
                let mut bytes = Vec::new();
                let value = match &attribute {
                    Attribute::Username => Value::Caseless(text.trim()),
                    Attribute::Header(name) => Value::of_header(name, text.trim().as_bytes()),
                    _ => Value::Exact(text.trim().as_bytes()),
                };
                value.normal_form(&mut |part| bytes.extend(part));
                String::from_utf8_lossy(&bytes).into_owned()
            };
            let values: Vec<_> = values.iter().map(normal).collect();
            if attribute == Attribute::Ip {
                test.networks =
                    values.iter().map(|text| config::network(text)).collect::<Result<_, _>>()?;
            }
            test.attributes.push((attribute, values));
        }
        Ok(test)
    }

    pub(crate) fn holds(&self, facts: &Facts<'_, impl Request>) -> bool {
        let is_authenticated = || facts.identity.is_some_and(Identity::is_authenticated);
        let is_among = |(attribute, wanted): &(Attribute, Vec<String>)| match facts.get(attribute) {
            None => false,
            Some(Value::Ip(key)) => self.networks.iter().any(|network| {
                network.contains(&facts.address) || key.is_ipv4() && network.contains(&key)
            }),
            Some(Value::Exact(bytes)) => {
                wanted.iter().any(|it| bytes.trim_ascii().eq_ignore_ascii_case(it.as_bytes()))
            }
            Some(value) => wanted.iter().any(|wanted| value.is(wanted.as_bytes())),
        };
        self.authenticated.is_none_or(|wanted| wanted == is_authenticated())
            && self.attributes.iter().all(is_among)
    }
}

/// Leaves out the values that may be secrets.
impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = self
            .authenticated
            .map(|flag| if flag { "authenticated" } else { "anonymous" }.to_owned());
        let attributes = self.attributes.iter().map(|(attribute, values)| match attribute {
            _ if attribute.is_secret() => format!("{attribute} is as listed"),
            _ => {
                let values = Vec::from_iter(values.iter().map(|value| shown(value)));
                format!("{attribute} is {}", values.join(" or ").escape_debug())
            }
        });
        f.write_str(&who.into_iter().chain(attributes).collect::<Vec<_>>().join(" and "))
    }
}
