//! Resize, one axis after another. Each result is a weighted sum of a few entries along the axis.

use super::{Definition, op, single};
use crate::builder::{Builder, Value};
use crate::error::{Fault, Result, ensure, invalid};
use crate::graph::{Attributes, Inputs, Operator};
use crate::shape;

pub const OPERATORS: &[Definition] = &[op("Resize", 1..=4, resize)];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Nearest,
    Linear,
    Cubic,
}

/// How a position in the result maps to one in the input.
#[derive(Clone, Copy, PartialEq)]
enum Mapping {
    HalfPixel,
    HalfPixelSymmetric,
    PyTorchHalfPixel,
    AlignCorners,
    Asymmetric,
}

const MAPPINGS: [(&str, Mapping); 5] = [
    ("half_pixel", Mapping::HalfPixel),
    ("half_pixel_symmetric", Mapping::HalfPixelSymmetric),
    ("pytorch_half_pixel", Mapping::PyTorchHalfPixel),
    ("align_corners", Mapping::AlignCorners),
    ("asymmetric", Mapping::Asymmetric),
];

type Rounding = fn(f32) -> f32;

const ROUNDINGS: [(&str, Rounding); 4] = [
    ("round_prefer_floor", |position| (position - 0.5).ceil()),
    ("round_prefer_ceil", |position| (position + 0.5).floor()),
    ("floor", f32::floor),
    ("ceil", f32::ceil),
];

/// Picks the one scale that keeps the aspect ratio.
type Policy = Option<fn(f32, f32) -> f32>;

const POLICIES: [(&str, Policy); 3] =
    [("stretch", None), ("not_larger", Some(f32::min)), ("not_smaller", Some(f32::max))];

struct Resize {
    mode: Mode,
    mapping: Mapping,
    rounding: Rounding,
    policy: Policy,
    cubic_coefficient: f64,
    excludes_outside: bool,
    axes: Option<Vec<i64>>,
    /// The input that holds the scales. The sizes follow it.
    scales_input: usize,
}

/// One axis, before and after.
#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    old: usize,
    new: usize,
    scale: f32,
}

fn resize(node: &mut Attributes) -> Result<Operator> {
    // It concerns only tf_crop_and_resize, which is refused.
    node.ignore(&["extrapolation_value"]);
    if node.flag("antialias", false)? {
        return Err(node.unsupported("antialias"));
    }
    let mut resize = Resize {
        mode: node.choice("mode", &[("nearest", Mode::Nearest), ("linear", Mode::Linear), ("cubic", Mode::Cubic)])?,
        mapping: node.choice("coordinate_transformation_mode", &MAPPINGS)?,
        rounding: node.choice("nearest_mode", &ROUNDINGS)?,
        policy: node.choice("keep_aspect_ratio_policy", &POLICIES)?,
        cubic_coefficient: node.float_or("cubic_coeff_a", -0.75)?,
        excludes_outside: node.flag("exclude_outside", false)?,
        axes: node.integers("axes")?,
        scales_input: 2,
    };
    let is_old = node.opset < 11;
    if is_old {
        resize = Resize { mapping: Mapping::Asymmetric, rounding: f32::floor, scales_input: 1, ..resize };
    }
    single(move |b, inputs| {
        resize.stretches(b, inputs)?.into_iter().try_fold(inputs.required(0)?.clone(), |x, stretch| {
            if is_old && resize.mode == Mode::Nearest && stretch.scale < 1.0 {
                return Err(Fault::unsupported("Resize of opset 10 to a smaller size"));
            }
            resize.along(b, &x, stretch)
        })
    })
}

impl Resize {
    fn stretches(&self, b: &Builder, inputs: &Inputs) -> Result<Vec<Stretch>> {
        let x = inputs.required(0)?;
        let axes = self.axes.as_ref().map_or(Ok((0..x.rank()).collect()), |axes| shape::axes(axes, x.rank()))?;
        let given = |input: usize| inputs.optional(input).filter(|list| list.count() > 0);
        let (scales, sizes) = (given(self.scales_input), given(self.scales_input + 1));
        let list = sizes.xor(scales).ok_or_else(|| invalid!("it needs either scales or sizes"))?;
        let numbers =
            b.read_numbers(list.expect_shape(&[axes.len()], "the scales or sizes")?, "the scales or sizes")?;
        let allowed = |number: &f64| (0.0..1e12).contains(number) && (*number > 0.0 || sizes.is_some());
        ensure!(numbers.iter().all(allowed), "the scales or sizes {numbers:?} are out of range");
        let stretch = |(axis, number): (usize, f64)| match (x.shape[axis], sizes) {
            (old, Some(_)) => Stretch { axis, old, new: number as usize, scale: number as f32 / old as f32 },
            (old, None) => Stretch { axis, old, new: (old as f32 * number as f32) as usize, scale: number as f32 },
        };
        let mut stretches: Vec<Stretch> = axes.into_iter().zip(numbers).map(stretch).collect();
        if let Some(scale) = sizes.and(self.policy).and_then(|pick| stretches.iter().map(|own| own.scale).reduce(pick))
        {
            stretches
                .iter_mut()
                .for_each(|own| (own.scale, own.new) = (scale, (own.old as f32 * scale).round() as usize));
        }
        Ok(stretches)
    }

    /// In float32, as ONNX Runtime has it, since the last bit can decide which entry is nearest.
    fn source(&self, Stretch { old, new, scale, .. }: Stretch, position: usize) -> f32 {
        let (old, new, position) = (old as f32, new as f32, position as f32);
        let centred = (position + 0.5) / scale - 0.5;
        match self.mapping {
            Mapping::AlignCorners | Mapping::PyTorchHalfPixel if new == 1.0 => 0.0,
            Mapping::HalfPixel | Mapping::PyTorchHalfPixel => centred,
            Mapping::HalfPixelSymmetric => old / 2.0 * (1.0 - new / (scale * old)) + centred,
            Mapping::AlignCorners => position * (old - 1.0) / (new - 1.0),
            Mapping::Asymmetric => position / scale,
        }
    }

    /// The weight of an entry at this distance.
    fn weight(&self, distance: f64) -> f64 {
        let (d, a) = (distance.abs(), self.cubic_coefficient);
        match self.mode {
            Mode::Cubic if d <= 1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            Mode::Cubic => (((d - 5.0) * d + 8.0) * d - 4.0) * a,
            _ => 1.0 - d,
        }
    }

    fn along(&self, b: &mut Builder, x: &Value, stretch: Stretch) -> Result<Value> {
        let Stretch { axis, old, new, scale } = stretch;
        if new == old && (scale == 1.0 || old == 0) {
            return Ok(x.clone());
        }
        ensure!(old > 0, "an empty axis has no values to resize");
        // ONNX's reference uses the size before it is rounded down, and ONNX Runtime the size after.
        if self.mapping == Mapping::AlignCorners && (old as f32 * scale - new as f32).abs() > 1e-6 * new as f32 {
            return Err(Fault::unsupported("Resize with align_corners and a scale that gives no whole size"));
        }
        let take = |b: &mut Builder, entry: &dyn Fn(f32) -> f32| {
            let entries = b.table(&[new], |at| (entry(self.source(stretch, at)) as i64).clamp(0, old as i64 - 1))?;
            b.take(x, axis, &entries)
        };
        let taps = match self.mode {
            Mode::Nearest => return take(b, &self.rounding),
            _ if !x.dtype.is_float() => return Err(Fault::unsupported("Resize that interpolates integers")),
            Mode::Linear => &[0.0, 1.0][..],
            Mode::Cubic => &[-1.0, 0.0, 1.0, 2.0],
        };
        let weight = |source: f32, tap: f32| match source.floor() + tap {
            entry if self.excludes_outside && !(0.0..old as f32).contains(&entry) => 0.0,
            entry => self.weight((source - entry).into()),
        };
        let mut sum = None;
        for &tap in taps {
            let weights = b.float_table(x, &shape::replaced(&vec![1; x.rank()], axis, new), |at| {
                let source = self.source(stretch, at);
                weight(source, tap) / taps.iter().map(|&tap| weight(source, tap)).sum::<f64>()
            })?;
            let term = take(b, &|source| source.floor() + tap).and_then(|entries| b.mul(&entries, &weights))?;
            sum = Some(sum.map_or(Ok(term.clone()), |sum| b.add(&sum, &term))?);
        }
        Ok(sum.expect("there are taps"))
    }
}
