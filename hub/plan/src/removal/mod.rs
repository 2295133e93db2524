//! Every order to remove a copy is made here, and whether it deletes or only releases is decided here.

pub mod confirmation;
pub mod deletion;
pub(crate) mod leaving;
pub mod order;
pub mod preconditions;
pub(crate) mod purge;
pub(crate) mod sequence;
