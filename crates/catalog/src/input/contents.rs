use std::io::{self, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::{Blob, Input};
use crate::error::{Fault, InputFault, Parsed};

/// A file's bytes, with gzip seen through.
pub(crate) struct Contents {
    pub blob: Blob,
    is_gzip: bool,
    /// The first 1024 bytes, unpacked.
    pub start: Vec<u8>,
}

impl Contents {
    pub fn open(input: &Input) -> Parsed<Self> {
        let blob = input.open()?;
        let mut start = blob.bytes(0, blob.len().min(1024) as usize)?;
        let mut contents = Self { blob, is_gzip: start.starts_with(&[0x1f, 0x8b]), start: Vec::new() };
        if contents.is_gzip {
            start.clear();
            contents.stream().take(1024).read_to_end(&mut start)?;
        }
        contents.start = start;
        Ok(contents)
    }

    pub fn stream(&self) -> Box<dyn Read + Send> {
        self.blob.will_read(std::iter::once(0..self.blob.len()));
        let bytes = self.blob.cursor(0);
        if self.is_gzip { Box::new(Gunzip(MultiGzDecoder::new(BufReader::new(bytes)))) } else { Box::new(bytes) }
    }

    pub fn is_tar(&self) -> bool {
        self.start.get(257..262) == Some(b"ustar") && self.start.contains(&0)
    }

    pub fn is_zip(&self) -> bool {
        self.start.starts_with(b"PK\x03\x04")
    }

    /// The bytes as UTF-8, by their byte-order mark.
    pub fn text(&self) -> Box<dyn Read + Send> {
        let buffer = vec![0; self.buffer_bytes(1 << 10)];
        let mut decoder = DecodeReaderBytesBuilder::new();
        let text = decoder.utf8_passthru(true).strip_bom(true).build_with_buffer(self.stream(), buffer);
        Box::new(text.expect("the buffer holds a character"))
    }

    /// The size for a buffer: `most`, or less if the file is known to be smaller.
    pub fn buffer_bytes(&self, most: usize) -> usize {
        if self.is_gzip { most } else { most.min(self.blob.len() as usize + 4) }
    }

    /// The same, readable at any offset.
    pub fn seekable_text(self) -> io::Result<Blob> {
        if self.start[0].is_ascii() { self.unpacked() } else { Blob::spooled(self.text()) }
    }

    pub fn unpacked(self) -> io::Result<Blob> {
        if self.is_gzip { Blob::spooled(self.stream()) } else { Ok(self.blob) }
    }
}

/// Blames the gzip stream for a decoding error.
struct Gunzip<R>(R);

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
                let problem = format!("its gzip stream is truncated or corrupt ({error}); copy or download it again");
                Fault::of_kind(InputFault::Corrupt, problem).into()
            }
            _ => error,
        })
    }
}
