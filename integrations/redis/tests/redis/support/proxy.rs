//! A bad network between a store and a server.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use ratecore_redis_servers::Server;

/// What a client sees in place of a reply.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Loss {
    Silence,
    HangUp,
}

/// It listens until the process ends.
pub(crate) struct Proxy {
    url: String,
    scripts: Arc<Mutex<Scripts>>,
}

#[derive(Default)]
struct Scripts {
    calls: u64,
    next_loss: Option<Loss>,
}

impl Proxy {
    /// Adds `delay` in each direction.
    pub(crate) fn start(server: &Server, delay: Duration) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("redis://{}", listener.local_addr().unwrap());
        let proxy = Self { url, scripts: Arc::default() };
        let (port, scripts) = (server.port(), Arc::clone(&proxy.scripts));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let scripts = Arc::clone(&scripts);
                thread::spawn(move || relay(&client, port, delay, &scripts));
            }
        });
        proxy
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// The next script call reaches the server, but its connection carries nothing more back.
    pub(crate) fn lose_next_reply(&self, loss: Loss) {
        self.scripts.lock().unwrap().next_loss = Some(loss);
    }

    pub(crate) fn script_calls(&self) -> u64 {
        self.scripts.lock().unwrap().calls
    }
}

fn relay(
    client: &TcpStream,
    port: u16,
    delay: Duration,
    scripts: &Mutex<Scripts>,
) -> io::Result<()> {
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    let loss = OnceLock::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            pump(client, &server, delay, |request| {
                if request.windows(7).any(|word| word == b"EVALSHA") {
                    let mut scripts = scripts.lock().unwrap();
                    scripts.calls += 1;
                    if let Some(next) = scripts.next_loss.take() {
                        loss.get_or_init(|| next);
                    }
                }
                None
            })
        });
        pump(&server, client, delay, |_| loss.get().copied())
    })
}

fn pump(
    mut from: &TcpStream,
    mut to: &TcpStream,
    delay: Duration,
    fate: impl Fn(&[u8]) -> Option<Loss>,
) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = [0; 16_384];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        thread::sleep(delay);
        match fate(&buffer[..length]) {
            None => to.write_all(&buffer[..length])?,
            Some(Loss::Silence) => {}
            Some(Loss::HangUp) => break,
        }
    }
    to.shutdown(Shutdown::Both)
}
