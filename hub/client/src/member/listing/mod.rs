//! Lists objects of any kind on many members at once.
//!
//! Each file imports only those below it:
//!
//! - `fetch`: asks each member
//! - `merge`: puts the answers together, and says what is missing
//! - `answer`: what is asked, and what one member answers

mod answer;
mod fetch;
mod merge;

pub use self::answer::{Form, Query, Wanted};
pub use self::fetch::list;
pub use self::merge::{Listing, Section, Unanswered};
