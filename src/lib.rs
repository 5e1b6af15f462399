//! lcembed
