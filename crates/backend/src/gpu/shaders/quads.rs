//! Reading and writing four floats at a time, whether or not they lie together.
//!
//! A tensor is bound with vectors of 4 if its rows allow it, and else with vectors of 1.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

pub type Quad = Vector<f32, Const<4>>;

/// `count` floats of a tensor, from `start` on and `step` apart.
#[derive(CubeType)]
pub struct Line {
    pub start: usize,
    pub step: usize,
    pub count: usize,
}

/// `count` lines, `stride` apart. A tensor's own strides are in global memory, so a loop works from this copy.
#[derive(CubeType)]
pub struct Rows {
    pub first: Line,
    pub stride: usize,
    pub count: usize,
}

#[cube]
impl Rows {
    /// A row past the last is empty.
    pub fn line(&self, row: usize) -> Line {
        let count = select(row < self.count, self.first.count, 0);
        Line { start: self.first.start + row * self.stride, step: self.first.step, count }
    }
}

/// The floats of `line` from `at`, a multiple of 4. Those past its end are `fill`.
#[cube]
pub fn read_or<N: Size>(tensor: &Tensor<Vector<f32, N>>, line: &Line, at: usize, fill: f32) -> Quad {
    let size = tensor.vector_size();
    let mut quad = Quad::new(fill);
    if comptime![size == 4] {
        if at < line.count {
            quad = Quad::cast_from(tensor[line.start / 4 + at / 4]);
        }
    } else {
        #[unroll]
        for lane in 0..4usize {
            if at + lane < line.count {
                quad.insert(lane, f32::cast_from(tensor[line.start + (at + lane) * line.step]));
            }
        }
    }
    quad
}

#[cube]
pub fn read<N: Size>(tensor: &Tensor<Vector<f32, N>>, line: &Line, at: usize) -> Quad {
    read_or::<N>(tensor, line, at, 0.0f32)
}

/// Leaves out what would be past the end of `line`.
#[cube]
pub fn write<N: Size>(tensor: &mut Tensor<Vector<f32, N>>, line: &Line, at: usize, quad: Quad) {
    let size = tensor.vector_size();
    if comptime![size == 4] {
        if at < line.count {
            tensor[line.start / 4 + at / 4] = Vector::<f32, N>::cast_from(quad);
        }
    } else {
        #[unroll]
        for lane in 0..4usize {
            if at + lane < line.count {
                tensor[line.start + (at + lane) * line.step] = Vector::<f32, N>::new(quad.extract(lane));
            }
        }
    }
}

/// A row of a tensor `[batch, rows, count]`.
#[cube]
pub fn row_of<N: Size>(tensor: &Tensor<Vector<f32, N>>, batch: usize, row: usize, count: usize) -> Line {
    Line { start: batch * tensor.stride(0) + row * tensor.stride(1), step: tensor.stride(2), count }
}

#[cube]
pub fn total(quad: Quad) -> f32 {
    (quad.extract(0usize) + quad.extract(1usize)) + (quad.extract(2usize) + quad.extract(3usize))
}
