//! The streaming job: read, embed, write.
