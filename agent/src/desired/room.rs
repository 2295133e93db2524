//! How much an agent may hold, so that it refuses an object and is not killed for it.

use towline_proto::v1::Order;

/// What the agent keeps of an object besides its manifest: its baseline, its report and its watch's entry.
const BYTES_PER_OBJECT: usize = 8 << 10;

/// What this order takes of the room.
pub(super) fn size(order: &Order) -> usize {
    if order.manifest.is_empty() { 0 } else { order.manifest.len() + BYTES_PER_OBJECT }
}

pub(super) struct Room {
    limit: usize,
    taken: usize,
}

impl Room {
    /// The other half is for the program, and for the objects that it is working on.
    pub(super) fn within(memory_limit: usize) -> Self {
        Self { limit: memory_limit / 2, taken: 0 }
    }

    pub(super) fn fits(&self, size: usize) -> bool {
        self.taken + size <= self.limit
    }

    pub(super) fn take(&mut self, size: usize) {
        self.taken += size;
    }

    pub(super) fn free(&mut self, size: usize) {
        self.taken -= size;
    }

    pub(super) fn refusal(&self) -> String {
        format!(
            "the agent has no room for this object, and leaves it as it is: it may hold {} MiB, which is half of its \
             memory limit; raise that limit, or place less on this cluster",
            self.limit >> 20
        )
    }
}
