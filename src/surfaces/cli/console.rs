use clap::Args;
use docket_contracts::access::{NewSession, SessionLink};
use serde_json::json;

use super::client::{Client, Link};
use super::owner::Owner;
use super::{Global, output};
use crate::families::access::OpenSession;
use crate::operation::links::LINK_SECONDS;

/// Print a link that signs one browser in to the web console
#[derive(Args)]
pub struct Console {
    #[command(flatten)]
    pub owner: Owner,
}

impl Console {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let url = global.server()?;
        let new = NewSession { tenant_slot: self.owner.tenant, subject: self.owner.subject };
        let opened: SessionLink =
            Client::over(Link::Server(url.clone()), global)?.post::<OpenSession, _>(&[], new).await?;
        let link = url + &opened.link.unwrap_or_default();
        if global.json {
            return output::json(&json!({"url": link, "session": opened.session}));
        }
        output::hint(format_args!(
            "open this within {} minutes; it works once, and `docket console` gives another",
            LINK_SECONDS / 60
        ));
        output::line(link)
    }
}
