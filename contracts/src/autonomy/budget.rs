//! Limits, and what has been spent against them.

use std::ops::{Index, IndexMut};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Id;

/// Defines what can be limited, once for the three types that have a field for each.
macro_rules! meters {
    ($($(#[$doc:meta])* $variant:ident $field:ident $text:literal),+ $(,)?) => {
        vocabulary! {
            Meter { $($variant = $text),+ }
        }

        /// Limits. One that is absent does not apply.
        #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
        pub struct Budgets {
            $($(#[$doc])* #[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<u64>,)+
            #[serde(skip_serializing_if = "Option::is_none")]
            pub scope: Option<PathScope>,
        }

        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(default)]
        pub struct Amounts {
            $($(#[$doc])* pub $field: u64),+
        }

        /// What a run has used since its last report.
        #[derive(Debug, Deserialize, JsonSchema)]
        pub struct Usage {
            pub conversation_id: Id,
            $(pub $field: Option<u64>),+
        }

        impl Usage {
            pub fn amounts(&self) -> Amounts {
                Amounts { $($field: self.$field.unwrap_or(0)),+ }
            }

            /// Those that it gives a figure for, even 0.
            pub fn meters(&self) -> Vec<Meter> {
                [$(self.$field.map(|_| Meter::$variant)),+].into_iter().flatten().collect()
            }
        }

        meters!(@index Budgets, Option<u64>, $($variant $field)+);
        meters!(@index Amounts, u64, $($variant $field)+);
    };
    (@index $type:ty, $output:ty, $($variant:ident $field:ident)+) => {
        impl Index<Meter> for $type {
            type Output = $output;

            fn index(&self, meter: Meter) -> &$output {
                match meter { $(Meter::$variant => &self.$field),+ }
            }
        }

        impl IndexMut<Meter> for $type {
            fn index_mut(&mut self, meter: Meter) -> &mut $output {
                match meter { $(Meter::$variant => &mut self.$field),+ }
            }
        }
    };
}

meters! {
    Tokens tokens "tokens",
    /// Calls that the gate let through.
    ToolCalls tool_calls "tool_calls",
    /// Counted from when the run was first seen.
    WallClockSeconds wall_clock_seconds "wall_clock_seconds",
    SpendMicros spend_micros "spend_micros",
    /// Child runs. Used up, it blocks only new ones.
    Subagents subagents "subagents",
    /// Calls to `delegate`. Used up, it blocks only those.
    Delegations delegations "delegations",
}

impl Amounts {
    pub fn plus(mut self, other: &Amounts) -> Self {
        Meter::ALL.iter().for_each(|&meter| self[meter] = self[meter].saturating_add(other[meter]));
        self
    }
}

/// The folders that calls may touch.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PathScope {
    /// Absolute paths.
    pub paths: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Balance {
    pub limits: Budgets,
    pub spent: Amounts,
    /// The limits that are used up.
    pub exhausted: Vec<Meter>,
}

/// For each limit, the figures of the scope that has least left.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DailyBalance {
    /// The UTC day, as `YYYY-MM-DD`.
    pub day: String,
    #[serde(flatten)]
    pub balance: Balance,
}

schema_tag!(BudgetStateSchema = "hux.budget_state.v1");

/// The budget that a run draws on.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct BudgetState {
    pub schema: BudgetStateSchema,
    pub run_id: Id,
    /// The run whose budget it is: the topmost ancestor, or the run itself.
    pub root_run_id: Id,
    #[serde(flatten)]
    pub run: Balance,
    pub daily: DailyBalance,
    /// What only a report can count, and none has for this run. Its use is unknown, and its limit holds nothing back.
    #[serde(default)]
    pub unmetered: Vec<Meter>,
}
