//! From whole objects to the curves that a model takes.

mod bands;
mod chunk;
mod rules;

use std::sync::Arc;

pub use bands::BandGroup;
use bands::{Route, Router};
pub use chunk::Chunk;
pub(crate) use chunk::Row;
use lcembed_curves::{Brightness, Cleaning, Curve, SplitMix64};
use rules::{drop_repeats, fold, period};

use crate::error::{Fault, Parsed, quoted};
use crate::extract::meaning::{CaseWatch, STRAY_TIME, stray_times};
use crate::extract::{Dictionary, Extractor, Object, Point};
use crate::group::Objects;
use crate::{Error, Input, ObjectColumns, ReadOptions, Report, report};

/// No survey lasts this many days, so such times are in another unit.
const LONGEST_SPAN: f64 = 100_000.0;
const CHUNK_POINTS: usize = 1 << 19;

/// The light curves of some inputs. The rows of one object are merged across all of them.
pub struct Reader {
    objects: Objects,
    builder: Builder,
}

impl Reader {
    /// Checks the columns of every input and reads the ids ahead; if objects are scattered, groups them now.
    pub fn open(inputs: &[Input], options: &Arc<ReadOptions>) -> Result<Self, Error> {
        let builder = Builder { router: Router::new(options)?, ..Builder::default() };
        Ok(Self { objects: Objects::open(inputs, options)?, builder })
    }

    /// A quick check of the options, and of the first input's columns. Returns the `band` of the rows that every
    /// object will have; none if each has the bands that it was observed in.
    pub fn check(inputs: &[Input], options: &ReadOptions) -> Result<Vec<String>, Error> {
        let router = Router::new(options)?;
        if let Some(input) = inputs.first().filter(|input| input.path().is_some()) {
            Extractor::open(inputs, 0, options, true).map_err(|fault| input.fail(fault))?;
        }
        Ok(router.rows.iter().flatten().map(|band| band.to_string()).collect())
    }

    /// Reads everything for the report alone.
    pub fn inspect(inputs: &[Input], options: &Arc<ReadOptions>) -> Result<Report, Error> {
        let mut reader = Self::open(inputs, options)?;
        while reader.next_chunk(1024)?.is_some() {}
        let report = reader.finish();
        Self::check_bands(&report, options).map(|()| report)
    }

    /// Fails if there were observations, but none in a band that was asked for.
    pub fn check_bands(report: &Report, options: &ReadOptions) -> Result<(), Error> {
        if report.other_bands.is_empty() || report.other_bands.values().sum::<u64>() < report.observations() {
            return Ok(());
        }
        let (wanted, found) = (
            Router::new(options)?.listed(),
            report.other_bands.keys().take(20).cloned().collect::<Vec<_>>().join(", "),
        );
        let advice = if options.model.bands.is_empty() {
            "list those with --bands"
        } else {
            "map them with --band-group LABEL=BAND,..."
        };
        Err(Error::Options(format!(
            "no observation is in the bands {wanted}: the input has {found}, and case matters; {advice}"
        )))
    }

    /// The types of the id and the kept columns.
    pub fn columns(&self) -> &ObjectColumns {
        &self.objects.columns
    }

    /// How many objects there are in all.
    pub fn objects(&self) -> u64 {
        self.objects.count
    }

    /// Whole objects until there are `curves` curves, or many points. `None` at the end.
    pub fn next_chunk(&mut self, curves: usize) -> Result<Option<Chunk>, Error> {
        let model = &self.objects.pieces.options.model;
        let mut chunk = Chunk { has_errors: model.errors, has_bands: !model.bands.is_empty(), ..Chunk::default() };
        while chunk.rows.len() < curves && chunk.time.len() < CHUNK_POINTS {
            let Some(mut object) = self.objects.next()? else { break };
            let pieces = &mut self.objects.pieces;
            if let Some(text) = self.builder.case_watch.see(&object.id) {
                pieces.report.warn("id case", pieces.inputs[object.input].name(), &text);
            }
            let added =
                self.builder.add(&mut object, &mut chunk, &mut pieces.dictionary, &mut pieces.report, &pieces.options);
            added.map_err(|fault| pieces.fail(&object, fault))?;
            object.fields.truncate(pieces.options.keep.len());
            object.points = Vec::new();
            chunk.objects.push(object);
        }
        Ok((!chunk.objects.is_empty()).then_some(chunk))
    }

    /// What was read so far.
    pub fn finish(self) -> Report {
        let (mut report, dictionary) = (self.objects.pieces.report, self.objects.pieces.dictionary);
        for (index, &(observations, kept)) in self.builder.by_band.iter().enumerate().filter(|(_, counts)| counts.0 > 0)
        {
            let band = &dictionary.bands[index];
            report.count_band(band, observations, kept);
            if let Route::Out { .. } = self.builder.router.routes[index] {
                *report.other_bands.entry(band.name.as_deref().unwrap_or("none").to_owned()).or_default() +=
                    observations;
            }
        }
        for (fate, &count) in self.builder.by_fate.iter().enumerate().filter(|(_, count)| **count > 0) {
            *report.dropped.entry(dictionary.reason(fate as u16).to_owned()).or_default() += count;
        }
        report
    }
}

/// The kept points of one row of the object at hand, as indices, and how many were dropped.
#[derive(Default)]
struct Slot {
    is_open: bool,
    kept: Vec<usize>,
    dropped: usize,
}

#[derive(Default)]
struct Builder {
    router: Router,
    slots: Vec<Slot>,
    by_band: Vec<(u64, u64)>,
    by_fate: Vec<u64>,
    case_watch: CaseWatch,
}

impl Builder {
    fn add(
        &mut self,
        object: &mut Object,
        chunk: &mut Chunk,
        dictionary: &mut Dictionary,
        report: &mut Report,
        options: &ReadOptions,
    ) -> Parsed<()> {
        for index in stray_times(&object.points) {
            if options.strict {
                return Err(Fault::strict(STRAY_TIME));
            }
            object.points[index].fate = dictionary.fate(STRAY_TIME);
        }
        drop_repeats(&mut object.points, dictionary, options)?;
        let period = period(object, dictionary, options)?;
        if object.points.is_empty() {
            object.points.push(Point { fate: Point::PLACEHOLDER, ..Point::default() });
        }
        let rows = self.sort_into_slots(&object.points, dictionary, options)?;
        report.objects += 1;
        report.objects_with_kept += u64::from(rows.iter().any(|&row| !self.slots[row].kept.is_empty()));
        for row in rows {
            let (slot, band) = (&mut self.slots[row], self.router.rows[row].clone());
            let start = chunk.time.len();
            let points = slot.kept.iter().map(|&index| &object.points[index]);
            let brightness = append(chunk, points, &self.router.routes, dictionary, report, options)?;
            if let Some(period) = period {
                fold(&mut chunk.time[start..], &chunk.value[start..], brightness, period);
            }
            let count = slot.kept.len();
            *report.lengths.entry(count).or_default() += 1;
            let key =
                [&options.seed.to_le_bytes(), object.id.as_bytes(), &[0], band.as_deref().unwrap_or("").as_bytes()]
                    .concat();
            chunk.rows.push(Row {
                object: chunk.objects.len(),
                band,
                points: start..start + count,
                dropped: std::mem::take(&mut slot.dropped),
                is_withheld: (1..options.min_points).contains(&count),
                brightness,
                seed: SplitMix64::keyed(&key).next_u64(),
            });
            slot.is_open = false;
            slot.kept.clear();
        }
        Ok(())
    }

    /// Fills the slots and the counts, and returns the object's rows in order.
    fn sort_into_slots(
        &mut self,
        points: &[Point],
        dictionary: &Dictionary,
        options: &ReadOptions,
    ) -> Parsed<Vec<usize>> {
        self.router.learn(&dictionary.bands);
        self.slots.resize_with(self.router.rows.len(), Slot::default);
        self.by_band.resize(dictionary.bands.len(), (0, 0));
        let is_fixed = self.router.has_fixed_rows();
        let mut rows: Vec<_> = (0..if is_fixed { self.slots.len() } else { 0 }).collect();
        for (index, point) in points.iter().enumerate() {
            let (band, is_real) = (usize::from(point.band), point.fate != Point::PLACEHOLDER);
            self.by_band[band].0 += u64::from(is_real);
            let row = match self.router.routes[band] {
                Route::To { row, .. } => row,
                Route::Out { is_suspect } if is_suspect && is_real && options.strict => {
                    return Err(Fault::strict(&format!(
                        "unknown band {}",
                        quoted(dictionary.bands[band].name.as_deref().unwrap_or(""))
                    )));
                }
                Route::Out { .. } => {
                    // The one row of a multi-band model answers for the whole object.
                    self.slots[0].dropped +=
                        usize::from(is_real && self.slots.len() == 1 && !options.model.bands.is_empty());
                    continue;
                }
            };
            let slot = &mut self.slots[row];
            if !is_fixed && !std::mem::replace(&mut slot.is_open, true) {
                rows.push(row);
            }
            if point.fate == Point::KEPT {
                self.by_band[band].1 += 1;
                slot.kept.push(index);
            } else if is_real {
                let fate = usize::from(point.fate);
                self.by_fate.resize(self.by_fate.len().max(fate + 1), 0);
                self.by_fate[fate] += 1;
                slot.dropped += 1;
            }
        }
        Ok(rows)
    }
}

/// Appends one curve's points in one unit, and returns that unit.
fn append<'a>(
    chunk: &mut Chunk,
    points: impl Iterator<Item = &'a Point> + Clone,
    routes: &[Route],
    dictionary: &Dictionary,
    report: &mut Report,
    options: &ReadOptions,
) -> Parsed<Brightness> {
    let brightness_of = |point: &Point| dictionary.units[usize::from(point.unit)].brightness;
    let Some(first) = points.clone().next() else { return Ok(options.model.brightness.unwrap_or_default()) };
    let brightness = if options.magnitudes { Brightness::Magnitude } else { brightness_of(first) };
    let (mut stored, mut mjd) = ((first.stored_time, first.stored_time), (first.mjd, first.mjd));
    let (mut value_sum, mut error_sum, mut converted_sum) = (0.0, 0.0, 0.0);
    let is_first_converted = brightness_of(first) != brightness;
    for point in points {
        let (mut value, mut error) = (point.value * point.gain, point.error * point.gain);
        if is_first_converted || point.unit != first.unit {
            (value, error) = convert(value, error, brightness_of(point), brightness, options)?;
        }
        chunk.time.push(point.mjd);
        chunk.value.push(value);
        if chunk.has_errors {
            chunk.error.push(error);
        }
        if let (true, Route::To { model_band, .. }) = (chunk.has_bands, routes[usize::from(point.band)]) {
            chunk.band.push(model_band);
        }
        stored = (stored.0.min(point.stored_time), stored.1.max(point.stored_time));
        mjd = (mjd.0.min(point.mjd), mjd.1.max(point.mjd));
        value_sum += point.value;
        error_sum += if point.error.is_finite() { point.error } else { 0.0 };
        converted_sum += value;
        report.negative += u64::from(point.is_negative);
    }
    if mjd.1 - mjd.0 > LONGEST_SPAN {
        let problem = format!("its times run from {} to {}, over {LONGEST_SPAN} days", stored.0, stored.1);
        return Err(Fault::new(
            problem + "; if they are not days, give --time-unit (s, min, h), else correct the odd time",
        ));
    }
    report::widen(&mut report.time_range, Some(stored));
    report::widen(&mut report.mjd_range, Some(mjd));
    report.value_sum += value_sum;
    report.error_sum += error_sum;
    report.converted_sum += converted_sum;
    Ok(brightness)
}

fn convert(value: f64, error: f64, from: Brightness, to: Brightness, options: &ReadOptions) -> Parsed<(f64, f64)> {
    let has_zero_point = |brightness| !matches!(brightness, Brightness::Flux { zero_point: None });
    let is_same_kind = (from == Brightness::Magnitude) == (to == Brightness::Magnitude);
    let is_possible = from == to || has_zero_point(from) && has_zero_point(to) && (is_same_kind || options.magnitudes);
    let (time, value, error) = ([0.0], [value], [error]);
    let point = Curve::new(&time, &value).and_then(|curve| curve.with_errors(&error)).ok().filter(|_| is_possible);
    let cleaned = Cleaning::new(from, to, f64::INFINITY).zip(point).map(|(rules, point)| rules.clean(point).0);
    cleaned.and_then(|point| Some((*point.value.first()?, *point.error.first()?))).ok_or_else(|| {
        Fault::new(
            "its inputs differ in their units of brightness; embed them apart, or give --magnitudes and --zero-point",
        )
    })
}
