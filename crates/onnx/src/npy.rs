//! NumPy's `.npy` files.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use bytes::Bytes;
use half::f16;
use npyz::{Endianness, NpyHeader, Order, TypeChar, WriterBuilder};

use crate::array::Array;
use crate::error::{Error, Result, ensure, invalid};
use crate::format::{DType, Stored};
use crate::shape;

/// Reads an array of numbers or booleans, in either byte order and either layout.
pub fn read(path: &Path) -> Result<Array, Error> {
    let bytes = std::fs::read(path).map_err(|source| Error::Io { file: path.to_owned(), source })?;
    decode(&bytes, path).map_err(|fault| fault.in_file(path))
}

fn decode(mut bytes: &[u8], path: &Path) -> Result<Array> {
    // npyz allocates the header at its declared length.
    if let [b'\x93', b'N', b'U', b'M', b'P', b'Y', 2..=255, _, a, b, c, d, rest @ ..] = bytes {
        ensure!(u32::from_le_bytes([*a, *b, *c, *d]) as usize <= rest.len(), "its header is cut short");
    }
    let header = NpyHeader::from_reader(&mut bytes)
        .map_err(|error| invalid!("this is not a .npy file ({error}); write it with numpy.save"))?;
    let stored = header.dtype();
    let unusable = || invalid!("its type {} is no plain number or boolean", stored.descr());
    let npyz::DType::Plain(plain) = &stored else { return Err(unusable()) };
    let dtype = match (plain.type_char(), plain.size_field()) {
        (TypeChar::Bool, _) => DType::Bool,
        (TypeChar::Float, 2) => DType::F16,
        (TypeChar::Float, 4) => DType::F32,
        (TypeChar::Float, 8) => DType::F64,
        (TypeChar::Int, size @ (1 | 2 | 4 | 8)) => {
            [DType::I8, DType::I16, DType::I32, DType::I64][size.ilog2() as usize]
        }
        (TypeChar::Uint, size @ (1 | 2 | 4 | 8)) => {
            [DType::U8, DType::U16, DType::U32, DType::U64][size.ilog2() as usize]
        }
        _ => return Err(unusable()),
    };
    let shape: Vec<usize> = header.shape().iter().map(|&dim| usize::try_from(dim).unwrap_or(usize::MAX)).collect();
    shape::check(&shape)?;
    let (count, size) = (shape::count(&shape), dtype.size());
    ensure!(
        bytes.len() == count * size,
        "shape {shape:?} of {dtype} needs {} bytes, but {} are present",
        count * size,
        bytes.len()
    );

    let mut raw = bytes.to_vec();
    if header.order() == Order::Fortran {
        for (position, element) in raw.chunks_exact_mut(size).enumerate() {
            let (_, source) =
                shape.iter().rev().fold((position, 0), |(rest, source), dim| (rest / dim, source * dim + rest % dim));
            element.copy_from_slice(&bytes[source * size..][..size]);
        }
    }
    if plain.endianness() == Endianness::Big {
        raw.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    let stored = Stored::in_memory(path, &shape, dtype, Bytes::from(raw));
    Ok(match dtype {
        DType::F64 => Array::from_f64(shape, stored.read()?),
        DType::Bool => Array::from_bool(shape, stored.integers()?.into_iter().map(|flag| flag != 0).collect()),
        _ if dtype.is_float() => Array::from_f32(shape, stored.floats()?),
        _ => Array::from_i64(shape, stored.integers()?),
    })
}

/// Writes a model's output in its own type. NumPy has no bfloat16, so that becomes float32.
pub fn write(file: impl Write, array: &Array) -> io::Result<()> {
    let mut file = BufWriter::new(file);
    let shape: Vec<u64> = array.shape().iter().map(|&dim| dim as u64).collect();
    let (integers, floats) = (array.as_i64().unwrap_or_default().iter(), array.as_f32().unwrap_or_default().iter());
    let to = (&mut file, &shape[..]);
    match array.dtype() {
        DType::F32 | DType::BF16 => write_all(to, floats.copied()),
        DType::F16 => write_all(to, floats.copied().map(f16::from_f32)),
        DType::F64 => write_all(to, array.as_f64().unwrap_or_default().iter().copied()),
        DType::Bool => write_all(to, array.as_bool().unwrap_or_default().iter().copied()),
        DType::I8 => write_all(to, integers.map(|&value| value as i8)),
        DType::I16 => write_all(to, integers.map(|&value| value as i16)),
        DType::I32 => write_all(to, integers.map(|&value| value as i32)),
        DType::I64 => write_all(to, integers.copied()),
        DType::U8 => write_all(to, integers.map(|&value| value as u8)),
        DType::U16 => write_all(to, integers.map(|&value| value as u16)),
        DType::U32 => write_all(to, integers.map(|&value| value as u32)),
        DType::U64 => write_all(to, integers.map(|&value| value as u64)),
        DType::String => write_strings(to, array.as_strings().unwrap_or_default()),
    }?;
    file.flush()
}

fn write_all<T: npyz::AutoSerialize>(
    (file, shape): (impl Write, &[u64]),
    values: impl Iterator<Item = T>,
) -> io::Result<()> {
    let mut writer = npyz::WriteOptions::new().default_dtype().shape(shape).writer(file).begin_nd()?;
    writer.extend(values)?;
    writer.finish()
}

fn write_strings((file, shape): (impl Write, &[u64]), texts: &[String]) -> io::Result<()> {
    let longest = texts.iter().map(|text| text.chars().count()).fold(1, usize::max);
    let dtype = npyz::DType::Plain(format!("<U{longest}").parse().map_err(io::Error::other)?);
    let mut writer = npyz::WriteOptions::<str>::new().dtype(dtype).shape(shape).writer(file).begin_nd()?;
    texts.iter().try_for_each(|text| writer.push(text))?;
    writer.finish()
}
