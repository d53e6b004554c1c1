//! TLS, without a say in the program's own.
//!
//! The `redis` crate's TLS can only use rustls's default provider. Setting that, or turning on one of
//! rustls's features for it, would choose for the whole program.

use std::io;
use std::sync::Arc;

use redis::ConnectionAddr;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::{Error, tcp};

#[derive(Clone)]
pub(crate) struct Tls {
    connector: TlsConnector,
    /// The host in the URL, if it is a name.
    url_name: Option<ServerName<'static>>,
}

impl Tls {
    pub(crate) fn new(config: &Arc<ClientConfig>, url_address: &ConnectionAddr) -> Self {
        let url_name = match url_address {
            ConnectionAddr::Tcp(host, _) => ServerName::try_from(host.clone()).ok(),
            _ => None,
        };
        let url_name = url_name.filter(|name| matches!(name, ServerName::DnsName(_)));
        Self { connector: Arc::clone(config).into(), url_name }
    }

    /// Clusters and sentinels announce IP addresses, which certificates seldom list. So a server at
    /// such an address may show a certificate for the name in the URL instead.
    pub(crate) async fn connect(&self, host: &str, port: u16) -> io::Result<TlsStream<TcpStream>> {
        let handshake =
            async |name| self.connector.connect(name, tcp::connect(host, port).await?).await;
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let is_address = matches!(name, ServerName::IpAddress(_));
        match (handshake(name).await, &self.url_name) {
            (Err(cause), Some(name))
                if is_address && cause.kind() == io::ErrorKind::InvalidData =>
            {
                handshake(name.clone()).await
            }
            (outcome, _) => outcome,
        }
    }
}

pub(crate) fn config(root_certificates: Option<&[u8]>) -> Result<Arc<ClientConfig>, Error> {
    let roots = root_certificates.map_or_else(system_roots, roots)?;
    let provider =
        CryptoProvider::get_default().cloned().or_else(own_provider).ok_or_else(|| {
            let remedy = "call rustls's `CryptoProvider::install_default` before opening the store";
            Error::Setting(format!(
                "a rediss:// URL needs a TLS provider on this processor: {remedy}"
            ))
        })?;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|cause| Error::Setting(format!("the TLS provider: {cause}")))?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

/// Graviola is apart from rustls's features. It panics on a processor that lacks what is tested here.
fn own_provider() -> Option<Arc<CryptoProvider>> {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        let has_ciphers = has!("aes") && has!("pclmulqdq") && has!("avx") && has!("avx2");
        if has_ciphers && has!("adx") && has!("bmi1") && has!("bmi2") {
            return Some(Arc::new(rustls_graviola::default_provider()));
        }
    }
    #[cfg(target_arch = "aarch64")]
    {
        use std::arch::is_aarch64_feature_detected as has;
        if has!("neon") && has!("aes") && has!("pmull") && has!("sha2") {
            return Some(Arc::new(rustls_graviola::default_provider()));
        }
    }
    None
}

fn roots(pem: &[u8]) -> Result<RootCertStore, Error> {
    let wrong = |cause: String| Error::Setting(format!("the root certificates: {cause}"));
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem) {
        let certificate = certificate.map_err(|cause| wrong(cause.to_string()))?;
        roots.add(certificate).map_err(|cause| wrong(cause.to_string()))?;
    }
    if roots.is_empty() {
        return Err(Error::Setting("the root certificates have no PEM certificate in them".into()));
    }
    Ok(roots)
}

fn system_roots() -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err(Error::Setting("the system has no root certificates for TLS".into()));
    }
    Ok(roots)
}
