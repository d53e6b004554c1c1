//! The byte stream to a server.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use redis::ConnectionAddr;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::endpoint::Endpoint;
use crate::tcp;

trait Stream: AsyncRead + AsyncWrite + Send {}

impl<T: AsyncRead + AsyncWrite + Send> Stream for T {}

pub(crate) struct Socket {
    stream: Pin<Box<dyn Stream>>,
    /// Counts the attempts to write. A command that failed while it stood still was never sent.
    pub(crate) writes: Arc<AtomicU64>,
}

impl Socket {
    pub(crate) async fn open(endpoint: &Endpoint) -> io::Result<Self> {
        let stream: Pin<Box<dyn Stream>> = match &endpoint.address {
            #[cfg(feature = "tls")]
            ConnectionAddr::Tcp(host, port) => match &endpoint.tls {
                Some(tls) => Box::pin(tls.connect(host, *port).await?),
                None => Box::pin(tcp::connect(host, *port).await?),
            },
            #[cfg(not(feature = "tls"))]
            ConnectionAddr::Tcp(host, port) => Box::pin(tcp::connect(host, *port).await?),
            #[cfg(unix)]
            ConnectionAddr::Unix(path) => Box::pin(tokio::net::UnixStream::connect(path).await?),
            _ => return Err(io::ErrorKind::Unsupported.into()),
        };
        Ok(Self { stream, writes: Arc::default() })
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.writes.fetch_add(1, Relaxed);
        self.stream.as_mut().poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(context)
    }
}
