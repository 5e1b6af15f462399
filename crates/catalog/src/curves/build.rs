//! Turns one block of whole objects into curves. It runs on any thread.

use lcembed_curves::{Brightness, Cleaning, Conversion, DropReason};

use super::bands::{Route, Router};
use super::chunk::{Samples, StoredCurve};
use super::levels::{bring_to_one_level, check_levels};
use super::rules::{drop_bad_times, drop_repeats};
use crate::error::{Fault, Parsed, quoted};
use crate::extract::{Block, Dictionary, Object, Piece, Point, check_size};
use crate::{Error, Input, ReadOptions, Report, memory, report};

/// What one point of an object takes from here until it is embedded: an index, and three copies of its numbers.
const BYTES_PER_POINT: usize = 64;
/// The first capacity of a band's list. Growing a small allocation can block on the thread that made it.
const USUAL_POINTS: usize = 128;

/// The objects of a block, up to the first that is at fault.
pub(super) struct Built {
    pub objects: Vec<Object>,
    pub curves: Vec<StoredCurve>,
    pub samples: Samples,
    /// Without the sums, which are added curve by curve so that they do not depend on where blocks end.
    pub report: Report,
    /// The objects whose times cannot be days, by index.
    pub bad_times: Vec<(usize, Fault)>,
    pub error: Option<Error>,
}

impl Built {
    pub fn bytes(&self) -> usize {
        let numbers = 2 + usize::from(self.samples.error.is_some());
        numbers * size_of_val(&self.samples.time[..]) + size_of_val(&self.objects[..]) + size_of_val(&self.curves[..])
    }
}

pub(super) fn build(block: Block, router: &Router, inputs: &[Input], options: &ReadOptions) -> Built {
    let Block { pieces, mut points, dictionary } = block;
    let model = &options.model;
    let samples = Samples {
        time: Vec::new(),
        value: Vec::new(),
        error: (model.errors || model.optional_errors).then(Vec::new),
        band: (!model.bands.is_empty()).then(Vec::new),
    };
    let (objects, curves) = (Vec::with_capacity(pieces.len()), Vec::with_capacity(pieces.len()));
    let mut builder = Builder {
        options,
        router: router.clone(),
        slots: router.rows.iter().map(|_| Slot::default()).collect(),
        open_rows: Vec::new(),
        bands: vec![BandUse::default(); dictionary.bands.len()],
        dropped: Vec::new(),
        indices: Vec::new(),
        dictionary,
        built: Built { objects, curves, samples, report: Report::default(), bad_times: Vec::new(), error: None },
    };
    let mut room = Some(points.len());
    for Piece { object, points: range } in pieces {
        let reserved = room.take().map_or(Ok(()), |count| builder.reserve(count));
        if let Err(fault) = reserved.and_then(|()| builder.add(&mut points[range])) {
            builder.built.error = Some(object.fail(inputs, fault));
            break;
        }
        builder.built.objects.push(object);
    }
    builder.finish()
}

/// One output row of the current object.
#[derive(Default)]
struct Slot {
    is_open: bool,
    /// The bands that have kept points.
    bands: Vec<usize>,
    dropped: usize,
}

#[derive(Clone, Default)]
struct BandUse {
    /// `None` until a point has this band.
    route: Option<Route>,
    /// The kept points of the current object.
    indices: Vec<usize>,
    kept: u64,
    not_kept: u64,
}

struct Builder<'a> {
    options: &'a ReadOptions,
    dictionary: Dictionary,
    router: Router,
    /// By row of the router.
    slots: Vec<Slot>,
    /// The rows of the current object, in order.
    open_rows: Vec<usize>,
    /// Indexed by the dictionary's band numbers. `dropped` is indexed by its reason numbers.
    bands: Vec<BandUse>,
    dropped: Vec<u64>,
    /// The kept points of the current row.
    indices: Vec<usize>,
    built: Built,
}

impl Builder<'_> {
    fn reserve(&mut self, points: usize) -> Parsed<()> {
        memory::ensure_room(points.saturating_mul(BYTES_PER_POINT))?;
        let samples = &mut self.built.samples;
        [&mut samples.time, &mut samples.value]
            .into_iter()
            .chain(&mut samples.error)
            .for_each(|numbers| numbers.reserve(points));
        Ok(())
    }

    fn add(&mut self, points: &mut [Point]) -> Parsed<()> {
        let options = self.options;
        check_size(points.len(), options.limits)?;
        let bad_times = drop_bad_times(points, &mut self.dictionary, options)?;
        self.built.bad_times.extend(bad_times.map(|fault| (self.built.objects.len(), fault)));
        drop_repeats(points, &mut self.dictionary, options)?;
        let nothing = [Point::no_observation(Point::NO_BAND)];
        let points = if points.is_empty() { &nothing } else { &*points };
        self.sort_into_slots(points)?;
        let mut has_kept = false;
        for at in 0..self.open_rows.len() {
            let row = self.open_rows[at];
            let has_sources = matches!(&self.slots[row].bands[..], all @ [_, _, ..] if all.iter().any(|&band| self.dictionary.bands[band].source.is_some()));
            let (mut indices, dropped) = self.close_slot(row);
            let mut curve = self.append(points, &mut indices, dropped)?;
            if has_sources && let Some(&first) = indices.first() {
                let bands: Vec<_> =
                    indices.iter().map(|&index| &self.dictionary.bands[usize::from(points[index].band)]).collect();
                let (samples, range) = (&mut self.built.samples, curve.points.clone());
                if self.dictionary.units[usize::from(points[first].unit)].levels_sources {
                    let errors = samples.error.as_mut().map(|errors| &mut errors[range.clone()]);
                    bring_to_one_level(&bands, &mut samples.value[range], errors, curve.brightness);
                } else {
                    check_levels(&bands, &samples.value[range], curve.brightness)?;
                }
            }
            self.indices = indices;
            curve.band = self.router.rows[row].clone();
            has_kept |= !curve.points.is_empty();
            *self.built.report.lengths.entry(curve.points.len()).or_default() += 1;
            self.built.curves.push(curve);
        }
        self.built.report.objects += 1;
        self.built.report.objects_with_kept += u64::from(has_kept);
        Ok(())
    }

    fn route(&mut self, band: usize) -> Route {
        let route = self.router.route(&self.dictionary.bands[band]);
        self.slots.resize_with(self.router.rows.len(), Slot::default);
        *self.bands[band].route.insert(route)
    }

    fn count_dropped(&mut self, band: usize, drop_reason: u16) {
        self.bands[band].not_kept += 1;
        let reason = usize::from(drop_reason);
        self.dropped.resize(self.dropped.len().max(reason + 1), 0);
        self.dropped[reason] += 1;
    }

    /// Fills the bands' indices, the slots and the open rows.
    fn sort_into_slots(&mut self, points: &[Point]) -> Parsed<()> {
        self.open_rows.clear();
        self.open_rows.extend(0..if self.router.has_fixed_rows() { self.slots.len() } else { 0 });
        let mut start = 0;
        while let Some(index) = sort_usual(&mut self.bands, points, start) {
            self.sort_unusual(index, &points[index])?;
            start = index + 1;
        }
        Ok(())
    }

    /// For a point that is dropped, unwanted or the first of its band.
    #[inline(never)]
    fn sort_unusual(&mut self, index: usize, point: &Point) -> Parsed<()> {
        let (band, is_real) = (usize::from(point.band), point.is_observation());
        let row = match self.bands[band].route.unwrap_or_else(|| self.route(band)) {
            Route::To { row, .. } => row,
            Route::Out { is_suspect } if is_suspect && is_real && self.options.strict => {
                let name = quoted(self.dictionary.bands[band].name.as_deref().unwrap_or(""));
                return Err(Fault::strict(&format!("unknown band {name}")));
            }
            Route::Out { .. } => {
                // A multi-band model's only row counts all of the object's dropped points.
                let is_only_row = self.slots.len() == 1 && !self.options.model.bands.is_empty();
                self.slots[0].dropped += usize::from(is_real && is_only_row);
                self.bands[band].not_kept += u64::from(is_real);
                return Ok(());
            }
        };
        let slot = &mut self.slots[row];
        if !self.router.has_fixed_rows() && !slot.is_open {
            slot.is_open = true;
            self.open_rows.push(row);
        }
        if point.is_kept() {
            slot.bands.push(band);
            self.bands[band].indices.reserve(USUAL_POINTS);
            self.bands[band].indices.push(index);
        } else if is_real {
            slot.dropped += 1;
            self.count_dropped(band, point.drop_reason);
        }
        Ok(())
    }

    /// The kept points of a row in the order of the input, and how many were dropped.
    fn close_slot(&mut self, row: usize) -> (Vec<usize>, usize) {
        let (slot, mut indices) = (&mut self.slots[row], std::mem::take(&mut self.indices));
        indices.clear();
        for &band in &slot.bands {
            let band = &mut self.bands[band];
            band.kept += band.indices.len() as u64;
            indices.append(&mut band.indices);
        }
        if slot.bands.len() > 1 {
            indices.sort();
        }
        slot.bands.clear();
        slot.is_open = false;
        (indices, std::mem::take(&mut slot.dropped))
    }

    /// Appends one curve's points, all in one unit. Fluxes with a known zero point end up on the common scale.
    fn append(&mut self, points: &[Point], indices: &mut Vec<usize>, mut dropped: usize) -> Parsed<StoredCurve> {
        let (options, start) = (self.options, self.built.samples.time.len());
        let unit = indices.first().map(|&index| self.dictionary.units[usize::from(points[index].unit)]);
        let stored_as = unit.filter(|unit| !unit.is_signed).map(|unit| unit.brightness);
        let brightness =
            unit.map_or(options.model.brightness.unwrap_or_default(), |unit| unit.output.unwrap_or(unit.brightness));
        let samples = &mut self.built.samples;
        let mut totals = Totals::copying(points, indices, &mut samples.time, &mut samples.value);
        let mut converted_sum = totals.value;
        if totals.has_one_unit && stored_as == Some(brightness) {
            if let Some(errors) = &mut samples.error {
                errors.extend(indices.iter().map(|&index| points[index].error));
            }
        } else {
            samples.time.truncate(start);
            samples.value.truncate(start);
            dropped += self.append_converted(points, indices, brightness)?;
            totals = Totals::copying(points, indices, &mut self.built.samples.time, &mut Vec::new());
            converted_sum = self.built.samples.value[start..].iter().fold(0.0, |sum, value| sum + value);
        }
        let Built { samples, report, objects, .. } = &mut self.built;
        if let Some(Conversion::Scale(factor)) = Conversion::between(brightness, brightness.on_common_scale())
            && factor != 1.0
        {
            let numbers = samples.error.iter_mut().chain([&mut samples.value]);
            numbers.for_each(|numbers| numbers[start..].iter_mut().for_each(|number| *number *= factor));
        }
        if let Some(bands) = &mut samples.band {
            bands.extend(indices.iter().map(|&index| match self.bands[usize::from(points[index].band)].route {
                Some(Route::To { model_band, .. }) => model_band,
                _ => 0,
            }));
        }
        let [stored_times, mjds] = [0, 1].map(|lane| (totals.first[lane], totals.last[lane]));
        if !indices.is_empty() {
            report::widen(&mut report.time_range, Some(stored_times));
            report::widen(&mut report.mjd_range, Some(mjds));
        }
        report.negative += totals.negative;
        Ok(StoredCurve {
            object: objects.len(),
            band: None,
            points: start..samples.time.len(),
            dropped,
            is_withheld: (1..options.min_points).contains(&indices.len()),
            brightness: brightness.on_common_scale(),
            sums: [totals.value, totals.error, converted_sum],
        })
    }

    /// Appends the values and errors. Points that cannot be given in the unit `to` are counted and leave `indices`.
    fn append_converted(&mut self, points: &[Point], indices: &mut Vec<usize>, to: Brightness) -> Parsed<usize> {
        let all = std::mem::take(indices);
        for &index in &all {
            let Some((value, error)) = self.convert(&points[index], to)? else { continue };
            indices.push(index);
            self.built.samples.value.push(value);
            if let Some(errors) = &mut self.built.samples.error {
                errors.push(error);
            }
        }
        Ok(all.len() - indices.len())
    }

    /// The value and error in the unit `to`. If the point is unusable in that unit, it is counted as dropped.
    fn convert(&mut self, point: &Point, to: Brightness) -> Parsed<Option<(f64, f64)>> {
        let options = self.options;
        let unit = self.dictionary.units[usize::from(point.unit)];
        let (from, is_negative) = (unit.brightness, unit.is_signed && point.is_negative);
        let has_zero_point = |brightness| !matches!(brightness, Brightness::Flux { zero_point: None });
        let is_possible = from == to || has_zero_point(from) && has_zero_point(to);
        let conversion = Conversion::between(from, to).filter(|_| is_possible).ok_or_else(|| {
            Fault::new("only some of its fluxes have a known zero point; embed the inputs apart, or give ‹zero_point›")
        })?;
        let (value, error) = conversion.apply(point.value * point.gain, point.error * point.gain);
        let has_no_magnitude = (is_negative && to == Brightness::Magnitude).then_some(DropReason::NonPositiveFlux);
        let value = if is_negative { -value } else { value };
        let rules = Cleaning::new(to, options.model.brightness.unwrap_or(to), options.sentinel);
        let rejected =
            rules.and_then(|rules| rules.needing_errors(options.model.errors).reject_unusable(point.mjd, value, error));
        match has_no_magnitude.or(rejected) {
            None => Ok(Some((value, error))),
            Some(reason) if options.strict => Err(Fault::strict(reason.name())),
            Some(reason) => {
                let reason = self.dictionary.drop_reason(reason.name());
                self.count_dropped(usize::from(point.band), reason);
                self.bands[usize::from(point.band)].kept -= 1;
                Ok(None)
            }
        }
    }

    fn finish(self) -> Built {
        let Self { mut built, dictionary, .. } = self;
        for (band, used) in dictionary.bands.iter().zip(self.bands).filter(|(_, used)| used.kept + used.not_kept > 0) {
            let observations = used.kept + used.not_kept;
            built.report.count_band(band, observations, used.kept);
            if let Some(Route::Out { .. }) = used.route {
                let name = band.name.as_deref().unwrap_or("none");
                *built.report.other_bands.entry(name.to_owned()).or_default() += observations;
            }
        }
        for (reason, count) in self.dropped.into_iter().enumerate().filter(|(_, count)| *count > 0) {
            *built.report.dropped.entry(dictionary.reason(reason as u16).text.to_string()).or_default() += count;
        }
        built
    }
}

/// Adds the points from `start` to their bands' lists. Returns the first that is dropped or is the first of its band.
#[inline(never)]
fn sort_usual(bands: &mut [BandUse], points: &[Point], start: usize) -> Option<usize> {
    for (index, point) in (start..).zip(&points[start..]) {
        let indices = &mut bands[usize::from(point.band)].indices;
        if !point.is_kept() || indices.is_empty() {
            return Some(index);
        }
        indices.push(index);
    }
    None
}

/// Sums and extremes of one curve's kept points, in the file's units.
struct Totals {
    /// The earliest and the latest time, each as stored and as MJD.
    first: [f64; 2],
    last: [f64; 2],
    value: f64,
    error: f64,
    negative: u64,
    /// All points have the same unit, and a gain of 1.
    has_one_unit: bool,
}

impl Totals {
    /// Also appends the MJDs and the values, so that each point is fetched once.
    #[inline(never)]
    fn copying(points: &[Point], indices: &[usize], mjds: &mut Vec<f64>, values: &mut Vec<f64>) -> Self {
        let unit = indices.first().map_or(0, |&index| points[index].unit);
        // The stored time and the MJD lie side by side, so that one instruction serves both.
        let (mut first, mut last) = ([f64::INFINITY; 2], [f64::NEG_INFINITY; 2]);
        let (mut value_sum, mut error_sum, mut negative) = (0.0, 0.0, 0);
        let [mjds, values] = [mjds, values].map(|numbers| {
            let start = numbers.len();
            numbers.resize(start + indices.len(), 0.0);
            &mut numbers[start..]
        });
        // Collects the bits that differ from the first point's. This is cheaper than a comparison for each point.
        let mut differences = 0;
        for ((&index, mjd), value) in indices.iter().zip(mjds).zip(values) {
            let point = &points[index];
            (*mjd, *value) = (point.mjd, point.value);
            // The times are finite. `f64::min` also handles NaN, which takes several instructions more.
            for (lane, time) in [point.stored_time, point.mjd].into_iter().enumerate() {
                first[lane] = if first[lane] < time { first[lane] } else { time };
                last[lane] = if last[lane] > time { last[lane] } else { time };
            }
            value_sum += point.value;
            error_sum += if point.error.is_finite() { point.error } else { 0.0 };
            negative += u64::from(point.is_negative);
            differences |= u64::from(point.unit ^ unit) | (point.gain.to_bits() ^ 1f64.to_bits());
        }
        Self { first, last, value: value_sum, error: error_sum, negative, has_one_unit: differences == 0 }
    }
}
