//! One part of one batch as observations, each with its fate.

use std::collections::HashMap;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::DataType;
use lcembed_curves::{Brightness, DropReason};

use super::Rows;
use super::cells::{self, BadCell, Cells, DecimalMarks};
use super::dictionary::{Dictionary, Point, Unit};
use super::flatten::{Flat, Shape};
use crate::error::{Fault, Parsed};
use crate::plan::{Column, Filter, Part, Placeholder};
use crate::{ReadOptions, Survey};

/// Float32 steps in days above which a warning is due.
const COARSE_STEP: f64 = 0.01;

/// What is carried from batch to batch of one file.
#[derive(Default)]
pub(super) struct FileState {
    pub marks: DecimalMarks,
    labels: HashMap<String, u16>,
    pub measured: u64,
    pub sentinels: u64,
    pub warnings: Vec<(&'static str, String)>,
}

pub(super) struct Points {
    pub shape: Shape,
    pub points: Vec<Point>,
    /// The band column's depth, and its bands at that depth.
    pub bands: Option<(usize, Vec<u16>)>,
}

pub(super) struct PartReader<'a> {
    pub rows: &'a Rows<'a>,
    pub part: &'a Part,
    pub survey: &'a Survey,
    pub options: &'a ReadOptions,
    pub state: &'a mut FileState,
    pub dictionary: &'a mut Dictionary,
}

impl PartReader<'_> {
    pub fn read(mut self) -> Parsed<Points> {
        let (rows, part) = (self.rows, self.part);
        let time = rows.flat(&part.time)?;
        let shape = &time.shape;
        rows.check_lengths(&part.time, shape, rows.id_column, &rows.ids.shape)?;
        let mut times = cells::times(&time.cells, &mut self.state.marks, |time| part.clock.mjd(time))
            .map_err(|bad| rows.fault(&part.time, shape, bad))?;
        if let Some(addend) = &part.time.addend {
            let sums = times.iter_mut().zip(self.numbers(addend, shape)?);
            sums.for_each(|(time, addend)| *time = (time.0 + addend, time.1 + addend));
        }
        if *time.cells.data_type() == DataType::Float32 {
            self.warn_if_coarse(&times);
        }
        if part.clock.expects_dates && rows.before == 0 {
            self.warn_if_no_date(&time, &times);
        }
        let mut values = self.numbers(&part.value, shape)?;
        let mut errors = part.error.as_ref().map(|column| self.numbers(column, shape)).transpose()?.unwrap_or_default();
        let is_negative = part.negative.as_ref().map(|sign| self.test(sign, shape, values.len())).transpose()?;
        let is_negative = is_negative.unwrap_or_default();
        part.calibrate(&mut values, &mut errors, &is_negative);
        self.state.warnings.extend(part.doubts(times.iter().copied(), &values));
        let unit = self.dictionary.unit(Unit { brightness: part.brightness, drops_repeats: self.survey.drop_repeats });
        let blank = Point { error: f64::NAN, gain: 1.0, unit, ..Point::default() };
        let point = |(&(stored_time, mjd), value)| Point { stored_time, mjd, value, ..blank };
        let mut points: Vec<_> = times.iter().zip(values).map(point).collect();

        points.iter_mut().zip(errors).for_each(|(point, error)| point.error = error);
        points.iter_mut().zip(is_negative).for_each(|(point, is_negative)| point.is_negative = is_negative);
        let mut bands = None;
        if let Some(column) = &part.band {
            let flat = self.aligned(column, shape, false)?;
            let own = self.bands(&flat).map_err(|bad| rows.fault(column, &flat.shape, bad))?;
            points.iter_mut().zip(shape.spread(column.depth, own.clone())).for_each(|(point, band)| point.band = band);
            bands = Some((column.depth, own));
        }
        self.calibrate(&mut points, shape)?;
        self.judge(&mut points, shape)?;
        Ok(Points { shape: time.shape, points, bands })
    }

    fn warn_if_coarse(&mut self, times: &[(f64, f64)]) {
        let largest = times.iter().map(|time| time.0.abs() as f32).filter(|time| time.is_finite()).fold(0.0, f32::max);
        let step = f64::from(largest.next_up() - largest) / self.part.clock.per_day;
        if step > COARSE_STEP {
            let text = format!(
                "`{}` is float32, which rounds these times to {step} days; store them as float64",
                self.part.time.name
            );
            self.state.warnings.push(("float32", text));
        }
    }

    /// A spreadsheet's day numbers and 20200201 both pass for days.
    fn warn_if_no_date(&mut self, time: &Flat, times: &[(f64, f64)]) {
        let Some(first) = times.iter().position(|(stored, mjd)| stored == mjd) else { return };
        if cells::numbers(&time.cells.slice(first, 1), &mut self.state.marks).is_ok() {
            let (name, time) = (&self.part.time.name, times[first].0);
            let text = format!(
                "`{name}` holds numbers such as {time}, which are read as MJD; if they are not, write ISO dates or give --time-unit and --time-offset"
            );
            self.state.warnings.push(("dates", text));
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

    /// One for each observation.
    fn numbers(&mut self, column: &Column, shape: &Shape) -> Parsed<Vec<f64>> {
        let flat = self.aligned(column, shape, false)?;
        let values = cells::numbers(&flat.cells, &mut self.state.marks);
        Ok(shape.spread(column.depth, values.map_err(|bad| self.rows.fault(column, &flat.shape, bad))?))
    }

    fn bands(&mut self, flat: &Flat) -> Cells<u16> {
        let mut look_up = |label: &str| -> Result<u16, BadCell> {
            if let Some(&band) = self.state.labels.get(label) {
                return Ok(band);
            }
            let band = self.dictionary.band(label, self.survey).map_err(|problem| BadCell { index: None, problem })?;
            self.state.labels.insert(label.to_owned(), band);
            Ok(band)
        };
        // Nearly every label is one letter or a small code, which needs no hashing.
        let mut by_byte = [None; 256];
        let mut bands = Vec::with_capacity(flat.cells.len());
        if flat.cells.data_type().is_integer() {
            for code in cells::cast(&flat.cells, &DataType::Int64)?.as_primitive::<Int64Type>() {
                let slot = code.and_then(|code| by_byte.get_mut(usize::try_from(code).ok()?));
                let mut find = || look_up(&code.map(|code| code.to_string()).unwrap_or_default());
                bands.push(match slot {
                    Some(Some(band)) => *band,
                    Some(slot) => *slot.insert(find()?),
                    None => find()?,
                });
            }
            return Ok(bands);
        }
        let mut last = ("", Point::NO_BAND);
        for label in cells::texts(&flat.cells)?.iter().map(Option::unwrap_or_default) {
            bands.push(match *label.as_bytes() {
                [byte] => match by_byte[usize::from(byte)] {
                    Some(band) => band,
                    None => *by_byte[usize::from(byte)].insert(look_up(label)?),
                },
                _ if label == last.0 => last.1,
                _ => {
                    last = (label, look_up(label)?);
                    last.1
                }
            });
        }
        Ok(bands)
    }

    fn calibrate(&mut self, points: &mut [Point], shape: &Shape) -> Parsed<()> {
        let part = self.part;
        if let (Some(column), Brightness::Flux { zero_point: Some(common) }) = (&part.zero_point, part.brightness) {
            let rows = points.iter_mut().zip(self.numbers(column, shape)?);
            rows.for_each(|(point, own)| point.gain = 10f64.powf(0.4 * (common - own)));
        }
        for point in points.iter_mut().filter(|_| !part.band_zero_points.is_empty()) {
            let name = self.dictionary.bands[usize::from(point.band)].name.as_deref();
            let brightness =
                Brightness::Flux { zero_point: name.and_then(|name| part.band_zero_points.get(name).copied()) };
            point.unit = self.dictionary.unit(Unit { brightness, drops_repeats: self.survey.drop_repeats });
        }
        Ok(())
    }

    /// Whether `filter` drops each observation.
    fn test(&self, filter: &Filter, shape: &Shape, count: usize) -> Parsed<Vec<bool>> {
        let mut any = vec![false; count];
        for comparisons in &filter.any_of {
            let mut all = vec![true; count];
            for (column, comparison) in comparisons {
                let flat = self.aligned(column, shape, true)?;
                let holds = comparison.test(&flat.cells, self.state.marks.allows_comma);
                let holds = shape.spread(column.depth, holds.map_err(|bad| self.rows.fault(column, &flat.shape, bad))?);
                all.iter_mut().zip(holds).for_each(|(all, holds)| *all &= holds);
            }
            any.iter_mut().zip(all).for_each(|(any, all)| *any |= all);
        }
        Ok(any.into_iter().map(|holds| holds == filter.drops_when).collect())
    }

    /// Gives each observation the first reason that drops it.
    fn judge(&mut self, points: &mut [Point], shape: &Shape) -> Parsed<()> {
        let (part, survey) = (self.part, self.survey);
        let missing = self.dictionary.fate(DropReason::Missing.name());
        let no_value = survey.missing_value.as_ref().map_or(missing, |reason| self.dictionary.fate(reason));
        let (limit, no_error) = (self.dictionary.fate("upper limit"), self.dictionary.fate("missing error"));
        for point in points.iter_mut() {
            if !(point.value * point.gain).is_finite() {
                point.fate = if cells::is_limit(point.value) { limit } else { no_value };
            } else if !point.mjd.is_finite() {
                point.fate = missing;
            } else if part.needs_error && !point.error.is_finite() {
                point.fate = no_error;
            }
        }
        let mut selections = Vec::new();
        for filter in &part.cuts {
            let fate = self.dictionary.fate(&filter.reason);
            if filter.is_selection {
                selections.push(fate);
            } else if !self.dictionary.flagged.contains(&fate) {
                self.dictionary.flagged.push(fate);
            }
            let drops = self.test(filter, shape, points.len())?;
            points
                .iter_mut()
                .zip(drops)
                .filter(|(point, drops)| *drops && point.fate == Point::KEPT)
                .for_each(|(point, _)| point.fate = fate);
        }
        let placeholders = Placeholder::ALL.map(|placeholder| self.dictionary.fate(placeholder.name()));
        for point in points.iter_mut().filter(|point| point.fate == Point::KEPT) {
            self.state.measured += 1;
            if let Some(reason) = part.cleaning.reject(point.mjd, point.value, point.error) {
                self.state.sentinels += u64::from(reason == DropReason::Sentinel);
                point.fate = self.dictionary.fate(reason.name());
            } else if let Some(placeholder) = part.placeholder(point.stored_time, point.value, point.error) {
                point.fate = placeholders[placeholder as usize];
            }
        }
        let is_dropped = |point: &Point| point.fate != Point::KEPT && !selections.contains(&point.fate);
        match self.options.strict.then(|| points.iter().position(is_dropped)).flatten() {
            None => Ok(()),
            Some(index) => {
                let reason = self.dictionary.reason(points[index].fate);
                Err(Fault::strict(reason).placed(self.rows.place(shape.holder(shape.depth(), index, 0))))
            }
        }
    }
}
