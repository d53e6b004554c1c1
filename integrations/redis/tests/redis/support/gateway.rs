//! A proxy that understands commands, and lets a test say what becomes of each.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

pub(crate) enum Fate {
    /// It goes to the server on this port.
    Forward(u16),
    Error(&'static str),
    HangUp,
}

/// Returns its URL. `route` gets the connection's number, from zero, and the command's words. It
/// listens until the process ends.
pub(crate) fn start(route: impl Fn(usize, &[String]) -> Fate + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let (url, route) = (format!("redis://{}", listener.local_addr().unwrap()), Arc::new(route));
    thread::spawn(move || {
        for (number, client) in listener.incoming().flatten().enumerate() {
            let route = Arc::clone(&route);
            thread::spawn(move || serve(client, |words| route(number, words)));
        }
    });
    url
}

fn serve(client: TcpStream, route: impl Fn(&[String]) -> Fate) -> io::Result<()> {
    client.set_nodelay(true)?;
    let (mut client, mut servers) = (BufReader::new(client), HashMap::new());
    loop {
        let (mut command, mut reply) = (Vec::new(), Vec::new());
        match route(&read(&mut client, &mut command)?) {
            Fate::Forward(port) => {
                let server = servers.entry(port).or_insert_with(|| {
                    BufReader::new(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap())
                });
                server.get_mut().write_all(&command)?;
                read(server, &mut reply)?;
            }
            Fate::Error(message) => reply = format!("-{message}\r\n").into(),
            Fate::HangUp => return Ok(()),
        }
        client.get_mut().write_all(&reply)?;
    }
}

/// Copies one value into `raw`, and returns the strings in it.
fn read(from: &mut BufReader<TcpStream>, raw: &mut Vec<u8>) -> io::Result<Vec<String>> {
    let mut line = String::new();
    if from.read_line(&mut line)? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    raw.extend(line.bytes());
    let mut strings = Vec::new();
    match (&line[..1], line[1..].trim().parse::<usize>()) {
        ("*", Ok(count)) => {
            for _ in 0..count {
                strings.extend(read(from, raw)?);
            }
        }
        ("$", Ok(length)) => {
            let mut bytes = vec![0; length + 2];
            from.read_exact(&mut bytes)?;
            strings.push(String::from_utf8_lossy(&bytes[..length]).into());
            raw.extend(bytes);
        }
        _ => {}
    }
    Ok(strings)
}
