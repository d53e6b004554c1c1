//! Whether a limit applies to a request.

use std::fmt;

use percent_encoding::percent_decode_str;
use ratecore::parse::IpNet;

use crate::attribute::{Attribute, Facts, Value, Values};
use crate::{Identity, Request, config};

#[derive(Debug)]
pub(crate) struct Test {
    authenticated: Option<bool>,
    pub(crate) attributes: Vec<(Attribute, Vec<String>)>,
    networks: Vec<IpNet>,
}

impl Test {
    pub(crate) fn new(condition: &config::Condition) -> Result<Self, String> {
        let mut test = Self {
            authenticated: condition.authenticated,
            attributes: Vec::new(),
            networks: Vec::new(),
        };
        for (name, values) in &condition.attributes {
            let attribute = name.parse()?;
            let values: Vec<_> = values.iter().map(|value| value.trim().to_owned()).collect();
            if attribute == Attribute::Ip {
                test.networks =
                    values.iter().map(|text| config::network(text)).collect::<Result<_, _>>()?;
            }
            test.attributes.push((attribute, values));
        }
        Ok(test)
    }

    pub(crate) fn holds(&self, facts: &Facts<'_, impl Request>) -> bool {
        let is_authenticated = || facts.request.identity().is_some_and(Identity::is_authenticated);
        let is_among = |(attribute, wanted): &(Attribute, Vec<String>)| {
            let any = |is_it: &dyn Fn(&[u8]) -> bool| {
                wanted.iter().any(|wanted| is_it(wanted.as_bytes()))
            };
            match facts.get(attribute) {
                None => false,
                Some(Value::Ip(_)) => {
                    self.networks.iter().any(|network| network.contains(&facts.address))
                }
                Some(Value::Exact(bytes)) => {
                    any(&|wanted| bytes.trim_ascii().eq_ignore_ascii_case(wanted))
                }
                Some(Value::Caseless(text)) => {
                    any(&|wanted| text.as_bytes().eq_ignore_ascii_case(wanted))
                }
                Some(Value::PercentEncoded(text)) => any(&|wanted| {
                    let lower = |byte: u8| byte.to_ascii_lowercase();
                    percent_decode_str(text).map(lower).eq(wanted.iter().copied().map(lower))
                }),
            }
        };
        self.authenticated.is_none_or(|wanted| wanted == is_authenticated())
            && self.attributes.iter().all(is_among)
    }
}

/// Leaves out the values of headers and path parameters, which may be secrets.
impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = self
            .authenticated
            .map(|flag| if flag { "authenticated" } else { "anonymous" }.to_owned());
        let attributes = self.attributes.iter().map(|(attribute, values)| match attribute {
            Attribute::Header(_) | Attribute::Path(_) => format!("{attribute} is as listed"),
            _ => format!("{attribute} is {}", values.join(" or ").escape_debug()),
        });
        f.write_str(&who.into_iter().chain(attributes).collect::<Vec<_>>().join(" and "))
    }
}
