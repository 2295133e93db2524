//! Whole applications, run through the real planning code and checked against a model of what each
//! member really has. `PROPTEST_CASES=10000` runs more histories.

mod histories;
mod hub;
mod interleavings;
mod members;
mod release_histories;
mod releasing;
mod scenarios;
