//! Convolution and pooling in any number of dimensions: the windows are gathered, then multiplied or reduced.

use super::product::project;
use super::{Definition, map, op, single};
use crate::builder::{Builder, Reduce, Value};
use crate::error::{Fault, Result, ensure};
use crate::graph::{Attributes, Operator};
use crate::shape::{self, count};

pub const OPERATORS: &[Definition] =
    &[op("Conv", 2..=3, convolution), op("MaxPool", 1..=1, max_pool), op("AveragePool", 1..=1, average_pool)];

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

struct Sliding {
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

impl Sliding {
    fn new(node: &mut Attributes) -> Result<Self> {
        let mut sizes = |name: &str, least: i64| {
            let Some(sizes) = node.integers(name)? else { return Ok(None) };
            ensure!(sizes.iter().all(|size| (least..1 << 20).contains(size)), "{name} {sizes:?} is out of range");
            shape::from_values(&sizes).map(Some)
        };
        Ok(Self {
            kernel: sizes("kernel_shape", 1)?,
            strides: sizes("strides", 1)?,
            dilations: sizes("dilations", 1)?,
            pads: sizes("pads", 0)?,
            padding: node.choice("auto_pad", &PADDINGS)?,
            rounds_up: node.flag("ceil_mode", false)?,
        })
    }

    fn over(&self, x: &Value, kernel: &[usize]) -> Result<Windows> {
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
        let entry = |list: &Option<Vec<usize>>, axis: usize, default| list.as_ref().map_or(default, |list| list[axis]);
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

    /// A table of `[window, entry]`. `cell` is given the entry's place in the data, if it has one.
    fn table(&self, b: &Builder, cell: impl Fn(Option<usize>) -> usize) -> Result<Value> {
        let entries = count(&self.0.iter().map(|axis| axis.kernel).collect::<Vec<_>>());
        b.table(&[count(&self.shape()), entries], |at| {
            let (mut window, mut entry, mut place, mut step) = (at / entries, at % entries, Some(0), 1);
            for axis in self.0.iter().rev() {
                let padded = window % axis.windows * axis.stride + entry % axis.kernel * axis.dilation;
                let position = padded.checked_sub(axis.pads[0]).filter(|&position| position < axis.size);
                place = place.zip(position).map(|(place, position)| place + position * step);

                (window, entry, step) = (window / axis.windows, entry / axis.kernel, step * axis.size);
            }
            cell(place) as i64
        })
    }

    /// `[batch, channel, window, entry]`, with `filler` outside the data.
    fn gather(&self, b: &mut Builder, x: &Value, filler: f64) -> Result<Value> {
        let (batch, channels, size) = (x.shape[0], x.shape[1], count(&x.shape[2..]));
        let outside = b.fill(x, &[batch, channels, 1], filler)?;
        let padded = b.concat(&[x.reshape(&[batch, channels, size])?, outside], 2)?;
        let places = self.table(b, |place| place.unwrap_or(size))?;
        b.take(&padded, 2, &places)
    }
}

fn convolution(node: &mut Attributes) -> Result<Operator> {
    let (sliding, groups) = (Sliding::new(node)?, node.size("group")?.unwrap_or(1));
    single(move |b, inputs| {
        let [x, weights] = inputs.first()?;
        let windows = sliding.over(x.expect_float()?, weights.shape.get(2..).unwrap_or_default())?;
        let (batch, filters, depth) = (x.shape[0], weights.shape[0], count(&weights.shape[1..]));
        let fits = x.shape[1] == weights.shape[1].saturating_mul(groups) && filters % groups == 0;
        ensure!(
            fits,
            "weights of shape {:?} in {groups} groups do not fit an input of shape {:?}",
            weights.shape,
            x.shape
        );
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
        if let Some(bias) = inputs.optional(2) {
            y = b.add(&y, &bias.expect_shape(&[filters], "the bias")?.reshape(&[groups, 1, filters / groups])?)?;
        }
        b.swap_axes(&y, 2, 3)?.reshape(&[&[batch, filters][..], &windows.shape()].concat())
    })
}

fn pool(
    node: &mut Attributes,
    lower: impl Fn(&mut Builder, &Value, &Windows) -> Result<Value> + Send + Sync + 'static,
) -> Result<Operator> {
    let sliding = Sliding::new(node)?;
    ensure!(sliding.kernel.is_some(), "attribute kernel_shape is required");
    map(move |b, x| {
        let windows = sliding.over(x, sliding.kernel.as_deref().unwrap_or_default())?;
        lower(b, x, &windows)?.reshape(&[&x.shape[..2], &windows.shape()].concat())
    })
}

fn max_pool(node: &mut Attributes) -> Result<Operator> {
    node.ignore(&["storage_order"]);
    if node.wants_output(1) {
        return Err(node.unsupported("its indices as an output"));
    }
    pool(node, |b, x, windows| {
        let patches = windows.gather(b, x, Reduce::Max.identity(x.dtype))?;
        b.reduce(Reduce::Max, &patches, &[3])
    })
}

fn average_pool(node: &mut Attributes) -> Result<Operator> {
    let counts_pads = node.flag("count_include_pad", false)?;
    pool(node, move |b, x, windows| {
        // ONNX's reference counts what lies beyond the pads, and ONNX Runtime does not.
        if counts_pads && windows.0.iter().any(Axis::overhangs) {
            return Err(Fault::unsupported("AveragePool with count_include_pad, where ceil_mode passes the pads"));
        }
        let patches = windows.gather(b, x.expect_float()?, 0.0)?;
        let counted = windows.table(b, |place| usize::from(place.is_some() || counts_pads))?;
        let (sums, counts) = (b.reduce(Reduce::Sum, &patches, &[3])?, b.reduce(Reduce::Sum, &counted, &[1])?);
        let counts = b.cast_like(&counts, x)?;
        b.div(&sums, &counts)
    })
}
