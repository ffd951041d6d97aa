//! One module for each family: its events and its views.

pub mod access;
pub mod activity;
pub mod audit;

use docket_log_format::Record;

use crate::views::ViewsMut;
use crate::{Event, ReplayError, Stamp};

/// Projects a record's data, and says whether this version knows its type.
pub(crate) fn project(record: &Record, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<bool, ReplayError> {
    macro_rules! known {
        ($($event:ty),+ $(,)?) => {
            match &*record.kind {
                $(<$event>::TYPE => serde_json::from_str::<$event>(record.data.get())?.project(stamp, views)?,)+
                _ => return Ok(false),
            }
        };
    }
    known![access::KeyAdded, access::KeyRevoked, activity::Appended, audit::Audited, audit::Summed];
    Ok(true)
}
