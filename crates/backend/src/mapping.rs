//! Files as shared bytes, without reading them.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;

/// The contents of the file at `path`. Pages are read when they are first touched, so copy what must outlive a
/// change to the file.
pub fn map_file(path: &Path) -> io::Result<Bytes> {
    // Before opening, which would wait for ever on a pipe.
    if !path.metadata()?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
    }
    let mut file = File::open(path)?;
    // SAFETY: a mapping is sound while no process rewrites the file in place. Model files are replaced by renaming,
    // which leaves a mapping intact.
    match unsafe { memmap2::Mmap::map(&file) } {
        Ok(mapping) => Ok(Bytes::from_owner(mapping)),
        // Some cluster and FUSE file systems cannot map.
        Err(_) => {
            let mut contents = Vec::new();
            file.read_to_end(&mut contents)?;
            Ok(contents.into())
        }
    }
}
