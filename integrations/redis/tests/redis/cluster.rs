//! A store follows a cluster as its nodes fail and its slots move.

use ratecore_redis_servers::{Cluster, Server, unused_url};

use crate::support::{
    Limiter, alone, assert_written_back, only_name, open, patient, permits, run, shared,
    standing_once_back, until,
};

#[test]
fn a_replica_takes_over_with_the_usage_that_it_had() {
    let Some(mut cluster) = Cluster::start(3, 1) else { return };
    let limiter: Limiter = open(&cluster.url()).limiter("api", permits(5));
    // The node that dies is the only one that the store was told of.
    let key = spend_one_on(&cluster.nodes()[0], &limiter);
    until("the replica has the key", || !cluster.nodes()[3].keys().is_empty());

    cluster.nodes_mut()[0].kill();
    assert!(alone(limiter.check(&key)).is_allowed());
    assert_written_back(&limiter, &key, 3);
    assert_eq!(shared(limiter.check(&key)).remaining(), 2);
}

#[test]
fn a_dead_node_leaves_the_keys_of_the_others_shared() {
    let Some(mut cluster) = Cluster::start(3, 0) else { return };
    for node in cluster.nodes() {
        run::<()>(node, "CONFIG SET cluster-require-full-coverage no");
    }
    let limiter: Limiter = open(&cluster.url()).limiter("api", permits(5));
    let [lost, kept] = [0, 1].map(|node| spend_one_on(&cluster.nodes()[node], &limiter));

    cluster.nodes_mut()[0].kill();
    until("the cluster has given the node up", || {
        let _ = alone(limiter.check_n(&lost, 0));
        assert_eq!(shared(limiter.check_n(&kept, 0)).remaining(), 4);
        !run::<String>(&cluster.nodes()[1], "CLUSTER INFO").contains("cluster_slots_fail:0")
    });
    assert_eq!(shared(limiter.check(&kept)).remaining(), 3);

    cluster.nodes_mut()[0].restart();
    assert_eq!(standing_once_back(&limiter, &lost).remaining(), 5);
}

#[test]
fn usage_follows_a_slot_while_it_moves_and_afterwards() {
    let Some(cluster) = Cluster::start(2, 0) else { return };
    let [from, to] = cluster.nodes() else { unreachable!() };
    let instance = || -> Limiter { open(&cluster.url()).limiter("api", permits(5)) };
    let limiter = instance();
    let key = spend_one_on(from, &limiter);
    let name = only_name(from);
    let slot: u16 = run(from, &format!("CLUSTER KEYSLOT {name}"));
    let [from_id, to_id] = [from, to].map(|node| run::<String>(node, "CLUSTER MYID"));
    let has_answered = |code| run::<String>(from, "INFO errorstats").contains(code);

    run::<()>(to, &format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}"));
    run::<()>(from, &format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}"));
    assert_eq!(shared(limiter.check(&key)).remaining(), 3);

    run::<()>(from, &format!("MIGRATE 127.0.0.1 {} {name} 0 20000", to.port()));
    assert_eq!(shared(limiter.check(&key)).remaining(), 2);
    assert!(has_answered("errorstat_ASK"));

    // The first instance is now watching the map closely, and may never be redirected again.
    let unaware = instance();
    run::<()>(from, "CONFIG RESETSTAT");
    for node in [to, from] {
        run::<()>(node, &format!("CLUSTER SETSLOT {slot} NODE {to_id}"));
    }
    assert_eq!(shared(unaware.check(&key)).remaining(), 1);
    assert!(has_answered("errorstat_MOVED"));
    assert_eq!(shared(limiter.check(&key)).remaining(), 0);
}

#[test]
fn another_node_stands_in_for_a_first_that_is_down() {
    let Some(cluster) = Cluster::start(2, 0) else { return };
    let store = patient(&unused_url()).other_node(&cluster.url()).open().unwrap();
    let limiter: Limiter = store.limiter("api", permits(5));
    for key in 0..20 {
        assert_eq!(shared(limiter.check(&key.to_string())).remaining(), 4);
    }
    assert!(cluster.nodes().iter().all(|node| !node.keys().is_empty()));
}

/// Spends a permit of one new key after another, and returns the first that lives on `node`.
fn spend_one_on(node: &Server, limiter: &Limiter) -> String {
    let before = node.keys().len();
    let lands_there = |key: &String| {
        let _ = shared(limiter.check(key));
        node.keys().len() > before
    };
    (0..100).map(|index| format!("{}-{index}", node.port())).find(lands_there).unwrap()
}
