use clap::Args;
use docket_contracts::Id;
use docket_contracts::activity::Event;
use docket_contracts::page::{Limit, Page};
use serde_json::value::RawValue;

use super::follow::follow;
use super::owner::Owner;
use super::{Global, output};
use crate::families::activity::{ListEvents, StreamConversation};
use crate::operation::Operation;

/// Print a conversation's events, one to a line
#[derive(Args)]
pub struct Events {
    conversation: Id,
    /// Go on printing events as they come, across restarts of the server
    #[arg(long, short)]
    follow: bool,
    /// Only events after this one
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    after: u64,
    #[command(flatten)]
    owner: Owner,
}

impl Events {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, mut last) = (self.owner.person(global).await?, self.after);
        let show = |json: &str| {
            if global.json {
                return Ok(json.into());
            }
            let Event { seq, at, kind, summary, .. } = serde_json::from_str(json)?;
            Ok(format!(
                "{seq:>6}  {at}  {kind:<20}  {}",
                output::plain(summary.as_deref().unwrap_or("(erased)"))
            ))
        };
        loop {
            let path = format!(
                "{}?limit={}&after_seq={last}",
                ListEvents::DESCRIPTOR.fill([&*self.conversation]),
                Limit::MAX
            );
            let page: Page<Box<RawValue>, u64> = client.get(&path).await?;
            output::lines(page.items.iter().map(|event| show(event.get())))?;
            last += page.items.len() as u64;
            if page.next.is_none() {
                break;
            }
        }
        if last == 0 {
            output::hint(format_args!(
                "{} has no events yet; `docket runs` shows each run's conversation",
                self.conversation
            ));
        }
        if !self.follow {
            return Ok(());
        }
        let path = StreamConversation::DESCRIPTOR.fill([&*self.conversation]);
        follow(client, (&path, last), global, |event| output::line(show(event)?)).await
    }
}
