//! A two-dimensional `.npy` file whose number of rows is known only at the end.

use std::io::{Seek, Write};
use std::path::Path;

use half::f16;
use half::vec::HalfFloatVecExt;
use npyz::{WriteOptions, WriterBuilder};

use crate::checksum::Checksum;
use crate::{Dtype, Error, PendingFile, Shape, Vectors};

pub(super) struct NpyFile {
    file: PendingFile,
    shape: Shape,
    rows: usize,
    /// Of the numbers, without the header.
    checksum: Checksum,
}

impl NpyFile {
    pub fn create(path: &Path, shape: Shape) -> Result<Self, Error> {
        let npy = Self { file: PendingFile::create(path)?, shape, rows: 0, checksum: Checksum::xxh3() };
        npy.write_header()?;
        Ok(npy)
    }

    /// Padding to a multiple of 64 makes the header 128 bytes for any shape, so it can be written again in place.
    fn write_header(&self) -> Result<(), Error> {
        let header = WriteOptions::new_header_only().dtype(self.shape.dtype.npy());
        let (header, mut file) = (header.shape(&[self.rows as u64, self.shape.width as u64]), self.file.file());
        let written = file.rewind().and_then(|()| header.writer(file).write_header_only());
        written.map(drop).map_err(|error| self.file.fail(error).into())
    }

    pub fn append(&mut self, vectors: &Vectors) -> Result<(), Error> {
        self.rows += vectors.rows();
        match self.shape.dtype {
            Dtype::Float32 => self.write(bytemuck::cast_slice(&vectors.values)),
            Dtype::Float16 => self.write(bytemuck::cast_slice(&Vec::<f16>::from_f32_slice(&vectors.values))),
        }
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.checksum.add(bytes);
        self.file.write_all(bytes).map_err(|error| self.file.fail(error).into())
    }

    pub fn checksum(&self) -> String {
        self.checksum.text()
    }

    pub fn close(self) -> Result<PendingFile, Error> {
        self.write_header()?;
        Ok(self.file)
    }
}

impl Dtype {
    /// In this machine's byte order.
    pub(crate) fn npy(self) -> npyz::DType {
        match self {
            Self::Float32 => <f32 as npyz::AutoSerialize>::default_dtype(),
            Self::Float16 => <f16 as npyz::AutoSerialize>::default_dtype(),
        }
    }
}
