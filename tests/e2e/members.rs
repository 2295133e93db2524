//! What the agent does about trouble that only it can see.
