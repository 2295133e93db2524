//! What reaches the members, what is removed from them, and what the status says, while all parts work.

mod add_on_order;
mod api;
mod applications;
mod as_written;
mod autoscalers;
mod awkward;
mod barrier;
mod causes;
mod deletion;
mod dependencies;
mod drift;
mod immutable;
mod inert;
mod lazy;
mod matching;
mod orders;
mod overrides;
mod ownership;
mod placement;
mod rollouts;
mod scheduling;
mod selecting;
mod status;
mod switches;
mod template_status;
