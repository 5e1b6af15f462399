//! The numbers of a `.npy` pair.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::slice;

use arrow_buffer::{MutableBuffer, NullBuffer};
use lcembed_guard::parquet::ReadAt;
use npyz::{NpyHeader, Order};

use super::Picked;
use super::shared_file::SharedFile;
use crate::{Dtype, Error, Shape};

pub(super) struct Numbers {
    path: PathBuf,
    /// Positioned at the first number.
    file: SharedFile,
    pub shape: Shape,
}

impl Numbers {
    /// `rows` and `checksum` come from the table of ids.
    pub fn open(path: &Path, rows: u64, checksum: Option<&str>) -> Result<Self, Error> {
        let mut file = SharedFile::open(path)?;
        // Accept only version 1. Later versions can declare a header of 4 GiB, which the parser would allocate.
        let mut start = [0; 7];
        if file.at(0).read_exact(&mut start).is_err() || start != *b"\x93NUMPY\x01" {
            return Err(Error::damaged(path, "it is not a .npy file of version 1"));
        }
        let header = NpyHeader::from_reader(&mut file).map_err(|error| Error::damaged(path, error))?;
        let dtype = [Dtype::Float32, Dtype::Float16].into_iter().find(|dtype| dtype.npy() == header.dtype());
        let (Some(dtype), &[stored_rows, width @ 1..=0x7fff_ffff], Order::C) = (dtype, header.shape(), header.order())
        else {
            return Err(Error::damaged(path, "it holds no rows of float32 or float16"));
        };
        if stored_rows != rows {
            return Err(Error::damaged(path, format!("it has {stored_rows} rows, and its table of ids has {rows}")));
        }
        if rows.checked_mul(width * dtype.bytes() as u64) != Some(file.size() - file.position()) {
            return Err(Error::damaged(path, "its length does not match its shape"));
        }
        if let Some(checksum) = checksum {
            file.start_verifying(checksum, file.position()..file.size());
        }
        Ok(Self { path: path.to_owned(), file, shape: Shape { width: width as usize, dtype, ..Shape::default() } })
    }

    /// Hashes the numbers that have not been read, and fails if they do not match the checksum.
    pub fn finish_verifying(&self) -> Result<(), Error> {
        self.file.finish_verifying(&self.path)
    }

    /// The bytes of these rows, or of those among them that are `picked`.
    pub fn read(&self, rows: Range<u64>, picked: Picked<'_>) -> Result<Option<MutableBuffer>, Error> {
        let (row_bytes, count) = (self.shape.row_bytes(), (rows.end - rows.start) as usize);
        let [start, end] = [rows.start, rows.end].map(|row| self.file.position() + row * row_bytes as u64);
        let bytes = match picked {
            Some(picked) => {
                self.file.read_picked(slice::from_ref(&(start..end)), &NullBuffer::new_valid(count), row_bytes, picked)
            }
            None => {
                let mut bytes = MutableBuffer::from_len_zeroed(count * row_bytes);
                self.file.at(start).read_exact(&mut bytes).map(|()| Some(bytes))
            }
        };
        bytes.map_err(|error| Error::read(&self.path, error))
    }
}
