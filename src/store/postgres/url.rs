//! Where the database is, and how far it is trusted.

use std::convert::Infallible;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde::Deserialize;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::store::StoreError;

/// It may have a password in it, so nothing shows it, not even an error.
#[derive(Clone, PartialEq, Deserialize)]
pub struct DatabaseUrl(String);

impl FromStr for DatabaseUrl {
    type Err = Infallible;

    fn from_str(url: &str) -> Result<Self, Infallible> {
        Ok(Self(url.trim().into()))
    }
}

impl fmt::Debug for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("postgres://…")
    }
}

impl DatabaseUrl {
    /// A variable that is empty counts as unset.
    pub fn is_given(&self) -> bool {
        !self.0.is_empty()
    }

    /// TLS is required unless the database is on this machine and no root is named, and wherever it is used the certificate is checked.
    pub(super) fn parse(&self) -> Result<(Config, MakeRustlsConnect), StoreError> {
        let malformed = || {
            StoreError::Unfit("its URL must be like postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded, and no option that Docket lacks, such as sslcert".into())
        };
        let (address, query) = self.0.split_once('?').unwrap_or((&self.0, ""));
        if !["postgres://", "postgresql://"].iter().any(|it| address.starts_with(it))
            || address.matches('@').count() > 1
            || query.contains('@')
        {
            return Err(malformed());
        }
        let is_ours = |pair: &&str| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert=");
        let others: Vec<_> = query.split('&').filter(|pair| !is_ours(pair)).collect();
        let mut config: Config =
            format!("{address}?{}", others.join("&")).parse().map_err(|_| malformed())?;
        let option = |name| {
            form_urlencoded::parse(query.as_bytes()).find(|(its, _)| its == name).map(|(_, value)| value)
        };

        let is_here = |host: &Host| match host {
            Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
            Host::Unix(_) => true,
        };
        let is_plain = match option("sslmode").as_deref() {
            Some("disable") => true,
            None | Some("allow" | "prefer") => {
                option("sslrootcert").is_none()
                    && config.get_hosts().iter().all(is_here)
                    && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
            }
            Some("require" | "verify-ca" | "verify-full") => false,
            Some(_) => return Err(StoreError::Unfit("sslmode must be disable or verify-full".into())),
        };
        config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require });
        config.target_session_attrs(TargetSessionAttrs::ReadWrite).application_name("docket");

        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match option("sslrootcert").filter(|it| it != "system") {
            _ if is_plain => Vec::new(),
            Some(file) => CertificateDer::pem_file_iter(&*file)
                .and_then(Iterator::collect)
                .map_err(|error| StoreError::Unfit(format!("sslrootcert {file}: {error}")))?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let tls =
            ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().expect("the provider has them");
        Ok((config, MakeRustlsConnect::new(tls.with_root_certificates(roots).with_no_client_auth())))
    }
}
