//! How large a value may be. Its size is the bytes of its strings and keys, and these on top.

pub(super) const VALUE_BYTES: usize = 4;
/// For a table that is not empty, which takes far more memory than its text suggests.
pub(super) const TABLE_BYTES: usize = 24;

pub(super) const MAX_BYTES: usize = 4 << 20;
pub(super) const MAX_DEPTH: usize = 100;
