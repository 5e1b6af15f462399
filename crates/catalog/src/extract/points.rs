//! One part of one batch as observations, each kept or with the reason to drop it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::Array;
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use lcembed_curves::{Brightness, DropReason, MAX_SPAN_DAYS};

use super::batch::{Findings, Rows};
use super::dictionary::{Band, Dictionary, Point, Reason, Unit};
use super::flatten::{Flat, Shape};
use crate::cells::{self, Numbers, Times};
use crate::error::{Fault, Parsed};
use crate::mapping::{Column, Filter, Part};
use crate::{ReadOptions, Survey, memory};

/// Float32 times get a warning if their resolution is worse than this many days.
const COARSE_STEP: f64 = 0.01;
/// The memory for one point and for the columns that it is made from.
const BYTES_PER_POINT: usize = 2 * size_of::<Point>();

pub(super) struct Points {
    pub shape: Shape,
    pub points: Vec<Point>,
    /// If the band column is less nested than the observations: its depth, and its bands at that depth.
    pub outer_bands: Option<(usize, Vec<u16>)>,
}

/// The numbers of all observations.
#[derive(Clone, Copy)]
struct Columns<'a> {
    stored_times: &'a [f64],
    mjds: &'a [f64],
    values: &'a [f64],
    errors: &'a [f64],
}

impl Columns<'_> {
    fn at(self, index: usize) -> (f64, f64, f64, f64) {
        (self.stored_times[index], self.mjds[index], self.values[index], self.errors[index])
    }

    fn iter(self) -> impl Iterator<Item = (f64, f64, f64, f64)> {
        let all = self.stored_times.iter().zip(self.mjds).zip(self.values).zip(self.errors);
        all.map(|(((stored_time, mjd), value), error)| (*stored_time, *mjd, *value, *error))
    }
}

/// The least and the greatest number, or NaN if any is not finite.
#[inline(never)]
fn extremes(numbers: &[f64]) -> [f64; 2] {
    // Separate lanes let the compiler vectorise this. Only the sum needs to notice a NaN.
    const LANES: usize = 4;
    let (mut least, mut most, mut sums) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES], [0.0; LANES]);
    let mut see = |numbers: &[f64; LANES]| {
        for (lane, &number) in numbers.iter().enumerate() {
            least[lane] = if least[lane] < number { least[lane] } else { number };
            most[lane] = if most[lane] > number { most[lane] } else { number };
            sums[lane] += number;
        }
    };
    let (whole, rest) = numbers.as_chunks();
    whole.iter().for_each(&mut see);
    rest.iter().for_each(|&number| see(&[number; LANES]));
    if !sums.iter().sum::<f64>().is_finite() {
        return [f64::NAN; 2];
    }
    [least.into_iter().fold(f64::INFINITY, f64::min), most.into_iter().fold(f64::NEG_INFINITY, f64::max)]
}

pub(super) struct PartReader<'a> {
    pub rows: &'a Rows<'a>,
    pub part: &'a Part,
    pub survey: &'a Survey,
    pub options: &'a ReadOptions,
    pub findings: &'a mut Findings,
    pub dictionary: &'a mut Dictionary,
}

impl PartReader<'_> {
    pub fn read(mut self) -> Parsed<Points> {
        let (rows, part) = (self.rows, self.part);
        let time = rows.flat(&part.time)?;
        let (shape, count) = (&time.shape, time.cells.len());
        rows.check_lengths(&part.time, shape, rows.id_column, &rows.ids.shape)?;
        memory::ensure_room(count.saturating_mul(BYTES_PER_POINT))?;
        let times = self.times(&time)?;
        let Numbers { values, limits } = self.numbers(&part.value, shape)?;
        let errors = match &part.error {
            Some(column) => self.numbers(column, shape)?.values,
            None => vec![f64::NAN; count].into(),
        };
        let (mut values, mut errors) = (Cow::Borrowed(&*values), Cow::Borrowed(&*errors));
        let is_negative = part.negative.as_ref().map(|sign| self.test(sign, shape, count)).transpose()?;
        let is_negative = is_negative.unwrap_or_default();
        part.calibrate(&mut values, &mut errors);
        let both_times = times.stored.iter().copied().zip(times.mjd.iter().copied());
        self.findings.warnings.extend(part.warnings(both_times, &values));
        let (bands, outer_bands) = match &part.band {
            None => (vec![Point::NO_BAND; count], None),
            Some(column) if column.depth < shape.depth() => {
                let bands = self.bands(column, shape)?;
                (shape.spread(column.depth, bands.clone()), Some((column.depth, bands)))
            }
            Some(column) => (self.bands(column, shape)?, None),
        };
        let bands = match &part.source {
            Some(column) => self.split_by_source(bands, column, shape)?,
            None => bands,
        };
        #[expect(clippy::manual_range_contains, reason = "a missing time is not an odd one")]
        let is_odd = |(&stored, &mjd): (&f64, &f64)| (stored <= 0.0) | (mjd < 0.0) | (mjd > MAX_SPAN_DAYS);
        self.dictionary.has_odd_times |=
            times.stored.iter().zip(&times.mjd).fold(false, |any, time| any | is_odd(time));
        let gains = self.gains(shape)?;
        let columns = Columns { stored_times: &times.stored, mjds: &times.mjd, values: &values, errors: &errors };
        let drop_reasons = self.drop_reasons(columns, gains.as_deref(), &limits, shape)?;

        let unit = self.unit(part.brightness);
        let point = |(((stored_time, mjd, value, error), band), drop_reason)| Point {
            stored_time,
            mjd,
            value,
            error,
            gain: 1.0,
            band,
            unit,
            drop_reason,
            is_negative: false,
        };
        let mut points: Vec<_> = columns.iter().zip(bands).zip(drop_reasons).map(point).collect();
        points.iter_mut().zip(is_negative).for_each(|(point, is_negative)| point.is_negative = is_negative);
        points.iter_mut().zip(gains.unwrap_or_default()).for_each(|(point, gain)| point.gain = gain);
        if !part.band_zero_points.is_empty() {
            self.set_units_by_band(&mut points);
        }
        Ok(Points { shape: time.shape, points, outer_bands })
    }

    fn times(&mut self, time: &Flat) -> Parsed<Times> {
        let (part, clock) = (self.part, self.part.clock);
        let mut times = cells::times(&time.cells, &mut self.findings.marks, |times| clock.mjds(times))
            .map_err(|bad| self.rows.fault(&part.time, &time.shape, bad))?;
        if let Some(addend) = &part.time.addend {
            let addends = self.numbers(addend, &time.shape)?.values;
            let add = |times: &[f64]| times.iter().zip(&addends).map(|(time, addend)| time + addend).collect();
            times = Times { stored: add(&times.stored), mjd: add(&times.mjd) };
        }
        if *time.cells.data_type() == DataType::Float32 {
            self.warn_if_coarse(&times.stored);
        }
        if part.clock.expects_dates {
            self.warn_if_no_date(time, &times);
        }
        Ok(times)
    }

    fn warn_if_coarse(&mut self, times: &[f64]) {
        let largest = times.iter().map(|time| time.abs() as f32).filter(|time| time.is_finite()).fold(0.0, f32::max);
        let step = f64::from(largest.next_up() - largest) / self.part.clock.per_day;
        if step > COARSE_STEP {
            let name = &self.part.time.name;
            let text = format!("`{name}` is float32, which rounds these times to {step} days; store them as float64");
            self.findings.warnings.push(("float32", text));
        }
    }

    /// Warns of plain numbers in a date column. A spreadsheet's day number, or 20200201, would be read as MJD.
    fn warn_if_no_date(&mut self, time: &Flat, times: &Times) {
        let Some(first) = times.stored.iter().zip(&times.mjd).position(|(stored, mjd)| stored == mjd) else { return };
        if cells::numbers(&time.cells.slice(first, 1), &mut self.findings.marks).is_ok() {
            let (name, time) = (&self.part.time.name, times.stored[first]);
            let text = format!(
                "`{name}` holds numbers such as {time}, which are read as MJD; if they are not, write ISO dates or \
                 give ‹time_unit› and ‹time_offset›"
            );
            self.findings.warnings.push(("dates", text));
        }
    }

    fn aligned(&self, column: &Column, shape: &Shape, may_be_empty: bool) -> Parsed<Flat> {
        let mut flat = self.rows.flat(column)?;
        if may_be_empty {
            flat.pad_to(shape)?;
        }
        self.rows.check_lengths(&self.part.time, shape, column, &flat.shape)?;
        Ok(flat)
    }

    /// One number for each observation.
    fn numbers(&mut self, column: &Column, shape: &Shape) -> Parsed<Numbers> {
        let flat = self.aligned(column, shape, false)?;
        let numbers = cells::numbers(&flat.cells, &mut self.findings.marks);
        let numbers = numbers.map_err(|bad| self.rows.fault(column, &flat.shape, bad))?;
        if column.depth == shape.depth() {
            return Ok(numbers);
        }
        let values = ScalarBuffer::from(shape.spread(column.depth, numbers.values.to_vec()));
        Ok(Numbers { values, limits: Vec::new() })
    }

    /// One band number for each cell of the column.
    fn bands(&mut self, column: &Column, shape: &Shape) -> Parsed<Vec<u16>> {
        let flat = self.aligned(column, shape, false)?;
        let look_up = |label: &str| self.dictionary.band(label, self.survey).map_err(|fault| fault.to_string());
        cells::labels(&flat.cells, look_up).map_err(|bad| self.rows.fault(column, &flat.shape, bad))
    }

    /// Renumbers each observation's band by its label in `column`.
    fn split_by_source(&mut self, bands: Vec<u16>, column: &Column, shape: &Shape) -> Parsed<Vec<u16>> {
        let (flat, mut labels) = (self.aligned(column, shape, true)?, Vec::<Arc<str>>::new());
        let number = |label: &str| {
            labels.push(label.trim().into());
            Ok(u16::try_from(labels.len() - 1).unwrap_or(0))
        };
        let sources = cells::labels(&flat.cells, number).map_err(|bad| self.rows.fault(column, &flat.shape, bad))?;
        let (mut numbers, mut last) = (HashMap::new(), None);
        let mut renumber = |pair @ (band, source): (u16, u16)| {
            let known =
                last.filter(|(key, _)| *key == pair).map(|(_, number)| number).or_else(|| numbers.get(&pair).copied());
            let number = match known {
                Some(number) => number,
                None => {
                    let source = Some((column.name.as_str().into(), labels[usize::from(source)].clone()));
                    let band = Band { source, ..self.dictionary.bands[usize::from(band)].clone() };
                    *numbers.entry(pair).or_insert(self.dictionary.add_band(&band)?)
                }
            };
            last = Some((pair, number));
            Ok(number)
        };
        bands.into_iter().zip(shape.spread(column.depth, sources)).map(&mut renumber).collect()
    }

    fn unit(&mut self, brightness: Brightness) -> u16 {
        let (Part { output, is_signed, levels_sources, .. }, drops_repeats) = (self.part, self.survey.drop_repeats);
        self.dictionary.unit(Unit {
            brightness,
            output: *output,
            is_signed: *is_signed,
            levels_sources: *levels_sources,
            drops_repeats,
        })
    }

    /// The factor that brings each flux from its own zero point to the common one.
    fn gains(&mut self, shape: &Shape) -> Parsed<Option<Vec<f64>>> {
        let (Some(column), Brightness::Flux { zero_point: Some(common) }) =
            (&self.part.zero_point, self.part.brightness)
        else {
            return Ok(None);
        };
        Ok(Some(self.numbers(column, shape)?.values.iter().map(|own| 10f64.powf(0.4 * (common - own))).collect()))
    }

    fn set_units_by_band(&mut self, points: &mut [Point]) {
        let mut units = vec![None; self.dictionary.bands.len()];
        for point in points {
            let band = usize::from(point.band);
            point.unit = *units[band].get_or_insert_with(|| {
                let name = self.dictionary.bands[band].name.as_deref();
                let zero_point = name.and_then(|name| self.part.band_zero_points.get(name).copied());
                self.unit(Brightness::Flux { zero_point })
            });
        }
    }

    /// Whether `filter` drops each observation.
    fn test(&self, filter: &Filter, shape: &Shape, count: usize) -> Parsed<Vec<bool>> {
        let mut any = vec![false; count];
        for comparisons in &filter.any_of {
            let mut all = vec![true; count];
            for (column, comparison) in comparisons {
                let flat = self.aligned(column, shape, true)?;
                let holds = comparison.test(&flat.cells, self.rows.allows_decimal_comma);
                let holds = shape.spread(column.depth, holds.map_err(|bad| self.rows.fault(column, &flat.shape, bad))?);
                all.iter_mut().zip(holds).for_each(|(all, holds)| *all &= holds);
            }
            any.iter_mut().zip(all).for_each(|(any, all)| *any |= all);
        }
        Ok(any.into_iter().map(|holds| holds == filter.drops_when).collect())
    }

    /// The first reason that drops each observation. `limits` are those whose value is only a limit.
    fn drop_reasons(
        &mut self,
        columns: Columns,
        gains: Option<&[f64]>,
        limits: &[usize],
        shape: &Shape,
    ) -> Parsed<Vec<u16>> {
        let suspects = self.suspects(columns);
        let mut reasons = self.find_incomplete(columns, &suspects, gains, limits);
        let mut selections = Vec::new();
        for filter in &self.part.cuts {
            let cut = Reason { text: filter.reason.as_str().into(), is_quality_cut: !filter.is_selection };
            let cut = self.dictionary.add_reason(cut);
            if filter.is_selection {
                selections.push(cut);
            }
            let drops = self.test(filter, shape, reasons.len())?;
            for (reason, drops) in reasons.iter_mut().zip(drops) {
                if drops && *reason == Point::KEPT {
                    *reason = cut;
                }
            }
        }
        self.apply_cleaning(columns, &suspects, &mut reasons);
        let is_dropped = |reason: &u16| *reason != Point::KEPT && !selections.contains(reason);
        match self.options.strict.then(|| reasons.iter().position(is_dropped)).flatten() {
            None => Ok(reasons),
            Some(index) => {
                let reason = &self.dictionary.reason(reasons[index]).text;
                Err(Fault::strict(reason).placed(self.rows.place(shape.holder(shape.depth(), index, 0))))
            }
        }
    }

    /// The observations that the cleaning rules must look at. A run whose extremes are all valid is skipped whole.
    fn suspects(&self, columns: Columns) -> Vec<usize> {
        const RUN: usize = 128;
        let (count, mut suspects) = (columns.values.len(), Vec::new());
        for start in (0..count).step_by(RUN) {
            let run = start..count.min(start + RUN);
            let [mjds, values, errors] =
                [columns.mjds, columns.values, columns.errors].map(|numbers| extremes(&numbers[run.clone()]));
            if !self.part.cleaning.keeps_all_between(mjds, values, self.part.error.as_ref().map(|_| errors)) {
                suspects.extend(run);
            }
        }
        suspects
    }

    fn find_incomplete(
        &mut self,
        columns: Columns,
        suspects: &[usize],
        gains: Option<&[f64]>,
        limits: &[usize],
    ) -> Vec<u16> {
        let missing = self.dictionary.drop_reason(DropReason::Missing.name());
        let no_value = self.survey.missing_value.as_ref().map_or(missing, |text| self.dictionary.drop_reason(text));
        let no_error = if self.part.needs_error { self.dictionary.drop_reason("missing error") } else { Point::KEPT };
        let reason = |(_, mjd, value, error): (f64, f64, f64, f64)| {
            if !value.is_finite() {
                no_value
            } else if !mjd.is_finite() {
                missing
            } else if !error.is_finite() {
                no_error
            } else {
                Point::KEPT
            }
        };
        let mut reasons = vec![Point::KEPT; columns.values.len()];
        for &index in suspects {
            reasons[index] = reason(columns.at(index));
        }
        for (index, gain) in gains.unwrap_or_default().iter().enumerate() {
            if !(columns.values[index] * gain).is_finite() {
                reasons[index] = no_value;
            }
        }
        for &index in limits {
            reasons[index] = self.dictionary.drop_reason("upper limit");
        }
        reasons
    }

    fn apply_cleaning(&mut self, columns: Columns, suspects: &[usize], reasons: &mut [u16]) {
        let (part, cleaning) = (self.part, self.part.cleaning);
        self.findings.measured += reasons.iter().filter(|&&reason| reason == Point::KEPT).count() as u64;
        for &index in suspects {
            let (reason, (stored_time, _, value, error)) = (&mut reasons[index], columns.at(index));
            if *reason != Point::KEPT {
                continue;
            }
            if let Some(rejected) = cleaning.reject(stored_time, value, part.error.as_ref().map(|_| error)) {
                self.findings.sentinels += u64::from(rejected == DropReason::Sentinel);
                *reason = self.dictionary.drop_reason(rejected.name());
            }
        }
    }
}
