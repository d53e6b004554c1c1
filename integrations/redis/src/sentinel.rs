//! Asks sentinels which server is the primary.

use std::cell::Cell;
use std::time::Duration;

use redis::{ErrorKind, RedisResult};

use crate::endpoint::{Endpoint, Service};
use crate::error::is_refusal;
use crate::link::{Link, timed_out, within};

#[derive(Default)]
pub(crate) struct Sentinels {
    /// Which of the service's sentinels to ask first: the last that answered.
    preferred: Cell<usize>,
    /// The connection to that one.
    link: Cell<Option<Link>>,
}

impl Sentinels {
    /// Gives each sentinel `patience` to answer.
    pub(crate) async fn primary(
        &self,
        service: &Service,
        patience: Duration,
    ) -> RedisResult<Endpoint> {
        let (first, count) = (self.preferred.get(), service.sentinels.len());
        let mut failures = Vec::new();
        for index in (first..first + count).map(|index| index % count) {
            match within(patience, self.ask(service, &service.sentinels[index])).await {
                Ok(primary) => {
                    self.preferred.set(index);
                    return Ok(primary);
                }
                Err(cause) => failures.push(cause),
            }
        }
        // A sentinel that is down might have answered, so the settings are not yet known to be wrong.
        failures.sort_by_key(|cause| !cause.is_io_error() || is_refusal(cause));
        Err(failures.into_iter().next().unwrap_or_else(timed_out))
    }

    /// The server that was named is of no use. A sentinel that is cut off would name it for ever.
    pub(crate) fn prefer_another(&self) {
        self.preferred.update(|index| index + 1);
        self.link.set(None);
    }

    async fn ask(&self, service: &Service, sentinel: &Endpoint) -> RedisResult<Endpoint> {
        let mut command = redis::cmd("SENTINEL");
        command.arg("GET-MASTER-ADDR-BY-NAME").arg(&service.name);
        let link = match self.link.take() {
            Some(link) if link.address == sentinel.address && link.is_open() => link,
            _ => Link::open(sentinel).await?,
        };
        let Some((host, port)) = link.query::<Option<(String, u16)>>(&command).await? else {
            let cause = "the sentinels know no primary of that name";
            return Err((ErrorKind::MasterNameNotFoundBySentinel, cause).into());
        };
        self.link.set(Some(link));
        Ok(Endpoint { login: service.login.clone(), ..sentinel.neighbour(&host, port) })
    }
}
