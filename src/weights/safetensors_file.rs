//! Reads a safetensors file one tensor at a time, so that only the tensors in use ever take memory.
//! Its checksum can be taken in the same pass.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use sha2::{Digest, Sha256};

use super::file::{digest_all, hexadecimal};
use super::{Fault, Weight, WeightSource};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

pub(crate) struct SafetensorsFile {
    file: Mutex<File>,
    metadata: Metadata,
    data_start: u64,
    checksum: Option<Mutex<RunningChecksum>>,
}

/// The checksum of a file up to `end`. It has a handle of its own, so that other threads can read meanwhile.
struct RunningChecksum {
    file: File,
    digest: Sha256,
    end: u64,
}

impl RunningChecksum {
    /// Takes in `bytes`, which were read at `start`, and whatever was skipped before them.
    fn take_in(&mut self, start: u64, bytes: &[u8]) -> io::Result<()> {
        let Some(skipped) = start.checked_sub(self.end) else { return Ok(()) };
        if skipped > 0 {
            self.file.seek(SeekFrom::Start(self.end))?;
            digest_all(&mut self.digest, (&self.file).take(skipped))?;
        }
        self.digest.update(bytes);
        self.end = start + bytes.len() as u64;
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl SafetensorsFile {
    /// Opens a file, and checks that it holds the model whose tensors are `weights`.
    pub fn open(path: &Path, weights: &[Weight]) -> Result<Self, Fault> {
        let mut file = File::open(path).map_err(Fault::Io)?;
        let size = file.metadata().map_err(Fault::Io)?.len();
        let cut_short = |needed: u64| Fault::Corrupt(format!("it has {size} bytes, but its header calls for {needed}"));

        let mut length = [0; 8];
        file.read_exact(&mut length).map_err(|_| cut_short(8))?;
        let length = u64::from_le_bytes(length);
        if length > MAX_HEADER_BYTES || 8 + length > size {
            return Err(cut_short(length.saturating_add(8)));
        }
        let mut header = vec![0; length as usize];
        file.read_exact(&mut header).map_err(Fault::Io)?;
        let metadata: Metadata = serde_json::from_slice(&header)
            .map_err(|cause| Fault::Corrupt(format!("its safetensors header is not valid: {cause}")))?;
        let needed = (8 + length).saturating_add(metadata.data_len() as u64);
        if needed != size {
            return Err(cut_short(needed));
        }

        let opened = Self { file: Mutex::new(file), metadata, data_start: 8 + length, checksum: None };
        weights.iter().try_for_each(|weight| opened.info(weight).map(drop))?;
        opened.check_depth(weights)?;
        Ok(opened)
    }

    /// Lets `load` read from the file, and gives the whole file's SHA-256 with its result.
    pub fn load_with_sha256<T>(
        path: &Path,
        weights: &[Weight],
        load: impl FnOnce(&Self) -> Result<T, Fault>,
    ) -> Result<(T, String), Fault> {
        let checksum = RunningChecksum { file: File::open(path).map_err(Fault::Io)?, digest: Sha256::new(), end: 0 };
        let opened = Self { checksum: Some(Mutex::new(checksum)), ..Self::open(path, weights)? };
        let loaded = load(&opened)?;
        let mut checksum = lock(opened.checksum.as_ref().expect("it was just set"));
        checksum.take_in(opened.data_start + opened.metadata.data_len() as u64, &[]).map_err(Fault::Io)?;
        Ok((loaded, hexadecimal(checksum.digest.clone())))
    }

    fn info(&self, Weight { name, shape }: &Weight) -> Result<&TensorInfo, Fault> {
        match self.metadata.info(name) {
            Some(info) if info.shape == *shape => Ok(info),
            Some(info) => {
                Err(Fault::Mismatch(format!("tensor `{name}` has the shape {:?}, not {shape:?}", info.shape)))
            }
            None => {
                let names = self.metadata.offset_keys();
                let found = names.first().map_or(String::new(), |first| format!(", such as `{first}`"));
                Err(Fault::Mismatch(format!("it has no tensor `{name}` {shape:?} among its {}{found}", names.len())))
            }
        }
    }

    /// A deeper model has every tensor that a shallower one needs, and would load without a word.
    fn check_depth(&self, weights: &[Weight]) -> Result<(), Fault> {
        let block = |name: &str| {
            let (stack, rest) = name.split_once("block.")?;
            Some((stack.to_owned(), rest.split('.').next()?.parse::<usize>().ok()?))
        };
        let Some((stack, last)) = weights.iter().filter_map(|weight| block(weight.name)).max() else { return Ok(()) };
        let blocks = self.metadata.offset_keys().into_iter().filter_map(|name| block(&name));
        match blocks.filter(|found| found.0 == stack).max() {
            Some((_, found)) if found > last => {
                Err(Fault::Mismatch(format!("it has {} blocks, not {}", found.saturating_add(1), last + 1)))
            }
            _ => Ok(()),
        }
    }

    fn read_as<T: bytemuck::Pod>(&self, info: &TensorInfo) -> Result<Vec<T>, Fault> {
        let mut values = bytemuck::zeroed_vec(info.shape.iter().product());
        let (start, mut file) = (self.data_start + info.data_offsets.0 as u64, lock(&self.file));
        file.seek(SeekFrom::Start(start)).map_err(Fault::Io)?;
        file.read_exact(bytemuck::cast_slice_mut(&mut values)).map_err(Fault::Io)?;
        drop(file);
        if let Some(checksum) = &self.checksum {
            lock(checksum).take_in(start, bytemuck::cast_slice(&values)).map_err(Fault::Io)?;
        }
        Ok(values)
    }
}

const _: () = assert!(cfg!(target_endian = "little"), "safetensors are little-endian, and are read as they lie");

impl WeightSource for SafetensorsFile {
    fn position(&self, weight: &Weight) -> u64 {
        self.metadata.info(weight.name).map_or(0, |info| info.data_offsets.0 as u64)
    }

    fn read(&self, weight: &Weight) -> Result<Vec<f32>, Fault> {
        let info = self.info(weight)?;
        match info.dtype {
            Dtype::F32 => self.read_as(info),
            Dtype::F16 => Ok(self.read_as::<f16>(info)?.into_iter().map(f32::from).collect()),
            Dtype::BF16 => Ok(self.read_as::<bf16>(info)?.into_iter().map(f32::from).collect()),
            other => Err(Fault::Mismatch(format!("tensor `{}` is {other}, not F32, F16 or BF16", weight.name))),
        }
    }
}
