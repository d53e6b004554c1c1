//! An `http` request, as a policy sees it.

use std::net::{IpAddr, SocketAddr};

use http::{Extensions, HeaderName, HeaderValue};
use ratecore_policy::{Identity, PolicyName, Status};

pub(crate) const NO_PEER: &str = "the rate limiter does not know the peer's address. With axum, serve \
    `app.into_make_service_with_connect_info::<SocketAddr>()`. With tonic, turn on ratecore-tower's \
    `tonic` feature. Otherwise put a `SocketAddr` in the request's extensions before this layer.";

/// Put this in a request's extensions, outside the layer, to say what it is expected to cost. It is
/// what limits with `count = "cost"` charge, until a [`Meter`](crate::Meter) has the real cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost(pub u64);

pub(crate) struct View<'a, B> {
    request: &'a http::Request<B>,
    peer: IpAddr,
    policy: Option<&'a PolicyName>,
}

impl<'a, B> View<'a, B> {
    /// Returns `None` if the peer is not known.
    #[inline]
    pub(crate) fn new(
        request: &'a http::Request<B>,
        policy: Option<&'a PolicyName>,
    ) -> Option<Self> {
        Some(Self { request, peer: peer(request.extensions())?.ip(), policy })
    }
}

#[inline]
fn peer(extensions: &Extensions) -> Option<SocketAddr> {
    #[cfg(feature = "axum")]
    {
        use axum::extract::connect_info::{ConnectInfo, MockConnectInfo};

        let real = extensions.get().map(|&ConnectInfo(address)| address);
        if let Some(address) =
            real.or_else(|| extensions.get().map(|&MockConnectInfo(address)| address))
        {
            return Some(address);
        }
    }
    #[cfg(feature = "tonic")]
    if let Some(connection) = extensions.get::<tonic::transport::server::TcpConnectInfo>() {
        return connection.remote_addr();
    }
    extensions.get().copied()
}

impl<B> ratecore_policy::Request for View<'_, B> {
    fn method(&self) -> &str {
        self.request.method().as_str()
    }

    fn path(&self) -> &str {
        // A nested router sees its requests without the prefix.
        #[cfg(feature = "axum")]
        if let Some(axum::extract::OriginalUri(uri)) = self.request.extensions().get() {
            return uri.path();
        }
        self.request.uri().path()
    }

    fn query(&self) -> Option<&str> {
        self.request.uri().query()
    }

    fn peer(&self) -> IpAddr {
        self.peer
    }

    fn header(&self, name: &str) -> impl DoubleEndedIterator<Item = &[u8]> {
        let headers = self.request.headers();
        // A name that is given as text is parsed on each call.
        let lines = match name {
            "x-forwarded-for" => {
                headers.get_all(const { HeaderName::from_static("x-forwarded-for") })
            }
            _ => headers.get_all(name),
        };
        lines.into_iter().map(HeaderValue::as_bytes)
    }

    fn identity(&self) -> Option<&Identity> {
        self.request.extensions().get()
    }

    #[cfg(feature = "axum")]
    fn route(&self) -> Option<&str> {
        self.request.extensions().get().map(axum::extract::MatchedPath::as_str)
    }

    fn policy(&self) -> Option<&PolicyName> {
        self.policy
    }

    fn is_already_limited(&self) -> bool {
        self.request.extensions().get::<Status>().is_some()
    }

    fn cost(&self) -> Option<u64> {
        self.request.extensions().get().map(|&Cost(cost)| cost)
    }
}
