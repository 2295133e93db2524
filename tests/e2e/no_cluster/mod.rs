//! Tests that start no server and need no other program. `tests/unit` runs these too.

mod generated;
mod interpret;
mod released;
