//! Checks each kernel's operands, and launches it. The kernels check no index against a buffer's end.
#![allow(unsafe_code)]

use burn::tensor::{DType, Tensor};
use burn_cubecl::Cube;
use burn_cubecl::cubecl::prelude::{CubeCount, CubeDim, TensorArg};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::ops::numeric::empty_device_contiguous_dtype;
use burn_cubecl::ops::permute;
use burn_cubecl::tensor::CubeTensor;
use lcembed_kernels::NormKind;

use super::attention::{Form, Keys};
use super::{attention, norm, pool, product, waves};
use crate::gpu::kernels::{Attention, Kernels, Pool, Product, Ragged, RowNorm, TILE, ThreadTile, WIDEST_HEAD, Wave};

/// Every adapter allows this many blocks along each axis of a grid.
const GRID_SIDE: usize = 65_535;

/// The layers that read a curve's own features are shallower than this. They are too small to gain from float16, and
/// have too few terms to average its errors out.
const LEAST_HALF_DEPTH: usize = 64;

#[derive(Clone, Copy)]
pub struct Shaders {
    pub tile: ThreadTile,
    /// Whether large products are left to the tensor cores, in float16.
    pub is_half: bool,
}

/// A float32 tensor whose shape has been checked.
#[derive(Clone)]
struct Operand(CubeTensor);

impl Operand {
    fn new<const D: usize>(tensor: Tensor<D>, shape: [usize; D]) -> Self {
        assert_eq!(tensor.dims(), shape, "a kernel's operands must fit together");
        let tensor = tensor.try_into_primitive::<Cube>().expect("a kernel is given tensors of a GPU, without autodiff");
        assert!(tensor.dtype == DType::F32 && !tensor.meta.is_tiled());
        Self(tensor).addressable()
    }

    /// An axis of size 1 is repeated by a stride of 0. It keeps that size, since CubeCL counts a tensor's numbers in 32
    /// bits, and a full batch has more pairs of tokens than that.
    fn broadcast<const D: usize>(tensor: Tensor<D>, shape: [usize; D]) -> Self {
        let Self(mut tensor) = Self::new(tensor.expand(shape), shape);
        for (axis, size) in shape.into_iter().enumerate() {
            if size == 1 || tensor.meta.strides()[axis] == 0 {
                (tensor.meta.shape_mut()[axis], tensor.meta.strides_mut()[axis]) = (1, 0);
            }
        }
        Self(tensor)
    }

    fn addressable(self) -> Self {
        assert!(self.0.handle.size_in_used() / 4 <= i32::MAX as u64, "a tensor of 8 GiB is too large for a kernel");
        self
    }

    /// Uninitialised memory on the same GPU, in row-major order.
    fn output<const D: usize>(&self, shape: [usize; D]) -> Self {
        let CubeTensor { client, device, .. } = self.0.clone();
        Self(empty_device_contiguous_dtype(client, device, shape.into(), DType::F32)).addressable()
    }

    /// Whether each run of four along the last axis lies together, and is aligned.
    fn has_quads(&self) -> bool {
        let mut axes = self.0.meta.shape().iter().zip(self.0.meta.strides().iter()).rev();
        axes.next().is_some_and(|(size, &stride)| size.is_multiple_of(4) && stride == 1)
            && axes.all(|(&size, stride)| size == 1 || stride.is_multiple_of(4))
    }

    fn argument(&self) -> TensorArg {
        self.0.clone().into_tensor_arg()
    }

    fn into_tensor<const D: usize>(self) -> Tensor<D> {
        Tensor::from_primitive::<Cube>(self.0)
    }
}

fn vector_size<'a>(operands: impl IntoIterator<Item = &'a Operand>) -> usize {
    if operands.into_iter().all(Operand::has_quads) { 4 } else { 1 }
}

fn optional<T: From<Option<TensorArg>>>(operand: &Option<Operand>) -> T {
    operand.as_ref().map(Operand::argument).into()
}

/// At least `blocks` blocks. Each kernel knows which are too many.
fn grid(blocks: usize) -> CubeCount {
    let height = blocks.div_ceil(GRID_SIDE);
    CubeCount::Static(blocks.div_ceil(height) as u32, height as u32, 1)
}

fn block(threads: usize) -> CubeDim {
    CubeDim::new_1d(threads as u32)
}

impl Kernels for Shaders {
    fn multiply(&self, product: Product) -> Tensor<3> {
        let Product { left, right, norm, bias, activation, gated, residual, in_use } = product;
        let ([batch, rows, depth], width) = (left.dims(), right.dims()[2]);
        let shape = [batch, rows, if gated { width / 2 } else { width }];
        let left = Operand::new(left, [batch, rows, depth]);
        let right = Operand::broadcast(right, [batch, depth, width]);
        let bias = bias.map(|bias| Operand::new(bias, [1, 1, width]));
        let residual = residual.map(|residual| Operand::new(residual, shape));
        let in_use = in_use.map(|in_use| Operand::new(in_use, [rows]));
        let output = left.output(shape);

        let centres = norm.is_some_and(|norm| norm.kind == NormKind::Layer);
        let is_half = self.is_half && depth >= LEAST_HALF_DEPTH;
        let tile = if is_half { ThreadTile::Small } else { self.tile };
        let fused = product::Fused { centres, scales: norm.is_some(), activation, gated, tile, is_half };
        let blocks = batch * rows.div_ceil(TILE) * shape[2].div_ceil(fused.columns());
        // SAFETY: the kernel keeps within the shapes, which were checked above, and reads quads only where they are
        // whole. The output's quads being whole means that the gates start on one too.
        unsafe {
            product::product::launch_unchecked(
                &output.0.client,
                grid(blocks),
                block(tile.threads()),
                vector_size([&left]),
                vector_size([&right, &output]),
                vector_size(bias.iter().chain(&residual).chain([&output])),
                left.argument(),
                right.argument(),
                optional(&bias),
                optional(&residual),
                optional(&in_use),
                output.argument(),
                norm.map_or(0.0, |norm| norm.epsilon),
                fused,
            );
        }
        output.into_tensor()
    }

    fn attend(&self, attention: Attention) -> Tensor<4> {
        let Attention { queries, keys, values, scale, mask, by_place, factors, ragged } = attention;
        let ([sequences, heads, count, key_width], [.., tokens, value_width]) = (queries.dims(), values.dims());
        assert!(key_width.max(value_width) <= WIDEST_HEAD);
        assert!(ragged.is_none() || count <= tokens, "in a ragged batch the queries are the leading tokens");
        let scores = [sequences, heads, count, tokens];
        let queries = Operand::new(queries, [sequences, heads, count, key_width]);
        let keys = Operand::new(keys, [sequences, heads, tokens, key_width]);
        let values = Operand::new(values, [sequences, heads, tokens, value_width]);
        let mask = mask.map(|mask| Operand::broadcast(mask, scores));
        let by_place = by_place.map(|table| {
            let [.., queries, keys] = if ragged.is_some() { table.dims() } else { scores };
            Operand::broadcast(table, [sequences, heads, queries, keys])
        });
        let factors = factors.map(|factors| factors.map(|factor| Operand::broadcast(factor, scores)));
        let (query_factors, key_factors) = factors.map(<(Operand, Operand)>::from).unzip();
        let is_long = ragged.as_ref().map_or(Ragged::are_long([count]), |ragged| ragged.is_long);
        let of_thread = if self.tile == ThreadTile::Large { 2 } else { 1 };
        let form = match (is_long, self.is_half && count <= tokens) {
            (false, _) => Form { key_width, value_width, queries: of_thread, keys: Keys::Direct },
            (true, false) => Form { key_width, value_width, queries: of_thread, keys: Keys::Shared },
            (true, true) => Form { key_width, value_width, queries: 1, keys: Keys::Half },
        };
        // The groups of a ragged batch are at least half full.
        let groups = if ragged.is_some() { tokens.div_ceil(form.group() / 2) } else { count.div_ceil(form.group()) };
        let ragged =
            ragged.map(|ragged| Operand(into_contiguous(Operand::new(ragged.table, [Ragged::LINES, tokens]).0)));
        let output = queries.output([sequences, count, heads, value_width]);

        // SAFETY: the kernel keeps within the shapes, which were checked above, and reads quads only where they are
        // whole. It cuts each number from the ragged table to its range.
        unsafe {
            attention::attention::launch_unchecked(
                &output.0.client,
                grid((sequences * heads * groups * form.group_threads()).div_ceil(form.block_threads())),
                block(form.block_threads()),
                vector_size([&queries, &keys, &values, &output]),
                queries.argument(),
                keys.argument(),
                values.argument(),
                optional(&mask),
                optional(&by_place),
                optional(&query_factors),
                optional(&key_factors),
                optional(&ragged),
                permute(output.0.clone(), &[0, 2, 1, 3]).into_tensor_arg(),
                scale,
                groups,
                form,
            );
        }
        output.into_tensor()
    }

    fn normalise(&self, x: Tensor<3>, norm: RowNorm, gain: Tensor<3>, bias: Option<Tensor<3>>) -> Tensor<3> {
        let shape @ [batch, rows, width] = x.dims();
        let (x, gain) = (Operand::new(x, shape), Operand::new(gain, [1, 1, width]));
        let bias = bias.map(|bias| Operand::new(bias, [1, 1, width]));
        let output = x.output(shape);
        // SAFETY: the kernel keeps within the shapes, which were checked above, and reads quads only where they are
        // whole.
        unsafe {
            norm::norm::launch_unchecked(
                &output.0.client,
                grid((batch * rows * norm::ROW_THREADS).div_ceil(norm::THREADS)),
                block(norm::THREADS),
                vector_size(bias.iter().chain([&x, &gain, &output])),
                x.argument(),
                gain.argument(),
                optional(&bias),
                output.argument(),
                norm.epsilon,
                norm.kind == NormKind::Layer,
            );
        }
        output.into_tensor()
    }

    fn add_sinusoids(&self, x: Tensor<3>, times: Tensor<3>, rates: Tensor<3>) -> Tensor<3> {
        let [_, rows, width] = x.dims();
        let (x, times) = (Operand::new(x, [1, rows, width]), Operand::new(times, [1, rows, 1]));
        let (rates, output) = (Operand::new(rates, [1, 1, width]), x.output([1, rows, width]));
        // SAFETY: the kernel keeps within the shapes, which were checked above, and reads quads only where they are
        // whole.
        unsafe {
            waves::sinusoids::launch_unchecked(
                &output.0.client,
                grid((rows * width.div_ceil(4)).div_ceil(waves::THREADS)),
                block(waves::THREADS),
                vector_size([&x, &rates, &output]),
                x.argument(),
                times.argument(),
                rates.argument(),
                output.argument(),
            );
        }
        output.into_tensor()
    }

    fn wave(&self, wave: Wave, angles: Tensor<1>) -> Tensor<1> {
        let shape @ [count] = angles.dims();
        let angles = Operand::new(angles, shape);
        let output = angles.output(shape);
        // SAFETY: the kernel keeps within the shape, and reads quads only where they are whole.
        unsafe {
            waves::waves::launch_unchecked(
                &output.0.client,
                grid(count.div_ceil(4 * waves::THREADS)),
                block(waves::THREADS),
                vector_size([&angles, &output]),
                angles.argument(),
                output.argument(),
                if wave == Wave::Sine { 0.0 } else { 0.5 },
            );
        }
        output.into_tensor()
    }

    fn pool(&self, Pool { rows, runs, pooled, floor }: Pool) -> Tensor<2> {
        let ([_, count, width], [_, sequences]) = (rows.dims(), runs.dims());
        let rows = Operand::new(rows, [1, count, width]);
        let (runs, pooled) = (Operand::new(runs, [2, sequences]), Operand::new(pooled, [count]));
        let output = rows.output([sequences, width]);
        // SAFETY: the kernel keeps within the shapes, which were checked above, and ends each run at the last row.
        unsafe {
            pool::pool::launch_unchecked(
                &output.0.client,
                grid((sequences * width).div_ceil(pool::THREADS)),
                block(pool::THREADS),
                rows.argument(),
                runs.argument(),
                pooled.argument(),
                output.argument(),
                floor.unwrap_or(0.0),
                floor.is_some(),
            );
        }
        output.into_tensor()
    }
}
