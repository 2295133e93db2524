//! Watches that go dark, and stores that are restored under a running hub or agent.
