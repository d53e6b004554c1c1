//! A relay that puts a server further away.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// Returns a URL that reaches `port` with `delay` added to each reply, until the process ends.
pub(super) fn delayed_url(port: u16, delay: Duration) -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let url = format!("redis://{}", listener.local_addr()?);
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || relay(&client, port, delay));
        }
    });
    Ok(url)
}

fn relay(mut client: &TcpStream, port: u16, delay: Duration) -> io::Result<()> {
    let mut server = &TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    // Replies travel side by side, as on a wire: one does not wait for the one before to arrive.
    let (wire, arrivals) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            let _ = io::copy(&mut client, &mut server);
            server.shutdown(Shutdown::Both)
        });
        scope.spawn(move || {
            let mut buffer = [0; 16_384];
            while let Ok(length @ 1..) = server.read(&mut buffer) {
                let _ = wire.send((Instant::now() + delay, buffer[..length].to_vec()));
            }
        });
        arrivals.into_iter().try_for_each(|(due, bytes)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            client.write_all(&bytes)
        })
    })
}
