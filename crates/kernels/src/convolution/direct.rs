//! Convolution as a product. The patches of a block of windows are gathered while they fit the cache.

use std::ops::Range;

use super::{Finish, Images, clamp};
use crate::buffer::{LINE, Scratch};
use crate::matrix::{Matrix, MatrixMut};
use crate::packed::{BLOCK_DEPTH, PackedMatrix};
use crate::simd::{Kernel, Simd};
use crate::tile::{Prefetch, TILE_ROWS, Tiled, add_terms};
use crate::work::{Split, count_multiply_adds};

const BLOCK_WINDOWS: usize = 96;

pub(super) fn convolve(groups: &[PackedMatrix], images: Images, finish: Finish, output: &mut [f32], split: Split) {
    let (own, panel) = (groups[0].outputs, groups[0].panel);
    let (filters, windows) = (own * groups.len(), output.len() / (own * groups.len()));
    let blocks = windows.div_ceil(BLOCK_WINDOWS);
    let rows = windows.div_ceil(blocks).next_multiple_of(TILE_ROWS);
    // With few blocks, threads share the filters too.
    let shares_filters = groups.len() == 1 && blocks < 4 * split.parts();
    let columns = if shares_filters { own.div_ceil(split.parts()).next_multiple_of(panel) } else { own };
    let is_pointwise = images.axes.iter().all(|axis| axis.kernel == 1 && axis.stride == 1 && axis.windows == axis.size);

    split.for_each(MatrixMut::new(output, filters).into_blocks(rows, columns), |([top, left], mut output)| {
        let (weights, rows) = (&groups[left / own], top..top + output.rows);
        let group_channels = images.channels / groups.len();
        let channels = left / own * group_channels..(left / own + 1) * group_channels;
        let mut scratch = Scratch::new(if is_pointwise { 0 } else { rows.len() * (BLOCK_DEPTH + LINE) });
        count_multiply_adds(rows.len() * weights.inputs * output.columns);
        for block in weights.blocks() {
            let patches = if is_pointwise {
                Matrix::new(images.values, images.channels).part(rows.clone(), channels.clone()).columns(block.clone())
            } else {
                let stride = block.len().next_multiple_of(LINE) | LINE;
                let patches = MatrixMut::strided(&mut scratch, rows.len(), block.len(), stride);
                weights.isa.run(Gather { images, top, channels: channels.clone(), first: block.start, patches });
                Matrix::strided(&scratch, rows.len(), block.len(), stride)
            };
            for column in (0..output.columns).step_by(panel) {
                let (done, rest) = weights.weights.split_at(weights.panel_range(&block, left % own + column).end);
                let (length, width) = (block.len() * panel, panel.min(output.columns - column));
                let residual = finish.residual.map(|all| Matrix::new(all, filters));
                let filters = left + column..left + column + width;
                weights.isa.run(Panel {
                    prefetch: Prefetch::over(&[], 1),
                    upcoming: &rest[..rest.len().min(length)],
                    patches,
                    panel: &done[done.len() - length..],
                    scale: &finish.scale[filters.clone()],
                    shift: (block.start == 0).then(|| &finish.shift[filters.clone()]),
                    residual: residual.filter(|_| block.start == 0).map(|all| all.part(rows.clone(), filters)),
                    bounds: (block.end == weights.inputs).then_some(finish.bounds),
                    output: output.part(0..rows.len(), column..column + width),
                });
            }
        }
    });
}

/// Copies the patches of the windows from `top` on, each from its entry `first` on.
struct Gather<'a> {
    images: Images<'a>,
    top: usize,
    channels: Range<usize>,
    first: usize,
    patches: MatrixMut<'a>,
}

impl Kernel for Gather<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { images, top, channels, first, mut patches } = self;
        let [rows, columns] = images.axes;
        let (line, mut column) = (top / columns.windows, top % columns.windows);
        let (mut image, mut row) = (line / rows.windows, line % rows.windows);
        let (entries, run) = (first..first + patches.columns, columns.kernel * channels.len());
        let taps_adjoin = columns.dilation == 1 && channels.len() == images.channels;
        let tap_rows = entries.start / run..entries.end.div_ceil(run);
        for window in 0..patches.rows {
            let patch = patches.row(window);
            let start =
                columns.position(column, 0).filter(|start| taps_adjoin && start + columns.kernel <= columns.size);
            for tap_row in tap_rows.clone() {
                let source = rows.position(row, tap_row).map(|row| images.row(image, row));
                if let Some(start) = start {
                    put(simd, patch, &entries, tap_row * run, run, source.map(|row| &row[start * images.channels..]));
                    continue;
                }
                for tap in 0..columns.kernel {
                    let place = source.zip(columns.position(column, tap));
                    let pixel = place.map(|(row, at)| &row[at * images.channels + channels.start..]);
                    put(simd, patch, &entries, tap_row * run + tap * channels.len(), channels.len(), pixel);
                }
            }
            column += 1;
            if column == columns.windows {
                (column, row) = (0, row + 1);
                if row == rows.windows {
                    (row, image) = (0, image + 1);
                }
            }
        }
    }
}

/// Writes `length` entries from number `at` on, as far as `patch` holds them. Without a source they are zeros.
#[inline(always)]
fn put<S: Simd>(simd: S, patch: &mut [f32], held: &Range<usize>, at: usize, length: usize, source: Option<&[f32]>) {
    let (start, end) = (at.max(held.start), (at + length).min(held.end));
    if start >= end {
        return;
    }
    let to = &mut patch[start - held.start..end - held.start];
    let Some(source) = source else { return to.fill(0.0) };
    let from = &source[start - at..end - at];
    // Runs of a few vectors are common, and a call to `memcpy` would cost more than they do.
    if (S::LANES..=4 * S::LANES).contains(&to.len()) {
        for vector in 0..4 {
            let offset = (vector * S::LANES).min(to.len() - S::LANES);
            simd.store(&mut to[offset..][..S::LANES], simd.load(&from[offset..][..S::LANES]));
        }
    } else {
        to.copy_from_slice(from);
    }
}

/// One block of the patches' entries times one panel of filters.
struct Panel<'a> {
    prefetch: Prefetch,
    upcoming: &'a [f32],
    patches: Matrix<'a>,
    panel: &'a [f32],
    scale: &'a [f32],
    /// Set for the first block, as is `residual`. Later blocks add to the output.
    shift: Option<&'a [f32]>,
    residual: Option<Matrix<'a>>,
    /// Set for the last block.
    bounds: Option<[f32; 2]>,
    output: MatrixMut<'a>,
}

impl Kernel for Panel<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        self.prefetch = Prefetch::during::<S>(self.patches, self.upcoming);
        let (rows, columns) = (self.output.rows, self.output.columns);
        self.all_tiles(simd, rows, columns);
    }
}

impl<S: Simd> Tiled<S> for Panel<'_> {
    #[inline(always)]
    fn tile<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, top: usize) {
        self.output.prefetch_tile::<S, ROWS, VECTORS>(simd, top);
        let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
        let patches = self.patches.part(top..top + ROWS, 0..self.patches.columns);
        add_terms(simd, &mut sums, patches, self.panel, &mut self.prefetch);
        let bounds = self.bounds.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        if self.output.columns < VECTORS * S::LANES {
            // Indexing `sums` itself would force it out of registers in the main loop, so an opaque copy is indexed.
            return self.finish_narrow(simd, std::hint::black_box(sums).as_flattened(), VECTORS, top, bounds);
        }
        assert!(top + ROWS <= self.output.rows);
        let (output, stride) = (self.output.start.wrapping_add(top * self.output.stride), self.output.stride);
        let earlier = match self.residual {
            Some(all) => Some((all.part(top..top + ROWS, 0..VECTORS * S::LANES).data.as_ptr(), all.stride)),
            None => self.shift.is_none().then_some((output.cast_const(), stride)),
        };
        let (scale, shift) = (&self.scale[..VECTORS * S::LANES], self.shift.map(|all| &all[..VECTORS * S::LANES]));
        for vector in 0..VECTORS {
            let at = vector * S::LANES;
            let shift = if let Some(shift) = shift { simd.load(&shift[at..]) } else { simd.splat(0.0) };
            for row in 0..ROWS {
                sums[row][vector] = simd.mul_add(sums[row][vector], simd.load(&scale[at..]), shift);
            }
        }
        if let Some((earlier, stride)) = earlier {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    // SAFETY: the residual and the output were both checked to hold this tile.
                    let term = unsafe { simd.read(earlier.add(row * stride + vector * S::LANES)) };
                    sums[row][vector] = simd.add(sums[row][vector], term);
                }
            }
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                let values = clamp(simd, sums[row][vector], bounds);
                // SAFETY: the output was checked to hold this tile.
                unsafe { simd.write(output.add(row * stride + vector * S::LANES), values) };
            }
        }
    }
}

impl Panel<'_> {
    /// The end of a tile whose last vector is only partly used.
    #[inline(always)]
    fn finish_narrow<S: Simd>(&mut self, simd: S, sums: &[S::Vector], vectors: usize, top: usize, bounds: [f32; 2]) {
        for (index, &sums) in sums.iter().enumerate() {
            let (row, at) = (top + index / vectors, index % vectors * S::LANES);
            let output = &mut self.output.row(row)[at..];
            let shift = if let Some(shift) = self.shift { simd.load(&shift[at..]) } else { simd.splat(0.0) };
            let mut values = simd.mul_add(sums, simd.load(&self.scale[at..]), shift);
            if let Some(residual) = self.residual {
                values = simd.add(values, simd.load(&residual.row(row)[at..]));
            } else if self.shift.is_none() {
                values = simd.add(values, simd.load(output));
            }
            simd.store(output, clamp(simd, values, bounds));
        }
    }
}
