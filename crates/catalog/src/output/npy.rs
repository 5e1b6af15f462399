//! A two-dimensional `.npy` file whose number of rows is known only at the end.

use std::fs::File;
use std::io::{self, Seek, Write};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};

use super::Dtype;

/// Room for any shape, and a multiple of 64 as the format asks.
const HEADER_BYTES: usize = 128;

pub(super) struct NpyFile {
    file: File,
    dtype: Dtype,
    rows: usize,
    width: usize,
}

impl NpyFile {
    pub fn new(file: File, dtype: Dtype, width: usize) -> io::Result<Self> {
        let mut npy = Self { file, dtype, rows: 0, width };
        npy.write_header()?;
        Ok(npy)
    }

    fn number_bytes(&self) -> usize {
        if self.dtype == Dtype::Float16 { 2 } else { 4 }
    }

    pub fn write_header(&mut self) -> io::Result<()> {
        let order = if cfg!(target_endian = "little") { '<' } else { '>' };
        let (bytes, rows, width) = (self.number_bytes(), self.rows, self.width);
        let text = format!("{{'descr': '{order}f{bytes}', 'fortran_order': False, 'shape': ({rows}, {width}), }}");
        let length = HEADER_BYTES - 10;
        self.file.rewind()?;
        self.file.write_all(
            &[b"\x93NUMPY\x01\x00", &(length as u16).to_le_bytes()[..], format!("{text:0$}\n", length - 1).as_bytes()]
                .concat(),
        )
    }

    pub fn append(&mut self, embeddings: &ArrayRef) -> io::Result<()> {
        let numbers = embeddings.as_fixed_size_list().values().to_data();
        self.rows += embeddings.len();
        let bytes = self.number_bytes();
        self.file.write_all(&numbers.buffers()[0][numbers.offset() * bytes..][..numbers.len() * bytes])
    }
}
