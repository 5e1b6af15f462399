use std::fmt;

use crate::error::{Fault, Result, invalid};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    F32,
    F64,
    /// Computed in float32.
    F16,
    /// Computed in float32.
    BF16,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    /// Values below 2⁶³ only.
    U64,
    Bool,
    /// A classifier's labels only.
    String,
}

/// Each type with its code in the file, its name, and its size in bytes.
const TYPES: [(DType, i32, &str, usize); 14] = [
    (DType::F32, 1, "float32", 4),
    (DType::F64, 11, "float64", 8),
    (DType::F16, 10, "float16", 2),
    (DType::BF16, 16, "bfloat16", 2),
    (DType::I8, 3, "int8", 1),
    (DType::I16, 5, "int16", 2),
    (DType::I32, 6, "int32", 4),
    (DType::I64, 7, "int64", 8),
    (DType::U8, 2, "uint8", 1),
    (DType::U16, 4, "uint16", 2),
    (DType::U32, 12, "uint32", 4),
    (DType::U64, 13, "uint64", 8),
    (DType::Bool, 9, "bool", 1),
    (DType::String, 8, "string", 8),
];

impl DType {
    /// The numeric or boolean type with this code.
    pub(crate) fn from_code(code: i64) -> Result<Self> {
        let name = match code {
            ..=0 => return Err(invalid!("{code} is not a data type")),
            8 => "string".to_owned(),
            14 | 15 => "complex".to_owned(),
            17..=20 | 24 => "float8".to_owned(),
            21 | 22 => "4-bit integer".to_owned(),
            23 => "float4".to_owned(),
            25 | 26 => "2-bit integer".to_owned(),
            _ => match TYPES.iter().find(|row| i64::from(row.1) == code) {
                Some(row) => return Ok(row.0),
                None => format!("number {code}"),
            },
        };
        Err(Fault::unsupported(format!("data type {name}")))
    }

    pub(crate) fn code(self) -> i32 {
        TYPES[self as usize].1
    }

    pub(crate) fn size(self) -> usize {
        TYPES[self as usize].3
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::F16 | Self::BF16)
    }

    pub(crate) fn is_integer(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool | Self::String)
    }

    /// Brings an integer into this type's range, as two's complement arithmetic does.
    pub(crate) fn wrap(self, value: i64) -> i64 {
        match self {
            Self::I8 => (value as i8).into(),
            Self::I16 => (value as i16).into(),
            Self::I32 => (value as i32).into(),
            Self::U8 => (value as u8).into(),
            Self::U16 => (value as u16).into(),
            Self::U32 => (value as u32).into(),
            Self::Bool => (value != 0).into(),
            _ => value,
        }
    }

    /// Integers are held as `i64`, where the upper half of uint64 would pass for negative.
    pub(crate) fn check_range(self, values: &[i64]) -> Result<()> {
        match self == Self::U64 && values.iter().any(|&value| value < 0) {
            true => Err(Fault::unsupported("uint64 values of 2^63 and above")),
            false => Ok(()),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(TYPES[*self as usize].2)
    }
}
