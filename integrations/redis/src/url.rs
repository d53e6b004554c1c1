//! Reads a store's URLs. No error repeats any of one, since it may have a password.

use redis::{IntoConnectionInfo, RedisConnectionInfo};

use crate::Error;
use crate::endpoint::{Deployment, Endpoint, Service};
#[cfg(feature = "tls")]
use crate::tls::Tls;

const SERVER_FORM: &str = "redis://[[user]:password@]host[:port][/database]";
const SENTINEL_FORM: &str =
    "redis+sentinel://[[user]:password@]host[:port][,host[:port]]/name[/database]";
const SENTINEL_PORT: u16 = 26_379;

pub(crate) fn parse(url: &str, root_certificates: Option<&[u8]>) -> Result<Deployment, Error> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    let (scheme, is_sentinel) =
        scheme.strip_suffix("+sentinel").map_or((&*scheme, false), |scheme| (scheme, true));
    let is_tls = matches!(scheme, "rediss" | "valkeys");
    if root_certificates.is_some() && !is_tls {
        return Err(Error::Setting("root certificates need a rediss:// URL".into()));
    }
    if is_tls && cfg!(not(feature = "tls")) {
        return Err(Error::Setting("a rediss:// URL needs the `tls` feature of ratecore-redis, or `redis-tls` of the crates above it".into()));
    }

    let is_tcp = is_tls || matches!(scheme, "redis" | "valkey");
    let target = match (is_tcp, is_sentinel) {
        (true, true) => service(rest).map(Deployment::Monitored),
        (true, false) => server(&format!("redis://{rest}")).map(Deployment::Server),
        (false, _) => server(url).map(Deployment::Server),
    };
    let target = target.map_err(|cause| {
        let form = if is_sentinel { SENTINEL_FORM } else { SERVER_FORM };
        let hint = "with any of `/?#%` in the password percent-encoded";
        Error::Setting(format!("{cause}; a URL is like {form}, {hint}"))
    })?;
    #[cfg(feature = "tls")]
    let target = if is_tls { secured(target, root_certificates)? } else { target };
    Ok(target)
}

fn server(url: &str) -> Result<Endpoint, String> {
    // The user would pass for the host, and the start of the password for its port.
    let cuts_password = redis::parse_redis_url(url).is_some_and(|url| {
        url.has_host() && url.query().into_iter().chain(url.fragment()).any(|it| it.contains('@'))
    });
    if cuts_password {
        return Err("there is an `@` after the host".into());
    }
    let info = url.into_connection_info().map_err(|cause| cause.to_string())?;
    if info.redis_settings().db() < 0 {
        return Err("the database's number is negative".into());
    }
    Ok(Endpoint {
        address: info.addr().clone(),
        // Some proxies hang up on `CLIENT SETINFO`, and it would cost each connection a round trip.
        login: info.redis_settings().clone().set_skip_set_lib_name(),
        #[cfg(feature = "tls")]
        tls: None,
    })
}

/// Reads what follows `redis+sentinel://`.
fn service(url: &str) -> Result<Service, String> {
    let (authority, rest) = url.split_at(url.find(['/', '?', '#']).unwrap_or(url.len()));
    if rest.contains(['@', '#']) {
        return Err("there is an `@` or a `#` after the hosts".into());
    }
    let (credentials, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let (path, options) = rest.split_once('?').unwrap_or((rest, ""));
    let path = path.trim_matches('/');
    let (name, database) = path.split_once('/').unwrap_or((path, ""));
    if name.is_empty() {
        return Err("the name by which the sentinels know the primary is missing".into());
    }

    let login = sentinel_login(options)?;
    let sentinels = hosts.split(',').map(|host| {
        let has_port = host.contains(':') && !host.ends_with(']');
        let port = if has_port { String::new() } else { format!(":{SENTINEL_PORT}") };
        Ok(Endpoint { login: login.clone(), ..server(&format!("redis://{}{port}", host.trim()))? })
    });
    Ok(Service {
        name: name.into(),
        sentinels: sentinels.collect::<Result<_, String>>()?,
        login: server(&format!("redis://{credentials}primary/{database}"))?.login,
    })
}

fn sentinel_login(options: &str) -> Result<RedisConnectionInfo, String> {
    let (mut user, mut password) = ("", "");
    for option in options.split('&').filter(|option| !option.is_empty()) {
        match option.split_once('=') {
            Some(("sentinel_username", value)) => user = value,
            Some(("sentinel_password", value)) => password = value,
            _ => return Err("the options are `sentinel_username` and `sentinel_password`".into()),
        }
    }
    Ok(server(&format!("redis://{user}:{password}@sentinel"))?.login)
}

#[cfg(feature = "tls")]
fn secured(mut target: Deployment, root_certificates: Option<&[u8]>) -> Result<Deployment, Error> {
    let endpoints = match &mut target {
        Deployment::Server(endpoint) => std::slice::from_mut(endpoint),
        Deployment::Monitored(service) => &mut service.sentinels,
    };
    let config = crate::tls::config(root_certificates)?;
    for endpoint in endpoints {
        endpoint.tls = Some(Tls::new(&config, &endpoint.address));
    }
    Ok(target)
}
