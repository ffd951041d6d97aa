//! HUX-05: policies, approvals, the gate, budgets and stops; and the tenant's ceiling over them.

mod decide_approval;
mod gate;
mod get_approval;
mod get_budget;
mod get_ceiling;
mod get_policy;
mod get_receipt;
mod get_run;
mod list_approvals;
mod list_runs;
mod put_ceiling;
mod put_policy;
mod report_usage;
mod request_approval;
mod rules;
mod stop;
mod stream_approvals;

pub use decide_approval::DecideApproval;
pub use gate::Gate;
pub use get_approval::GetApproval;
pub use get_budget::GetBudget;
pub use get_ceiling::GetCeiling;
pub use get_policy::GetPolicy;
pub use get_receipt::GetReceipt;
pub use get_run::GetRun;
pub use list_approvals::ListApprovals;
pub use list_runs::ListRuns;
pub use put_ceiling::PutCeiling;
pub use put_policy::PutPolicy;
pub use report_usage::ReportUsage;
pub use request_approval::RequestApproval;
pub use rules::approvals;
pub use rules::request::Request;
pub use stop::StopRun;
pub use stream_approvals::StreamApprovals;
