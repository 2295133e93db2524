//! The types that decisions take and return. Nothing here decides anything.

mod bookkeeping;
mod clock;
mod copy;
mod definition;
mod fleet;
mod kind;
mod names;
mod plan;
mod reason;
mod revision;
mod situation;
mod stored_work;
mod targets;
mod template;
mod text;
mod user_content;
mod verdict;
mod wait;

pub use self::bookkeeping::*;
pub use self::clock::*;
pub use self::copy::*;
pub use self::definition::*;
pub use self::fleet::*;
pub use self::kind::*;
pub use self::names::*;
pub use self::plan::*;
pub use self::reason::*;
pub use self::revision::*;
pub use self::situation::*;
pub(crate) use self::stored_work::*;
pub use self::targets::*;
pub use self::template::*;
pub use self::text::*;
pub(crate) use self::user_content::*;
pub use self::verdict::*;
pub use self::wait::*;
