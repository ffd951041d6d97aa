//! Whom a command speaks for.

use clap::Args;
use docket_contracts::identity::{Subject, Surface, TenantSlot};

use super::Global;
use super::client::{Client, Link};
use crate::pipeline::LOCAL_OWNER;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Options for a server with several owners")]
pub struct Owner {
    /// The owner's tenant [default: the key's, or else that of the local owner]
    #[arg(long, global = true, value_name = "SLOT", env = "DOCKET_TENANT")]
    pub tenant: Option<TenantSlot>,
    /// The owner [default: the key's, or else the local owner]
    #[arg(long, global = true, env = "DOCKET_SUBJECT")]
    pub subject: Option<Subject>,
}

impl Owner {
    pub fn or_local(&self) -> (TenantSlot, Subject) {
        (
            self.tenant.clone().unwrap_or_else(TenantSlot::local),
            self.subject.clone().unwrap_or_else(Subject::local),
        )
    }

    /// A client of the running server, for the owner's agent.
    pub fn agent(&self, global: &Global) -> anyhow::Result<Client> {
        self.speaking(Client::holding(Link::Server(global.server()?), global, "worker")?, Surface::Worker)
    }

    /// A client for the owner in person.
    pub async fn person(&self, global: &Global) -> anyhow::Result<Client> {
        self.person_over(Link::find(global).await?, global)
    }

    pub fn person_over(&self, link: Link, global: &Global) -> anyhow::Result<Client> {
        self.speaking(Client::holding(link, global, "router")?, Surface::Chat)
    }

    fn speaking(&self, mut client: Client, surface: Surface) -> anyhow::Result<Client> {
        let named = [
            ("X-Hermes-Tenant-Identity", self.tenant.as_deref()),
            ("X-Hux-Subject", self.subject.as_deref()),
            (LOCAL_OWNER, Some(surface.as_str())),
        ];
        for (name, value) in named.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            client.headers.insert(name, value.try_into()?);
        }
        Ok(client)
    }
}
