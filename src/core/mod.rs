//! [`Core::step`], which decides everything, and the plain values that it takes and returns. Nothing here does I/O.
//!
//! The rules say what should be. This folder says when a call may be made, and what a failed one means.
//!
//! | Module | Holds |
//! |---|---|
//! | `step` | The step itself |
//! | `target`, `view`, `caches`, `configmap`, `leadership`, `effects` | What goes in, and what comes out |
//! | `publisher`, `guard_calls`, `pending_write` | When a decision becomes a call |
//! | `leftover_budgets` | The budgets to delete once the guard is off |
//! | `base_file`, `problems` | The last good base, and what stands in the controller's own way |

mod base_file;
mod caches;
mod configmap;
mod effects;
mod guard_calls;
mod leadership;
mod leftover_budgets;
mod pending_write;
mod problems;
mod publisher;
mod step;
mod target;
mod view;

pub use caches::{BudgetCaches, CacheKind, Caches};
pub use configmap::{ConfigMapRef, ConfigMapWrite, HashringsMap, MAX_FILE_BYTES, Metadata, Written};
pub use effects::{Call, Effects, Outcome, Results};
pub use guard_calls::{GuardAnswer, GuardCall};
pub use leadership::{Leadership, Term};
pub use publisher::{Update, WriteMode};
pub use step::{Core, CoreSettings, HEARTBEAT};
pub use target::{ReadOptions, Selector, Target};
pub use view::View;
