//! Convolution and pooling in any number of dimensions. The `cpu` device has kernels for one and two. Otherwise the
//! windows are gathered, and then multiplied or reduced.

use lcembed_kernels::{Pooling, WindowAxis};

use super::product::project;
use super::{Definition, map, op, single};
use crate::builder::{Builder, Reduce, Value};
use crate::error::{Fault, Result, ensure};
use crate::graph::{Attributes, Operator};
use crate::shape::{self, count};

pub const OPERATORS: &[Definition] = &[
    op("Conv", 2..=3, convolution),
    op("ConvTranspose", 2..=3, transposed_convolution),
    op("MaxPool", 1..=1, max_pool),
    op("AveragePool", 1..=1, average_pool),
];

#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Given,
    None,
    /// Enough for one window per stride, with the odd one at the end or at the start.
    Same {
        at_end: bool,
    },
}

const PADDINGS: [(&str, Padding); 4] = [
    ("NOTSET", Padding::Given),
    ("VALID", Padding::None),
    ("SAME_UPPER", Padding::Same { at_end: true }),
    ("SAME_LOWER", Padding::Same { at_end: false }),
];

pub struct Sliding {
    kernel: Option<Vec<usize>>,
    strides: Option<Vec<usize>>,
    dilations: Option<Vec<usize>>,
    pads: Option<Vec<usize>>,
    padding: Padding,
    rounds_up: bool,
}

/// The windows along one axis.
struct Axis {
    size: usize,
    kernel: usize,
    stride: usize,
    dilation: usize,
    pads: [usize; 2],
    windows: usize,
}

impl Axis {
    fn overhangs(&self) -> bool {
        self.windows.saturating_sub(1) * self.stride + (self.kernel - 1) * self.dilation
            >= self.pads[0] + self.size + self.pads[1]
    }
}

fn entry(list: &Option<Vec<usize>>, axis: usize, default: usize) -> usize {
    list.as_ref().map_or(default, |list| list[axis])
}

impl Sliding {
    fn sizes(node: &mut Attributes, name: &str, least: i64) -> Result<Option<Vec<usize>>> {
        let Some(sizes) = node.integers(name)? else { return Ok(None) };
        ensure!(sizes.iter().all(|size| (least..1 << 20).contains(size)), "{name} {sizes:?} is out of range");
        shape::from_values(&sizes).map(Some)
    }

    pub fn new(node: &mut Attributes) -> Result<Self> {
        Ok(Self {
            kernel: Self::sizes(node, "kernel_shape", 1)?,
            strides: Self::sizes(node, "strides", 1)?,
            dilations: Self::sizes(node, "dilations", 1)?,
            pads: Self::sizes(node, "pads", 0)?,
            padding: node.choice("auto_pad", &PADDINGS)?,
            rounds_up: node.flag("ceil_mode", false)?,
        })
    }

    fn check(&self, x: &Value, kernel: &[usize]) -> Result<()> {
        let rank = kernel.len();
        let fits = |list: &Option<Vec<usize>>, length| list.as_ref().is_none_or(|list| list.len() == length);
        ensure!(
            rank > 0
                && x.rank() == rank + 2
                && !kernel.contains(&0)
                && self.kernel.as_ref().is_none_or(|own| own == kernel),
            "a kernel of shape {kernel:?} does not fit an input of shape {:?}",
            x.shape
        );
        ensure!(
            fits(&self.strides, rank) && fits(&self.dilations, rank) && fits(&self.pads, 2 * rank),
            "its strides, dilations or pads do not fit {rank} axes"
        );
        Ok(())
    }

    fn over(&self, x: &Value, kernel: &[usize]) -> Result<Windows> {
        self.check(x, kernel)?;
        let rank = kernel.len();
        let axes = kernel.iter().enumerate().map(|(axis, &kernel)| {
            let (size, stride, dilation) =
                (x.shape[axis + 2], entry(&self.strides, axis, 1), entry(&self.dilations, axis, 1));
            let reach = (kernel - 1) * dilation + 1;
            let pads = match self.padding {
                Padding::Given => [entry(&self.pads, axis, 0), entry(&self.pads, axis + rank, 0)],
                Padding::None => [0, 0],
                Padding::Same { at_end } => {
                    let total = (size.div_ceil(stride).saturating_sub(1) * stride + reach).saturating_sub(size);
                    if at_end { [total / 2, total.div_ceil(2)] } else { [total.div_ceil(2), total / 2] }
                }
            };
            let padded = pads[0] + size + pads[1];
            let slack = if self.rounds_up && self.padding == Padding::Given { stride - 1 } else { 0 };
            ensure!(padded + slack >= reach, "a window of {reach} does not fit an axis of {padded}");
            let mut windows = (padded + slack - reach) / stride + 1;
            // Rounding up must not add a window that starts past the data.
            windows -= usize::from(slack > 0 && (windows - 1) * stride >= pads[0] + size);
            Ok(Axis { size, kernel, stride, dilation, pads, windows })
        });
        axes.collect::<Result<_>>().map(Windows)
    }
}

struct Windows(Vec<Axis>);

impl Windows {
    fn shape(&self) -> Vec<usize> {
        self.0.iter().map(|axis| axis.windows).collect()
    }

    fn for_kernels(&self) -> Vec<WindowAxis> {
        let convert = |&Axis { size, kernel, stride, dilation, pads, windows }: &Axis| WindowAxis {
            size,
            kernel,
            stride,
            dilation,
            padding: pads[0],
            windows,
        };
        self.0.iter().map(convert).collect()
    }

    /// `[batch, channel, windows…]`: the largest value, or the sum, of each window without its padding.
    fn pool(&self, b: &mut Builder, x: &Value, pooling: Pooling) -> Result<Value> {
        if let Some(pooled) = b.try_pooling(pooling, x, &self.for_kernels())? {
            return Ok(pooled);
        }
        let function = if pooling == Pooling::Max { Reduce::Max } else { Reduce::Sum };
        let patches = self.gather(b, x, function.identity(x.dtype))?;
        b.reduce(function, &patches, &[3])?.reshape(&[&x.shape[..2], &self.shape()].concat())
    }

    /// A table of `[window, entry]` with each entry's flat place in the data, or `outside` for padding.
    fn places(&self, b: &Builder, outside: usize) -> Result<Value> {
        let entries = count(&self.0.iter().map(|axis| axis.kernel).collect::<Vec<_>>());
        b.table(&[count(&self.shape()), entries], |at| {
            let (mut window, mut entry, mut place, mut step) = (at / entries, at % entries, Some(0), 1);
            for axis in self.0.iter().rev() {
                let padded = window % axis.windows * axis.stride + entry % axis.kernel * axis.dilation;
                let position = padded.checked_sub(axis.pads[0]).filter(|&position| position < axis.size);
                place = place.zip(position).map(|(place, position)| place + position * step);

                (window, entry, step) = (window / axis.windows, entry / axis.kernel, step * axis.size);
            }
            place.unwrap_or(outside) as i64
        })
    }

    /// `[batch, channel, window, entry]`, with `filler` outside the data.
    fn gather(&self, b: &mut Builder, x: &Value, filler: f64) -> Result<Value> {
        let (batch, channels, size) = (x.shape[0], x.shape[1], count(&x.shape[2..]));
        let outside = b.fill(x, &[batch, channels, 1], filler)?;
        let padded = b.concat(&[x.reshape(&[batch, channels, size])?, outside], 2)?;
        let places = self.places(b, size)?;
        b.take(&padded, 2, &places)
    }
}

fn convolution(node: &mut Attributes) -> Result<Operator> {
    let (sliding, groups) = (Sliding::new(node)?, node.size("group")?.unwrap_or(1));
    single(move |b, inputs| {
        convolve(b, &sliding, groups, inputs.required(0)?, (inputs.required(1)?, inputs.optional(2)))
    })
}

pub fn convolve(
    b: &mut Builder,
    sliding: &Sliding,
    groups: usize,
    x: &Value,
    (weights, bias): (&Value, Option<&Value>),
) -> Result<Value> {
    let windows = sliding.over(x.expect_float()?, weights.shape.get(2..).unwrap_or_default())?;
    let (batch, filters, depth) = (x.shape[0], weights.shape[0], count(&weights.shape[1..]));
    let fits = x.shape[1] == weights.shape[1].saturating_mul(groups) && filters % groups == 0;
    ensure!(fits, "weights of shape {:?} in {groups} groups do not fit an input of shape {:?}", weights.shape, x.shape);
    ensure!([weights].into_iter().chain(bias).all(|own| own.dtype == x.dtype), "its inputs must have one type");
    let bias = bias.map(|bias| bias.expect_shape(&[filters], "the bias")).transpose()?;
    if let Some(y) = b.try_convolution(x, (weights, bias), &windows.for_kernels(), groups)? {
        return Ok(y);
    }
    let patches = windows.gather(b, x, 0.0)?;
    let (places, entries) = (patches.shape[2], patches.shape[3]);
    let patches = b.swap_axes(&patches.reshape(&[batch, groups, weights.shape[1], places, entries])?, 2, 3)?;
    let patches = patches.reshape(&[batch, groups, places, depth])?;
    let mut y = if groups == 1 {
        project(b, &patches, &weights.reshape(&[filters, depth])?)?
    } else {
        let weights = b.swap_axes(&weights.reshape(&[groups, filters / groups, depth])?, 1, 2)?;
        b.matmul(&patches, &weights)?
    };
    if let Some(bias) = bias {
        y = b.add(&y, &bias.reshape(&[groups, 1, filters / groups])?)?;
    }
    b.swap_axes(&y, 2, 3)?.reshape(&[&[batch, filters][..], &windows.shape()].concat())
}

/// One axis of a transposed convolution. Input `i` reaches position `i · stride + tap · dilation − cut` of the result.
struct Spread {
    kernel: usize,
    stride: usize,
    dilation: usize,
    cut: usize,
    size: usize,
}

impl Spread {
    /// The inputs that reach any one position.
    fn inputs(&self) -> usize {
        (self.kernel - 1) * self.dilation / self.stride + 1
    }

    /// The tap that joins the `input`th of those to a position with this remainder by the stride.
    fn tap(&self, remainder: usize, input: usize) -> Option<usize> {
        let offset = (self.inputs() - 1 - input) * self.stride + remainder;
        Some(offset / self.dilation).filter(|&tap| offset.is_multiple_of(self.dilation) && tap < self.kernel)
    }
}

fn transposed_convolution(node: &mut Attributes) -> Result<Operator> {
    let (sliding, groups) = (Sliding::new(node)?, node.size("group")?.unwrap_or(1));
    let (extra, sizes) = (Sliding::sizes(node, "output_padding", 0)?, Sliding::sizes(node, "output_shape", 1)?);
    single(move |b, inputs| {
        let [x, weights] = inputs.first()?;
        let kernel = weights.shape.get(2..).unwrap_or_default();
        sliding.check(x, kernel)?;
        let (rank, sizes) = (kernel.len(), sizes.as_ref().map(|all| &all[all.len().saturating_sub(kernel.len())..]));
        let fits = extra.as_ref().is_none_or(|own| own.len() == rank) && sizes.is_none_or(|own| own.len() == rank);
        ensure!(fits, "its output_padding or output_shape does not fit {rank} axes");
        let fits = weights.shape[0] == x.shape[1] && x.shape[1].is_multiple_of(groups) && !x.shape[2..].contains(&0);
        ensure!(
            fits,
            "weights of shape {:?} in {groups} groups do not fit an input of shape {:?}",
            weights.shape,
            x.shape
        );
        let spreads = (0..rank).map(|axis| {
            let (stride, dilation) = (entry(&sliding.strides, axis, 1), entry(&sliding.dilations, axis, 1));
            let full = (x.shape[axis + 2] - 1) * stride + (kernel[axis] - 1) * dilation + 1 + entry(&extra, axis, 0);
            let same = matches!(sliding.padding, Padding::Same { .. }).then_some(x.shape[axis + 2] * stride);
            let (cut, size) = match sizes.map(|sizes| sizes[axis]).or(same) {
                Some(size) if sliding.padding == (Padding::Same { at_end: true }) => {
                    (full.saturating_sub(size) / 2, size)
                }
                Some(size) => (full.saturating_sub(size).div_ceil(2), size),
                None => {
                    let pads = [axis, axis + rank].map(|at| entry(&sliding.pads, at, 0));
                    ensure!(pads[0] + pads[1] < full, "pads {pads:?} leave nothing of an axis of {full}");
                    (pads[0], full - pads[0] - pads[1])
                }
            };
            Ok(Spread { kernel: kernel[axis], stride, dilation, cut, size })
        });
        spread(b, x, (weights, inputs.optional(2)), groups, &spreads.collect::<Result<Vec<_>>>()?)
    })
}

/// The positions that leave one remainder by the strides are an ordinary convolution of the input. All remainders are
/// computed as one convolution with that many times the filters, and then interleaved.
fn spread(
    b: &mut Builder,
    x: &Value,
    (weights, bias): (&Value, Option<&Value>),
    groups: usize,
    axes: &[Spread],
) -> Result<Value> {
    let each = |size: fn(&Spread) -> usize| axes.iter().map(size).collect::<Vec<_>>();
    let (strides, kernel, rank) = (each(|axis| axis.stride), each(Spread::inputs), axes.len());
    let (channels, filters, taps) = (weights.shape[0] / groups, weights.shape[1], count(&weights.shape[2..]));
    let (remainders, entries) = (count(&strides), count(&kernel));
    // Tap number `taps` is a zero, for the inputs that do not reach a position.
    let sources = b.table(&[remainders, entries], |at| {
        let (mut remainder, mut entry, mut tap, mut step) = (at / entries, at % entries, Some(0), 1);
        for axis in axes.iter().rev() {
            tap = tap.zip(axis.tap(remainder % axis.stride, entry % axis.inputs())).map(|(tap, own)| tap + own * step);
            (remainder, entry, step) = (remainder / axis.stride, entry / axis.inputs(), step * axis.kernel);
        }
        tap.unwrap_or(taps) as i64
    })?;
    let zeros = b.fill(weights, &[groups, channels, filters, 1], 0.0)?;
    let padded = b.concat(&[weights.reshape(&[groups, channels, filters, taps])?, zeros], 3)?;
    let arranged = b.take(&padded, 3, &sources).and_then(|taken| b.permute(&taken, &[0, 3, 2, 1, 4]))?;
    let arranged = arranged.reshape(&[&[groups * remainders * filters, channels][..], &kernel].concat())?;
    let bias = bias.map(|bias| {
        let bias = bias.expect_shape(&[groups * filters], "the bias")?.reshape(&[groups, 1, filters])?;
        b.expand(&bias, &[groups, remainders, filters]).map(|all| all.flattened())
    });
    let bias = bias.transpose()?;

    let windows = |(axis, size): (&Spread, &usize)| (axis.cut + axis.size).div_ceil(axis.stride).saturating_sub(*size);
    let pads = kernel.iter().map(|inputs| inputs - 1).chain(axes.iter().zip(&x.shape[2..]).map(windows)).collect();
    let sliding = Sliding {
        kernel: None,
        strides: None,
        dilations: None,
        pads: Some(pads),
        padding: Padding::Given,
        rounds_up: false,
    };
    let y = convolve(b, &sliding, groups, x, (&arranged, bias.as_ref()))?;

    // From `[plane, remainders…, filter, windows…]` to `[plane, window, remainder, …, filter]`, where a plane is one
    // group of one image.
    let (planes, windows) = (x.shape[0] * groups, &y.shape[2..]);
    let split = y.reshape(&[&[planes][..], &strides, &[filters], windows].concat())?;
    let interleaved = (0..rank).flat_map(|axis| [rank + 2 + axis, 1 + axis]);
    let y = b.permute(&split, &Vec::from_iter([0].into_iter().chain(interleaved).chain([rank + 1])))?;
    let sizes = windows.iter().zip(&strides).map(|(windows, stride)| windows * stride);
    let mut y = y.reshape(&Vec::from_iter([planes].into_iter().chain(sizes).chain([filters])))?;
    for (index, axis) in axes.iter().enumerate() {
        y = b.narrow(&y, index + 1, axis.cut, axis.size)?;
    }
    let y = b.permute(&y, &Vec::from_iter([0, rank + 1].into_iter().chain(1..=rank)))?;
    y.reshape(&[&[x.shape[0], groups * filters][..], &y.shape[2..]].concat())
}

fn pool(
    node: &mut Attributes,
    lower: impl Fn(&mut Builder, &Value, &Windows) -> Result<Value> + Send + Sync + 'static,
) -> Result<Operator> {
    let sliding = Sliding::new(node)?;
    ensure!(sliding.kernel.is_some(), "attribute kernel_shape is required");
    map(move |b, x| {
        let windows = sliding.over(x, sliding.kernel.as_deref().unwrap_or_default())?;
        lower(b, x, &windows)
    })
}

fn max_pool(node: &mut Attributes) -> Result<Operator> {
    node.ignore(&["storage_order"]);
    if node.wants_output(1) {
        return Err(node.unsupported("its indices as an output"));
    }
    pool(node, |b, x, windows| windows.pool(b, x, Pooling::Max))
}

fn average_pool(node: &mut Attributes) -> Result<Operator> {
    let counts_pads = node.flag("count_include_pad", false)?;
    pool(node, move |b, x, windows| {
        // ONNX's reference counts what lies beyond the pads, and ONNX Runtime does not.
        if counts_pads && windows.0.iter().any(Axis::overhangs) {
            return Err(Fault::unsupported("AveragePool with count_include_pad, where ceil_mode passes the pads"));
        }
        let (sums, axes) = (windows.pool(b, x.expect_float()?, Pooling::Sum)?, windows.for_kernels());
        let counts = b.float_table(x, &windows.shape(), |mut rest| {
            axes.iter().rev().fold(1.0, |count, axis| {
                let window = rest % axis.windows;
                rest /= axis.windows;
                count * if counts_pads { axis.kernel } else { axis.taps_inside(window).len() } as f64
            })
        })?;
        b.div(&sums, &counts)
    })
}
