//! Several servers formed into a cluster.

use std::sync::Arc;

use redis::{Cmd, Value};

use crate::port::HOST;
use crate::tls::Certificates;
use crate::{Server, program, wait};

const SLOTS: usize = 16_384;

const NODE_ARGS: &[[&str; 2]] = &[
    // Fail over within seconds, however stale a busy machine has let the replica become.
    ["--cluster-node-timeout", "1000"],
    ["--cluster-replica-validity-factor", "0"],
    ["--repl-diskless-sync-delay", "0"],
    // Clients are told of a replica only once it has received something, if only a ping.
    ["--repl-ping-replica-period", "1"],
];

/// A cluster on loopback, killed on drop. Its nodes suspect one that is silent for a second.
#[derive(Debug)]
pub struct Cluster {
    nodes: Vec<Server>,
}

impl Cluster {
    /// Starts a cluster, or returns `None` if no server is [installed](crate).
    ///
    /// It returns once the replicas have synced and every node is serving, which takes a few
    /// seconds. A failover needs a majority of the primaries to survive, so at least three.
    pub fn start(primaries: usize, replicas_each: usize) -> Option<Self> {
        Self::form(primaries, replicas_each, None)
    }

    /// Starts a cluster without replicas whose nodes are like [`Server::start_tls`]'s, and announce
    /// IP addresses.
    pub fn start_tls(primaries: usize) -> Option<Self> {
        Self::form(primaries, 0, Some(Arc::new(Certificates::issue(&program::openssl()?))))
    }

    fn form(
        primaries: usize,
        replicas_each: usize,
        tls: Option<Arc<Certificates>>,
    ) -> Option<Self> {
        assert!(primaries > 0, "a cluster needs a primary");
        let program = program::server()?;
        let nodes: Vec<_> = (0..primaries * (1 + replicas_each))
            .map(|_| Server::start_node(&program, NODE_ARGS.as_flattened(), tls.clone()))
            .collect::<Option<_>>()?;

        let (primaries, replicas) = nodes.split_at(primaries);
        share_slots(primaries);
        introduce(&nodes);
        for (replica, primary) in replicas.iter().zip(primaries.iter().cycle()) {
            replicate(replica, primary);
        }
        wait::until("the cluster has formed", || {
            replicas.iter().all(has_synced)
                && nodes.iter().all(|node| is_serving(node) && nodes_listed(node) == nodes.len())
        });
        Some(Self { nodes })
    }

    /// The primaries in the order of their slots, then the replicas. Node `i` starts in the shard
    /// of node `i % primaries`.
    pub fn nodes(&self) -> &[Server] {
        &self.nodes
    }

    /// The [`nodes`](Self::nodes), to kill or restart.
    pub fn nodes_mut(&mut self) -> &mut [Server] {
        &mut self.nodes
    }

    /// The first node's URL, from which a client can discover the rest.
    pub fn url(&self) -> String {
        self.nodes[0].url()
    }

    /// The sum of every node's [`Server::script_calls`].
    pub fn script_calls(&self) -> u64 {
        self.nodes.iter().map(Server::script_calls).sum()
    }
}

fn share_slots(primaries: &[Server]) {
    let first_slot = |index| index * SLOTS / primaries.len();
    for (index, primary) in primaries.iter().enumerate() {
        let slots = (first_slot(index), first_slot(index + 1) - 1);
        primary.query::<()>(cluster("ADDSLOTSRANGE").arg(slots));
        // Equal epochs would take rounds of gossip to tell apart.
        primary.query::<()>(cluster("SET-CONFIG-EPOCH").arg(index + 1));
    }
}

/// Introduces every pair, which is quicker than leaving it to gossip.
fn introduce(nodes: &[Server]) {
    for (index, node) in nodes.iter().enumerate() {
        for other in &nodes[..index] {
            node.query::<()>(cluster("MEET").arg((HOST, other.port(), other.bus_port())));
        }
    }
}

fn replicate(replica: &Server, primary: &Server) {
    let id: String = primary.query(&cluster("MYID"));
    wait::until("a replica has met its primary", || {
        replica.query::<String>(&cluster("NODES")).contains(&id)
    });
    replica.query::<()>(cluster("REPLICATE").arg(&id));
}

fn has_synced(replica: &Server) -> bool {
    replica.query::<String>(redis::cmd("INFO").arg("replication")).contains("master_link_status:up")
}

fn is_serving(node: &Server) -> bool {
    node.query::<String>(&cluster("INFO")).contains("cluster_state:ok")
}

/// How many nodes a client learns of from this one.
fn nodes_listed(node: &Server) -> usize {
    let ranges: Vec<Vec<Value>> = node.query(&cluster("SLOTS"));
    // Each is a first slot, a last slot, and then the nodes that hold them.
    ranges.iter().map(|range| range.len() - 2).sum()
}

fn cluster(subcommand: &str) -> Cmd {
    let mut command = redis::cmd("CLUSTER");
    command.arg(subcommand);
    command
}
