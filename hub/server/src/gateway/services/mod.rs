//! What a session carries. Each service takes its own messages from the agent, and may have some to
//! send. None knows of another.

pub(super) mod heartbeat;
pub(super) mod renewal;
pub(super) mod survey;
pub(crate) mod work_sync;
