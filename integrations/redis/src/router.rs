//! Which server has a key. A standalone server is a cluster whose one node has every slot.
//!
//! The `redis` crate's cluster client will not do here. It sends a command again when the reply is
//! lost, which could apply a refund twice, and it does not say which node's clock or failure a
//! reply stands for.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use redis::{ErrorKind, FromRedisValue, ServerErrorKind, Value};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::Error;
use crate::endpoint::{Deployment, Endpoint};
use crate::node::Node;
use crate::probe::is_for_elsewhere;
use crate::script::{Reply, ScriptCall};
use crate::settings::Settings;

const SLOTS: u16 = 16_384;
const MAX_ATTEMPTS: usize = 4;
/// Between surveys while something is wrong, and while nothing is.
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// Writes to a primary that sentinels have replaced are lost, so they are asked more often.
const SENTINEL_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Router {
    settings: Rc<Settings>,
    /// The servers that the settings name come first.
    nodes: RefCell<Vec<Rc<Node>>>,
    /// The primaries, by the last slot of each of their ranges.
    owners: RefCell<BTreeMap<u16, Rc<Node>>>,
    /// Whether to ask for a map. Nothing is asked without a sign of a cluster, since some proxies
    /// hang up on a command that they do not know.
    may_be_cluster: Cell<bool>,
    trouble: Rc<Notify>,
}

impl Router {
    pub(crate) fn new(settings: Settings) -> Self {
        let router = Self {
            settings: Rc::new(settings),
            nodes: RefCell::default(),
            owners: RefCell::default(),
            may_be_cluster: Cell::new(false),
            trouble: Rc::default(),
        };
        for target in &router.settings.servers {
            let node = router.add(target.clone());
            router.owners.borrow_mut().entry(SLOTS).or_insert(node);
        }
        router
    }

    pub(crate) fn owner(&self, key: &str) -> Rc<Node> {
        // Names have no braces, so the whole key is hashed.
        let slot = crc16::State::<crc16::XMODEM>::calculate(key.as_bytes()) % SLOTS;
        let owners = self.owners.borrow();
        let found = owners.range(slot..).next();
        Rc::clone(found.map_or_else(|| &owners[&SLOTS], |(_, node)| node))
    }

    /// Whether one script call can name any keys together.
    pub(crate) fn takes_many_keys(&self) -> bool {
        !self.may_be_cluster.get() && self.owners.borrow()[&SLOTS].has_one_server()
    }

    /// Runs the script at most once: it is sent again only after a reply that says it was not run.
    pub(crate) async fn run(&self, call: &ScriptCall) -> Result<Reply, Error> {
        let mut node = self.owner(call.first_key());
        let (mut with_source, mut is_asking, mut attempts) = (false, false, 1);
        loop {
            let command = call.command(with_source);
            let sent = self.settings.timeline.now();
            let cause = match node.call_script(&command, is_asking).await {
                Ok(reply) => {
                    node.observe(sent, reply.unix_micros);
                    return Ok(reply);
                }
                Err(cause) => cause,
            };
            self.trouble.notify_one();
            if cause.is_cluster_error() || cause.kind() == ServerErrorKind::CrossSlot.into() {
                self.may_be_cluster.set(true);
            }
            let redirect = cause.redirect_node().and_then(|(address, _)| address.rsplit_once(':'));
            let redirect = redirect.and_then(|(host, port)| {
                Some(node.endpoint()?.neighbour(host, port.parse().ok()?))
            });
            match redirect {
                _ if attempts == MAX_ATTEMPTS => return Err(node.error(&cause).into_outage()),
                Some(endpoint) => {
                    is_asking = cause.kind() == ServerErrorKind::Ask.into();
                    with_source = is_asking;
                    node = self.follow(endpoint).await.map_err(Error::into_outage)?;
                }
                None if cause.kind() == ServerErrorKind::NoScript.into() => with_source = true,
                None => return Err(node.error(&cause).into_outage()),
            }
            attempts += 1;
        }
    }

    async fn follow(&self, endpoint: Endpoint) -> Result<Rc<Node>, Error> {
        if let Some(known) = self.find(&endpoint) {
            return Ok(known);
        }
        let node = self.add(Deployment::Server(endpoint));
        node.connect().await.map(|()| node)
    }

    /// Reconnects, and follows changes to a cluster, for as long as it is polled.
    pub(crate) async fn maintain(&self) {
        let has_sentinels = matches!(self.settings.servers[..], [Deployment::Monitored(_)]);
        let interval = if has_sentinels { SENTINEL_INTERVAL } else { PROBE_INTERVAL };
        loop {
            if self.owners.borrow().range(..SLOTS).all(|(_, node)| node.is_up())
                && self.nodes.borrow().iter().any(|node| node.is_up())
            {
                let _ = timeout(interval, self.trouble.notified()).await;
            }
            // Each node logs its own failure.
            let _ = self.survey().await;
            sleep(RETRY_INTERVAL).await;
        }
    }

    /// Connects to every node, and learns which has which slots. Fails if waiting cannot help.
    pub(crate) async fn survey(&self) -> Result<(), Error> {
        let mut known = self.nodes.borrow().clone();
        let refresh = async |node: &Rc<Node>| {
            node.follow_sentinels().await;
            node.probe().await;
            node.connect().await?;
            if !self.may_be_cluster.get()
                && node.count_servers().await.is_err_and(|cause| is_for_elsewhere(&cause))
            {
                self.may_be_cluster.set(true);
            }
            Ok(())
        };
        let mut outcomes = join_all(known.iter().map(refresh)).await;
        // A node that is cut off from the others has an old map, so do not always ask the same one.
        fastrand::shuffle(&mut known);
        for node in known.iter().filter(|_| self.may_be_cluster.get()) {
            match node.query::<Vec<Vec<Value>>>(redis::cmd("CLUSTER").arg("SLOTS")).await {
                Ok(ranges) if self.adopt(node, &ranges).is_some() => break,
                Err(cause)
                    if matches!(
                        cause.kind(),
                        ErrorKind::Server(ServerErrorKind::ResponseError | ServerErrorKind::NoPerm)
                    ) =>
                {
                    self.may_be_cluster.set(false);
                }
                _ => {}
            }
        }
        let mut new = self.nodes.borrow().clone();
        new.retain(|node| !known.iter().any(|old| Rc::ptr_eq(old, node)));
        outcomes.extend(join_all(new.iter().map(|node| node.connect())).await);
        let is_lasting =
            |outcome: &_| matches!(outcome, Err(Error::Refused(_) | Error::Setting(_)));
        outcomes.into_iter().find(is_lasting).unwrap_or(Ok(()))
    }

    /// Takes on the map in `source`'s reply to `CLUSTER SLOTS`, unless it is empty or malformed.
    fn adopt(&self, source: &Node, ranges: &[Vec<Value>]) -> Option<()> {
        let mut listed = self.nodes.borrow()[..self.settings.servers.len()].to_vec();
        let mut owners = BTreeMap::from([(SLOTS, Rc::clone(listed.first()?))]);
        for range in ranges {
            let [_first, last, members @ ..] = range.as_slice() else { return None };
            for member in members {
                let [host, port, ..] = member.as_sequence()? else { return None };
                let host = read::<Option<String>>(host)?.unwrap_or_default();
                let endpoint = source.endpoint()?.neighbour(&host, read(port)?);
                let node =
                    self.find(&endpoint).unwrap_or_else(|| self.add(Deployment::Server(endpoint)));
                // The primary is listed first. Its replicas can be asked for the map when it is gone.
                owners.entry(read(last)?).or_insert_with(|| Rc::clone(&node));
                if !listed.iter().any(|other| Rc::ptr_eq(other, &node)) {
                    listed.push(node);
                }
            }
        }
        (!ranges.is_empty()).then(|| {
            (*self.nodes.borrow_mut(), *self.owners.borrow_mut()) = (listed, owners);
        })
    }

    fn find(&self, endpoint: &Endpoint) -> Option<Rc<Node>> {
        let is_there = |other: &Endpoint| other.address == endpoint.address;
        self.nodes.borrow().iter().find(|node| node.endpoint().is_some_and(is_there)).cloned()
    }

    fn add(&self, target: Deployment) -> Rc<Node> {
        let node = Rc::new(Node::new(target, Rc::clone(&self.settings), Rc::clone(&self.trouble)));
        self.nodes.borrow_mut().push(Rc::clone(&node));
        node
    }
}

fn read<T: FromRedisValue>(value: &Value) -> Option<T> {
    T::from_redis_value_ref(value).ok()
}
