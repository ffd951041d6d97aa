use std::sync::Arc;

use clap::Args;
use docket_contracts::access::Scope;
use futures_util::FutureExt;
use rmcp::ServiceExt;

use super::client::whole;
use super::owner::Owner;
use super::{Global, agent_key};
use crate::surfaces::mcp::Server;

/// Its commands each wait for a human, as it is in no lane.
const SCOPES: &[Scope] = &[Scope::RepoRead, Scope::RepoRegister, Scope::RepoReconcile, Scope::RepoWorkStatus];

/// Serve MCP on standard input and output, as a client of the running server
///
/// The tools are those that the key may call. With only a data folder, it makes a key there whose commands need approval.
#[derive(Args)]
pub struct Mcp {
    #[command(flatten)]
    owner: Owner,
}

impl Mcp {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let mut global = global.clone();
        if global.key()?.is_none() {
            global.server()?;
            let (tenant, subject) = self.owner.or_local();
            let file = global.folder().bearer_key(&format!("mcp-{tenant}-{subject}"));
            // One that was revoked must stay so.
            if !file.exists() {
                agent_key::ensure(&file, ("mcp", SCOPES), &self.owner, &global).await?;
            }
            global.key_file = Some(file);
        }
        let server = Server(Arc::new(move |request| {
            // Found anew each time, since the server may have restarted on another port.
            let client = self.owner.agent(&global);
            async move {
                let (status, chunks) = client?.exchange(request).await?;
                Ok((status, whole(chunks).await?))
            }
            .boxed()
        }));
        server.serve(rmcp::transport::stdio()).await?.waiting().await?;
        Ok(())
    }
}
