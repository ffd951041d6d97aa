use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use async_trait::async_trait;
use docket_log_format::Hash;
use tokio_postgres::Row;

use super::Postgres;
use super::connection::parameters;
use crate::store::{LEASE, Leader, Lease, Standing, StoreError};

/// Every statement here gives these columns.
macro_rules! with_standing {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            " position, root, term, holder, url, expires_at > clock_timestamp() as is_running, \
             current_setting('fsync') as fsync, current_setting('synchronous_commit') as synchronous_commit ",
            $after
        )
    };
}

const LOOK: &str = with_standing!("select", "from docket.head");
const RENEW: &str = with_standing!(
    "update docket.head set expires_at = clock_timestamp() + make_interval(secs => $3) where term = $1 and holder = $2 returning",
    ""
);
const TAKE: &str = with_standing!(
    "update docket.head set term = term + 1, holder = $1, url = $2, expires_at = clock_timestamp() + make_interval(secs => $3) \
     where holder = $1 or expires_at <= clock_timestamp() returning",
    ""
);

impl Postgres {
    fn standing(&self, row: &Row) -> Result<Standing, StoreError> {
        if let Some(setting) =
            ["fsync", "synchronous_commit"].into_iter().find(|name| row.get::<_, &str>(name) == "off")
        {
            return Err(StoreError::Unfit(format!(
                "it has {setting} = off, so it acknowledges what is not yet durable"
            )));
        }
        let (term, is_ours) = (row.get::<_, i64>("term"), row.get::<_, &str>("holder") == self.0.holder);
        self.0.term.store(if is_ours { term } else { 0 }, SeqCst);
        Ok(Standing {
            size: row.get::<_, i64>("position").cast_unsigned(),
            root: Hash(row.get::<_, &[u8]>("root").try_into().unwrap_or_default()),
            leader: match (row.get("is_running"), is_ours) {
                (false, _) => Leader::Unknown,
                (true, true) => Leader::Here(term.cast_unsigned()),
                (true, false) => Leader::At(term.cast_unsigned(), row.get("url")),
            },
        })
    }
}

#[async_trait]
impl Lease for Postgres {
    async fn look(&self) -> Result<Standing, StoreError> {
        let node = &self.0;
        let row = match node.term.load(SeqCst) {
            // Only a follower needs to hear of each commit.
            0 => node.for_news.query(LOOK, Vec::new()).await?.pop(),
            _ => match node.fenced(&node.for_the_lease, RENEW, parameters![LEASE.as_secs_f64()]).await? {
                None => node.for_the_lease.query(LOOK, Vec::new()).await?.pop(),
                renewed => renewed,
            },
        };
        self.standing(&row.ok_or_else(|| StoreError::Unfit("the row of docket.head is missing".into()))?)
    }

    async fn take(&self) -> Result<Standing, StoreError> {
        let node = &self.0;
        let taken = node
            .for_the_lease
            .query(TAKE, parameters![node.holder.clone(), node.advertised.clone(), LEASE.as_secs_f64()]);
        let Some(row) = taken.await?.pop() else { return self.look().await };
        node.for_news.close();
        self.standing(&row)
    }

    async fn resign(&self) {
        let sql = "with ended as (update docket.head set holder = '', expires_at = '-infinity' where term = $1 and holder = $2 returning 1) \
                   select pg_notify('docket', '') from ended";
        if self.0.term.load(SeqCst) > 0 {
            let _or_else_it_runs_out = self.0.fenced(&self.0.for_the_lease, sql, Vec::new()).await;
        }
    }

    async fn news(&self, most: Duration) {
        let (news, runtime) =
            (self.0.news.clone(), self.0.runtime.as_ref().expect("it is there until the end"));
        let _told_or_not =
            runtime.spawn(async move { tokio::time::timeout(most, news.notified()).await }).await;
    }
}
