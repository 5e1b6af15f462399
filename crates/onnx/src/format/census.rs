//! Counts a file's parts before decoding it. Two bytes on disk can decode to a struct of two hundred, so the size of
//! the file alone does not bound the memory.

use prost::encoding::decode_varint;

use super::MAX_NESTING;
use crate::error::{Result, ensure, invalid};

const MAX_PARTS: usize = 4_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Message {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    SparseTensor,
    ValueInfo,
    Type,
    TensorType,
    /// Has nothing below it that repeats.
    Flat,
}

impl Message {
    fn child(self, tag: u64) -> Option<Self> {
        Some(match (self, tag) {
            (Self::Model, 7) | (Self::Attribute, 6) => Self::Graph,
            (Self::Model, 25) => Self::Function,
            (Self::Graph, 1) | (Self::Function, 7) => Self::Node,
            (Self::Node, 5) | (Self::Function, 11) => Self::Attribute,
            (Self::Graph, 11 | 12) => Self::ValueInfo,
            (Self::Graph, 15) => Self::SparseTensor,
            (Self::ValueInfo, 2) => Self::Type,
            (Self::Type, 1) => Self::TensorType,
            (Self::Graph | Self::Attribute, 5) | (Self::SparseTensor, 1) | (Self::TensorType, 2) => Self::Flat,
            _ => return None,
        })
    }
}

pub fn check(bytes: &[u8]) -> Result<()> {
    walk(bytes, Message::Model, 0, &mut 0)
}

fn walk(mut bytes: &[u8], message: Message, graphs: usize, parts: &mut usize) -> Result<()> {
    ensure!(graphs <= MAX_NESTING + 1, "subgraphs are nested more than {MAX_NESTING} deep");
    let damaged = || invalid!("this is not an ONNX file, or it is damaged; download or export it again");
    while !bytes.is_empty() {
        let key = decode_varint(&mut bytes).map_err(|_| damaged())?;
        let length = match key & 7 {
            0 => decode_varint(&mut bytes).map(|_| 0).map_err(|_| damaged())?,
            1 => 8,
            2 => decode_varint(&mut bytes).map_err(|_| damaged())?,
            5 => 4,
            _ => return Err(damaged()),
        };
        ensure!(
            length <= bytes.len() as u64,
            "the file is cut short, or is not ONNX: a part of {length} bytes has only {} left; download or export it \
             again",
            bytes.len()
        );
        let (part, rest) = bytes.split_at(length as usize);
        bytes = rest;
        if key & 7 == 2 {
            *parts += 1;
            ensure!(*parts <= MAX_PARTS, "the file has more than {MAX_PARTS} nodes, names and attributes");
            if let Some(child) = message.child(key >> 3) {
                walk(part, child, graphs + usize::from(child == Message::Graph), parts)?;
            }
        }
    }
    Ok(())
}
