//! A slow network between instances and their Redis servers.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use ratecore_redis_servers::Server;

/// Puts a relay before each of `nodes` that adds `delay` each way, and returns the first one's URL.
/// They listen until the process ends.
pub(crate) fn start(nodes: &[Server], delay: Duration) -> String {
    let listen = |_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let listeners = Vec::from_iter(nodes.iter().map(listen));
    let own_ports = listeners.iter().map(|listener| listener.local_addr().unwrap().port());
    let ports = Vec::from_iter(nodes.iter().map(Server::port).zip(own_ports));
    for (listener, &(port, _)) in listeners.into_iter().zip(&ports) {
        let ports = ports.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let ports = ports.clone();
                thread::spawn(move || relay(&client, port, delay, &ports));
            }
        });
    }
    format!("redis://127.0.0.1:{}", ports[0].1)
}

fn relay(client: &TcpStream, port: u16, delay: Duration, ports: &[(u16, u16)]) -> io::Result<()> {
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    thread::scope(|scope| {
        scope.spawn(|| pump(client, &server, delay, &[]));
        pump(&server, client, delay, ports)
    })
}

/// It swaps `ports` in a cluster's map, or clients would go straight to the nodes.
fn pump(
    mut from: &TcpStream,
    mut to: &TcpStream,
    delay: Duration,
    ports: &[(u16, u16)],
) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        thread::sleep(delay);
        let mut bytes = buffer[..length].to_vec();
        for (node, relay) in ports {
            let [old, new] = [node, relay].map(|port| format!(":{port}\r\n").into_bytes());
            while let Some(at) = bytes.windows(old.len()).position(|window| window == old) {
                bytes.splice(at..at + old.len(), new.iter().copied());
            }
        }
        to.write_all(&bytes)?;
    }
    to.shutdown(Shutdown::Both)
}
