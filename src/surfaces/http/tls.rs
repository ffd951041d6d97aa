//! The certificate that the server ends TLS with.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

pub struct Tls {
    files: (PathBuf, PathBuf),
    acceptor: RwLock<TlsAcceptor>,
}

impl Tls {
    pub fn new(certificate: PathBuf, key: PathBuf) -> anyhow::Result<Self> {
        let files = (certificate, key);
        Ok(Self { acceptor: read(&files)?.into(), files })
    }

    /// For connections from now on. After a failure the certificate before stays in use.
    pub fn reload(&self) -> anyhow::Result<()> {
        read(&self.files).map(|acceptor| *self.acceptor.write() = acceptor)
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.acceptor.read().clone()
    }
}

fn read((certificate, key): &(PathBuf, PathBuf)) -> anyhow::Result<TlsAcceptor> {
    let cannot_use = |what, path: &PathBuf| format!("cannot use {} as a {what} in PEM", path.display());
    let text = |what, path| {
        fs::read(path)
            .map(|it| String::from_utf8_lossy(&it).replace('\u{feff}', ""))
            .with_context(|| cannot_use(what, path))
    };
    let chain = CertificateDer::pem_slice_iter(text("certificate", certificate)?.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .with_context(|| cannot_use("certificate", certificate))?;
    ensure!(!chain.is_empty(), "{}: it has none", cannot_use("certificate", certificate));
    let secret = PrivateKeyDer::from_pem_slice(text("private key", key)?.as_bytes())
        .with_context(|| cannot_use("private key", key))?;
    let mut config =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, secret)
            .with_context(|| format!("cannot use {} with {}", certificate.display(), key.display()))?;
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(Arc::new(config).into())
}
