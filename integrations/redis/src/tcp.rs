//! Reaching a host.

use std::io;

use futures_util::future::select_ok;
use tokio::net::{TcpStream, lookup_host};

/// Tries all of the host's addresses at once, so that a silent one does not hold up the rest.
pub(crate) async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    let addresses = lookup_host((host, port)).await?;
    let attempts = Vec::from_iter(addresses.map(|address| Box::pin(TcpStream::connect(address))));
    if attempts.is_empty() {
        return Err(io::Error::other("the host has no address"));
    }
    let (stream, _) = select_ok(attempts).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
