//! What happens when a process, a network, an API server or a whole cluster fails, or is restored or upgraded.

mod failover;
mod lists;
mod load;
mod members;
mod moves;
mod outages;
mod refusals;
mod releases;
mod replicas;
mod restores;
mod standalone;
mod upgrade;
mod watches;
