//! The keys of a table's metadata.

pub const FORMAT_VERSION: &str = "lcembed.format_version";
pub const PROGRAM_VERSION: &str = "lcembed.version";
pub const CHECKSUM: &str = "lcembed.checksum";
pub const FAST_CHECKSUM: &str = "lcembed.fast_checksum";
pub const NPY_CHECKSUM: &str = "lcembed.npy_checksum";
pub const WIDTH: &str = "lcembed.width";

pub const RECIPE_VERSION: &str = "lcembed.recipe_version";
pub const MODEL: &str = "lcembed.model";
pub const WEIGHTS: &str = "lcembed.weights_sha256";
pub const OPTIONS: &str = "lcembed.options";
pub const READING: &str = "lcembed.reading";
pub const REVISIONS: &str = "lcembed.revisions";

pub const INPUT_STAMP: &str = "lcembed.input";
pub const INPUT_NAME: &str = "lcembed.input_name";
pub const INPUT_FINGERPRINT: &str = "lcembed.input_fingerprint";
pub const JOIN_FINGERPRINT: &str = "lcembed.join_fingerprint";

/// The keys that describe a single part rather than its whole folder.
pub const OF_ONE_PART: [&str; 7] =
    [CHECKSUM, FAST_CHECKSUM, NPY_CHECKSUM, INPUT_STAMP, INPUT_NAME, INPUT_FINGERPRINT, JOIN_FINGERPRINT];
