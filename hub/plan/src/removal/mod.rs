//! Every order to remove a copy is made here, and whether it deletes or only releases is decided here.

pub mod confirmation;
pub mod deletion;
pub(crate) mod leaving;
pub mod order;
pub(crate) mod postponed;
pub mod preconditions;
pub(crate) mod purge;
pub(crate) mod released;
pub(crate) mod sequence;
