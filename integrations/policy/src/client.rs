//! Finding a request's client, and noticing a proxy that nobody has listed.

use std::net::IpAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use ratecore::parse::{self, ClientIp, IpNet, Ipv6Prefix, ProxyHeader};

use crate::attribute::{Facts, is_name};
use crate::config::{self, SettingPath};
use crate::{Error, Request};

const FORWARDING_HEADERS: [&str; 3] = ["x-forwarded-for", "forwarded", "x-real-ip"];

/// A proxy in front shows in the first requests. After these, only rejected ones are looked at.
const REQUESTS_WATCHED: u32 = 1_000;

pub(crate) struct Clients {
    /// The header's name and how to read it, if any proxy is trusted.
    proxies: Option<(String, ClientIp<Vec<IpNet>>)>,
    pub(crate) prefix: Ipv6Prefix,
    left_to_watch: AtomicU32,
    has_warned: AtomicBool,
}

impl Clients {
    pub(crate) fn new(settings: &config::ClientIp, place: &SettingPath<'_>) -> Result<Self, Error> {
        let prefix = settings.ipv6_prefix.map(Ipv6Prefix::new).transpose();
        Ok(Self {
            proxies: proxies(settings, place)?,
            prefix: prefix
                .map_err(|cause| place.at("ipv6_prefix").error(cause))?
                .unwrap_or_default(),
            left_to_watch: REQUESTS_WATCHED.into(),
            has_warned: false.into(),
        })
    }

    #[inline(always)]
    pub(crate) fn facts<'a, R: Request>(&self, request: &'a R) -> Facts<'a, R> {
        let address = match &self.proxies {
            Some((header, client_ip)) => client_ip.address(request.peer(), request.header(header)),
            None => request.peer().to_canonical(),
        };
        if self.left_to_watch.load(Relaxed) != 0 {
            let _ = self.left_to_watch.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
            self.is_unlisted_proxy(request, address);
        }
        let (identity, ip) = (request.identity(), self.prefix.key(address));
        Facts { request, identity, address, ip, route: None }
    }

    /// Whether the client at `address` is a private peer that says that it speaks for another. The
    /// first time, it says so in the log.
    #[cold]
    pub(crate) fn is_unlisted_proxy(&self, request: &impl Request, address: IpAddr) -> bool {
        let names_another = |name| {
            request.header(name).next().is_some_and(|value| parse::address(value) != Ok(address))
        };
        let is_proxy = address == request.peer().to_canonical()
            && is_private(address)
            && FORWARDING_HEADERS.into_iter().any(names_another);
        if is_proxy && !self.has_warned.swap(true, Relaxed) {
            tracing::warn!(
                target: "ratecore",
                peer = %address,
                "forwarding headers come from a peer that is not trusted, so all of its clients \
                 share one limit and none is blocked; if it is your proxy, list it in \
                 client_ip.trusted_proxies",
            );
        }
        is_proxy
    }
}

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            let is_carrier_nat = matches!(address.octets(), [100, 64..128, ..]);
            address.is_private()
                || address.is_loopback()
                || address.is_link_local()
                || is_carrier_nat
        }
        IpAddr::V6(address) => {
            address.is_loopback() || address.is_unique_local() || address.is_unicast_link_local()
        }
    }
}

type Proxies = Option<(String, ClientIp<Vec<IpNet>>)>;

fn proxies(settings: &config::ClientIp, place: &SettingPath<'_>) -> Result<Proxies, Error> {
    let client_ip = match (settings.trusted_proxies.as_slice(), settings.hops) {
        ([], None) if settings.header.is_some() => {
            return Err(place.at("header").error(
                "anyone can send a header; say whose to believe with `trusted_proxies` or `hops`",
            ));
        }
        ([], None) => return Ok(None),
        ([], Some(hops)) => ClientIp::behind_hops(hops),
        (ranges, None) => ClientIp::behind(ranges.to_vec()),
        _ => return Err(place.at("hops").error("give `trusted_proxies` or `hops`, not both")),
    };
    let name = settings.header.as_deref().unwrap_or("x-forwarded-for").trim().to_ascii_lowercase();
    let syntax = match name.as_str() {
        "x-forwarded-for" => ProxyHeader::XForwardedFor,
        "forwarded" => ProxyHeader::Forwarded,
        _ if is_name(&name) => ProxyHeader::SingleValue,
        _ => return Err(place.at("header").error(format!("{name:?} is not a header's name"))),
    };
    Ok(Some((name, client_ip.with_header(syntax))))
}
