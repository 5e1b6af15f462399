//! Pieces of objects, with their observations side by side in one vector.

use std::ops::Range;

use super::{Dictionary, Id, Point, Value};
use crate::error::{Fault, Parsed, quoted};
use crate::{Error, Input, Limits};

/// An object without its observations.
#[derive(Clone)]
pub(crate) struct Object {
    pub id: Id,
    /// The index of the first input that holds it.
    pub input: usize,
    /// The cells of the kept columns.
    pub kept: Vec<Value>,
    pub period: Option<f64>,
}

impl Object {
    /// Takes from a later piece the cells that the earlier ones lacked.
    pub fn fill_from(&mut self, later: Self) {
        for (cell, other) in self.kept.iter_mut().zip(later.kept) {
            if *cell == Value::Null {
                *cell = other;
            }
        }
        self.period = self.period.or(later.period);
    }

    pub fn fail(&self, inputs: &[Input], fault: Fault) -> Error {
        inputs[self.input].fail(fault.placed(format!("object {}", quoted(&self.id.text()))))
    }
}

/// Fails if an object with at least `points` observations is past the limit.
pub(crate) fn check_size(points: usize, limits: Limits) -> Parsed<()> {
    if points <= limits.points {
        return Ok(());
    }
    Err(Fault::over_limit(format!("at least {points}"), "points", limits.points, "‹max_points›"))
}

/// Some or all of the observations of one object.
pub(crate) struct Piece {
    pub object: Object,
    /// Their range in the block. If only ids were read, its length is a lower bound on their number.
    pub points: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Block {
    pub pieces: Vec<Piece>,
    pub points: Vec<Point>,
    pub dictionary: Dictionary,
}

impl Block {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.pieces[..]) + size_of_val(&self.points[..])
    }

    /// Adds a piece whose points are already here, and joins it to the last if they have one id.
    #[inline(always)]
    pub fn push(&mut self, piece: Piece) {
        let Some(last) = self.pieces.last_mut().filter(|last| last.object.id == piece.object.id) else {
            return self.pieces.push(piece);
        };
        // Rows between the two may have been left out.
        if !self.points.is_empty() {
            self.points.copy_within(piece.points.clone(), last.points.end);
        }
        last.points.end += piece.points.len();
        last.object.fill_from(piece.object);
    }
}
