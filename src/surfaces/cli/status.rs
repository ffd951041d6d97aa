use clap::Args;
use docket_contracts::log::{self, Disk};
use indicatif::{HumanBytes, HumanCount};

use super::client::{Client, Link};
use super::{Global, output};
use crate::families::log::GetStatus;
use crate::operation::Operation;

/// Show where the log stands, its size by family, and how long the disk will last
#[derive(Args)]
pub struct Status;

impl Status {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let client = Client::connect(global).await?;
        let status: log::Status = client.get(GetStatus::DESCRIPTOR.path).await?;
        if global.json {
            return output::json(&status);
        }
        let log::Status { origin, epoch, position, lag, families, disk } = status;
        let Disk { free, reserve, days_until_full, .. } = disk;
        let [log, blobs, views, growth] =
            [disk.log, disk.blobs, disk.views, disk.growth_per_day].map(HumanBytes);
        let server = if let Link::Server(url) = &client.link { url } else { "none is running" };
        let outlook = match days_until_full {
            _ if free < reserve => "now: only what is urgent goes on".into(),
            Some(days) => format!("in {} days, at {growth} a day", HumanCount(days)),
            None => "never, as it does not grow".into(),
        };
        let fields = [
            ("server", server.into()),
            ("log", format!("{origin}, epoch {epoch}")),
            ("position", position.to_string()),
            ("lag", format!("{lag} records are not yet in the views' file")),
            ("on disk", format!("log {log}, blobs {blobs}, views {views}")),
            (
                "free",
                format!("{}, of which {} is the reserve", HumanBytes(free), HumanBytes(reserve.min(free))),
            ),
            ("full", outlook),
        ];
        output::fields(fields.map(|(name, value)| (name.into(), value)).into())?;
        output::line("")?;
        let rows = families
            .into_iter()
            .map(|(name, it)| [name, HumanCount(it.records).to_string(), HumanBytes(it.bytes).to_string()]);
        output::table(["FAMILY", "RECORDS", "UNCOMPRESSED"], rows)
    }
}
