//! The columns and rules for one set of observations.

use std::borrow::Cow;
use std::collections::BTreeMap;

use lcembed_curves::{Brightness, Cleaning, Conversion};

use super::clock::Clock;
use super::columns::{Column, Columns};
use super::recognise::Found;
use super::{Layout, Warning, is_off};
use crate::cells::is_missing;
use crate::error::{Fault, Parsed, quoted};
use crate::survey::{Comparison, Survey};
use crate::units::BrightnessUnit;
use crate::{Condition, ReadOptions, names};

/// What fluxes with a zero point for each row are brought to, where no preset says; it is sncosmo's choice.
const COMMON_ZERO_POINT: f64 = 25.0;
/// Fluxes whose squares fit float32, in which the models compute.
const FLOAT32_FLUXES: std::ops::Range<f64> = 1e-18..1e18;

/// Parallel columns of observations. An alert has two parts, its history and itself; Gaia has one for each band.
pub(crate) struct Part {
    pub time: Column,
    pub clock: Clock,
    pub value: Column,
    pub error: Option<Column>,
    pub band: Option<Column>,
    pub brightness: Brightness,
    /// What its curves are converted to, if that is the other kind of brightness.
    pub output: Option<Brightness>,
    /// Says which survey or telescope each observation is from.
    pub source: Option<Column>,
    /// Whether `source` names segments, such as quarters, that are brought to one level.
    pub levels_sources: bool,
    /// Each row's own zero point, from which its flux is brought to that of `brightness`.
    pub zero_point: Option<Column>,
    pub band_zero_points: BTreeMap<String, f64>,
    pub cleaning: Cleaning,
    pub cuts: Vec<Filter>,
    /// Whether rows without an error are dropped. Survey pipelines give every measurement one; people may not.
    pub needs_error: bool,
    /// Holds for the rows whose magnitude is that of a negative difference.
    pub negative: Option<Filter>,
    /// What values and errors are multiplied by to be in one unit, which for magnitudes is `mag`.
    scales: (f64, f64),
    /// That unit, for fluxes that nothing in the file calibrates.
    pub flux_unit: Option<BrightnessUnit>,
    /// Whether magnitudes are turned into fluxes, with the sign that `negative` gives.
    pub is_signed: bool,
    /// Whether a model gets the fluxes at the size that they are stored in.
    gives_stored_flux: bool,
}

pub(crate) struct Filter {
    pub reason: String,
    pub any_of: Vec<Vec<(Column, Comparison)>>,
    pub drops_when: bool,
    /// It comes from `--where`, so `--strict` allows it to drop rows.
    pub is_selection: bool,
}

impl Part {
    pub(super) fn new(
        found: &Found<'_>,
        columns: &Columns,
        survey: &Survey,
        file_band: Option<&str>,
        options: &ReadOptions,
        warnings: &mut Vec<Warning>,
    ) -> Parsed<Self> {
        let (time, value) = (found.time, found.value);
        let own_entry = found.entry.filter(|_| found.is_preset_value);
        let mut error = error_column(found, columns, options)?;
        if let Some(column) = [Some(value), error].into_iter().flatten().find(|column| column.depth != time.depth) {
            let (a, b) = (
                format!("`{}` is {}", column.name, column.shown_type()),
                format!("`{}` is {}", time.name, time.shown_type()),
            );
            let mut problem = format!("column {a} but {b}; they must have one entry per observation each");
            if column.depth > time.depth {
                let option =
                    [["mag", "flux"][usize::from(found.is_flux)], "error"][usize::from(column.name != value.name)];
                problem += &format!(
                    ". If each cell has a number for each band or aperture, pick one, counted from 1: ‹{option}='{}[1]'›",
                    column.name
                );
            }
            return Err(Fault::new(problem));
        }
        check_kind(found)?;
        let scales = match scales(found, error) {
            Ok(scales) => scales,
            Err(problem) if options.model.errors || options.error.is_some() => return Err(Fault::new(problem)),
            Err(problem) => {
                warnings.push(("error unit", problem));
                error = None;
                (1.0, 1.0)
            }
        };
        if error.is_none() && options.model.errors {
            return Err(columns.fault(
                "this model needs uncertainties, and no column has a usual name for them; name it with ‹error›",
            ));
        }
        let band = band_column(found, columns, file_band, options)?;

        let (zero_point, zero_point_column) = zero_point(found, columns, options)?;
        let is_uncalibrated = found.is_flux && (zero_point.is_none() || options.zero_point.is_some());
        let (flux_unit, factor) = common_flux_unit(value, options).filter(|_| is_uncalibrated).unzip();
        let scales = factor.map_or(scales, |factor| (factor * scales.0, factor * scales.1));
        let band_zero_points = own_entry.filter(|_| options.zero_point.is_none());
        let band_zero_points = band_zero_points.map(|entry| entry.band_zero_points.clone()).unwrap_or_default();
        let brightness = if found.is_flux { Brightness::Flux { zero_point } } else { Brightness::Magnitude };
        // Which rows are dropped does not depend on the value of a zero point.
        let from = if band_zero_points.is_empty() { brightness } else { Brightness::Flux { zero_point: Some(0.0) } };
        let signed =
            own_entry.filter(|entry| entry.signed_flux).map(|entry| Brightness::Flux { zero_point: entry.zero_point });
        let output = output(signed.unwrap_or(from), value, options)?;
        let to = options.model.brightness.filter(|_| output == from).unwrap_or(output);
        let cleaning = Cleaning::new(from, to, options.sentinel).ok_or_else(|| {
            Fault::new(format!(
                "the flux `{}` must be converted, and its zero point is not known; give ‹zero_point›",
                value.name
            ))
        })?;

        let sign = own_entry.and_then(|entry| entry.negative.as_ref());
        let sign = sign.map(|condition| bind(condition, columns, &value.scope)).transpose()?;
        let negative = sign.and_then(|(any_of, _)| Filter::dropping("negative", any_of));
        let segment = columns.first(&survey.segment, None, "‹survey›")?.filter(|_| found.is_flux);
        let preset_offset = found.is_preset_time.then_some(survey.time_offset);
        let part = Self {
            clock: Clock::new(time, columns, preset_offset, options)?,
            time: time.clone(),
            value: value.clone(),
            error: error.cloned(),
            band,
            brightness,
            output: (output != from || signed.is_some()).then_some(output),
            source: segment.cloned(),
            levels_sources: segment.is_some(),
            zero_point: zero_point_column.cloned(),
            band_zero_points,
            cleaning: cleaning.needing_errors(options.model.errors).with_error_scale(scales.1),
            cuts: cuts(found, columns, survey, options, warnings)?,
            needs_error: !survey.is_none() && !survey.optional_errors && error.is_some(),
            negative,
            scales,
            flux_unit,
            is_signed: signed.is_some(),
            gives_stored_flux: to == Brightness::Flux { zero_point: None },
        };
        if let Some(column) = part.columns().find(|column| column.depth > time.depth) {
            let (name, kind) = (&column.name, column.shown_type());
            return Err(Fault::new(format!(
                "column `{name}` is {kind}, more than one entry per observation; name another"
            )));
        }
        Ok(part)
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        let filters = self.cuts.iter().chain(&self.negative);
        let tested = filters.flat_map(|filter| filter.any_of.iter().flatten().map(|(column, _)| column));
        [&self.time, &self.value]
            .into_iter()
            .chain(&self.error)
            .chain(&self.band)
            .chain(&self.zero_point)
            .chain(&self.source)
            .chain(tested)
    }

    /// Brings stored values and errors to the unit of `brightness`. Most need no change, and so no copy.
    pub fn calibrate<'a>(&self, values: &mut Cow<'a, [f64]>, errors: &mut Cow<'a, [f64]>) {
        for (numbers, scale) in [(values, self.scales.0), (errors, self.scales.1)] {
            if scale != 1.0 {
                numbers.to_mut().iter_mut().filter(|number| number.is_finite()).for_each(|number| *number *= scale);
            }
        }
    }

    /// Warnings based on a batch's first few times and values. `times` are as stored, and as MJD.
    pub fn warnings(&self, times: impl Iterator<Item = (f64, f64)>, values: &[f64]) -> impl Iterator<Item = Warning> {
        const ASKED: usize = 16;
        // ISO dates are skipped, as no origin applies to them. The largest time is the least likely placeholder.
        let times = times.filter(|(stored, _)| stored.is_finite() && *stored > 0.0).take(ASKED);
        let numbers = times.filter(|(stored, mjd)| self.clock.mjd(*stored) == *mjd);
        let time = numbers.map(|(stored, _)| stored).reduce(f64::max);
        let sizes = values.iter().map(|value| value.abs()).filter(|size| size.is_normal());
        let size = sizes.take(ASKED).reduce(f64::max).filter(|size| !FLOAT32_FLUXES.contains(size));
        let scale = size.filter(|_| self.gives_stored_flux).map(|size| {
            let text = format!(
                "`{}` holds values such as {size:e}, beyond what the models can square in float32; rescale them, or \
                 give ‹zero_point={:.0}› and ‹magnitudes›",
                self.value.name,
                2.5 * size.log10() + 15.0
            );
            ("flux scale", text)
        });
        time.and_then(|time| self.clock.warning(&self.time, time)).into_iter().chain(scale)
    }
}

impl Filter {
    /// `None` if there is nothing to test.
    fn dropping(reason: &str, any_of: Bound) -> Option<Self> {
        (!any_of.is_empty()).then(|| Self { reason: reason.to_owned(), any_of, drops_when: true, is_selection: false })
    }
}

/// Fails if a column is read as magnitudes but declared as a flux, or the reverse.
fn check_kind(found: &Found<'_>) -> Parsed<()> {
    let (name, Some(unit)) = (&found.value.name, &found.value.unit) else { return Ok(()) };
    let (read_as, option) = match (BrightnessUnit::parse(unit).base.as_str(), found.is_flux) {
        ("Jy", false) => ("magnitudes", "flux"),
        ("mag", true) => ("a flux", "mag"),
        _ => return Ok(()),
    };
    Err(Fault::new(format!(
        "`{name}` is in {}, so it cannot be read as {read_as}; give ‹{option}={name}›",
        quoted(unit)
    )))
}

/// What curves that measure `from` are converted to, so that all of a job's curves are of one kind.
fn output(from: Brightness, value: &Column, options: &ReadOptions) -> Parsed<Brightness> {
    let is_unlike = |like: &Brightness| (*like == Brightness::Magnitude) != (from == Brightness::Magnitude);
    let Some(like) =
        options.model.like.as_ref().map(Layout::kind).filter(|like| is_unlike(like) && !options.magnitudes)
    else {
        return Ok(if options.magnitudes { Brightness::Magnitude } else { from });
    };
    if Conversion::between(from, like).is_none() {
        let [own, other] =
            if like == Brightness::Magnitude { ["fluxes", "magnitudes"] } else { ["magnitudes", "fluxes"] };
        return Err(Fault::new(format!(
            "`{}` holds {own}, but the job began with {other}, and the fluxes have no known zero point; give \
             ‹zero_point›, or embed the two kinds apart",
            value.name
        )));
    }
    Ok(like.on_common_scale())
}

/// The unit that a flux is brought to, and the factor for that. It is the first input's, if this is a multiple of it.
fn common_flux_unit(value: &Column, options: &ReadOptions) -> Option<(BrightnessUnit, f64)> {
    let own = BrightnessUnit::parse(value.unit.as_deref()?);
    let first = options.model.like.as_ref().and_then(|like| like.flux_unit.as_ref());
    let common = first.filter(|first| first.base == own.base).unwrap_or(&own);
    Some((common.clone(), own.scale / common.scale))
}

/// The factors that bring the value and its error to one unit. Fails if their units are of different kinds.
fn scales(found: &Found<'_>, error: Option<&Column>) -> Result<(f64, f64), String> {
    let unit = |column: &Column| {
        let is_stated =
            |unit: &&str| unit.contains(|letter: char| letter.is_alphabetic() || letter == '%') && !is_missing(unit);
        column.unit.as_deref().filter(is_stated).map(BrightnessUnit::parse)
    };
    let value_unit = unit(found.value).filter(|unit| found.is_flux || unit.is_known());
    let value_unit = value_unit.or((!found.is_flux).then(|| BrightnessUnit::parse("mag")));
    let of_value = value_unit.as_ref().filter(|unit| unit.base == "mag").map_or(1.0, |unit| unit.scale);
    let (Some(value_unit), Some(error), Some(error_unit)) = (value_unit, error, error.and_then(unit)) else {
        return Ok((of_value, of_value));
    };
    if value_unit.base == error_unit.base {
        return Ok((of_value, of_value * error_unit.scale / value_unit.scale));
    }
    // Two unknown units may be one unit, as `e-/s` and `electron / s` are. Brackets in a name may hold any remark.
    if !(error_unit.is_known() || value_unit.is_known() && error.has_declared_unit) {
        return Ok((of_value, of_value));
    }
    Err(format!(
        "`{}` is in {}, so it is not used as the error of `{}`; name another with ‹error›, or give ‹error=none›",
        error.name,
        quoted(error.unit.as_deref().unwrap_or_default()),
        found.value.name
    ))
}

/// The zero point of the flux as models get it, and the column that holds each row's own.
fn zero_point<'a>(
    found: &Found<'_>,
    columns: &'a Columns,
    options: &ReadOptions,
) -> Parsed<(Option<f64>, Option<&'a Column>)> {
    if options.zero_point.is_some() || !found.is_flux {
        return Ok((options.zero_point, None));
    }
    let (value, scope) = (found.value, Some(&found.value.scope[..]));
    if let Some(declared) = value.unit.as_deref().and_then(|unit| BrightnessUnit::parse(unit).zero_point()) {
        return Ok((Some(declared), None));
    }
    let calibrated = found.entry.filter(|entry| entry.zero_point.is_some() || !entry.band_zero_points.is_empty());
    if let Some(entry) = calibrated.filter(|_| found.is_preset_value) {
        let Some(name) = &entry.zero_point_column else { return Ok((entry.zero_point, None)) };
        let column = columns.only(&[name], scope, "‹zero_point›")?;
        // A missing keyword leaves the preset's zero point. A missing column leaves the flux uncalibrated.
        let is_lost = column.is_none() && !name.starts_with("header.");
        return Ok((entry.zero_point.filter(|_| !is_lost), column));
    }
    // Beside a flux that is calibrated already, a zero point is that of the image.
    let is_calibrated = ["cal", "jy", "norm"].iter().any(|word| value.key.contains(word));
    let column = if is_calibrated { None } else { columns.usual(names::ZERO_POINT, scope, "‹zero_point›")? };
    let column = column.filter(|column| column.depth <= value.depth);
    Ok((column.map(|_| COMMON_ZERO_POINT), column))
}

/// Marked limits, then the preset's quality cuts, then the user's conditions.
fn cuts(
    found: &Found<'_>,
    columns: &Columns,
    survey: &Survey,
    options: &ReadOptions,
    warnings: &mut Vec<Warning>,
) -> Parsed<Vec<Filter>> {
    let value = found.value;
    let mut cuts: Vec<_> = limit_marks(found, columns).into_iter().collect();
    for cut in found.entry.iter().flat_map(|entry| &entry.cuts).filter(|_| !options.no_cuts) {
        let Some(condition) = cut.drop.as_ref().or(cut.keep.as_ref()) else { continue };
        let (mut any_of, absent) = bind(condition, columns, &value.scope)?;
        if let Some(name) = absent.filter(|_| !cut.optional) {
            warnings.push((
                "cut",
                format!("there is no column `{name}`, so that part of the {} quality cut is not made", survey.name),
            ));
        }
        if cut.binary_digits {
            any_of.iter_mut().flatten().for_each(|(_, comparison)| comparison.allow_binary_digits());
        }
        let default = || format!("{}{condition}", if cut.drop.is_some() { "" } else { "fails " });
        let filter = Filter::dropping(&cut.reason.clone().unwrap_or_else(default), any_of);
        cuts.extend(filter.map(|filter| Filter { drops_when: cut.drop.is_some(), ..filter }));
    }
    for condition in &options.conditions {
        let (any_of, absent) = bind(condition, columns, &value.scope)?;
        if let Some(name) = absent {
            let problem = format!("there is no column `{name}` beside `{}` for ‹where›; name another", value.name);
            return Err(columns.fault(&problem));
        }
        cuts.push(Filter { reason: format!("fails {condition}"), any_of, drops_when: false, is_selection: true });
    }
    Ok(cuts)
}

/// The test of the columns that mark a row as a limit: those with a usual name, and `l_mag` beside `mag`, as CDS has it.
fn limit_marks(found: &Found<'_>, columns: &Columns) -> Option<Filter> {
    let value = found.value;
    let mut keys = vec![format!("l{}", value.key), format!("{}limitflag", value.key)];
    // A preset knows its survey's marks; ASAS-SN's `limit` is the depth of the image.
    if !found.is_preset_value {
        keys.extend(names::LIMIT.iter().map(|name| names::key(name)));
    }
    let is_mark = |column: &&Column| {
        let is_beside = column.is_stored() && column.scope == value.scope && column.depth == value.depth;
        is_beside && keys.contains(&column.key)
    };
    let marks =
        columns.all.iter().filter(is_mark).map(|column| vec![(column.clone(), Comparison::is_set(&column.name))]);
    Filter::dropping("upper limit", marks.collect())
}

type Bound = Vec<Vec<(Column, Comparison)>>;

/// The comparisons whose columns exist, and the name of one that does not.
fn bind(condition: &Condition, columns: &Columns, scope: &[String]) -> Parsed<(Bound, Option<String>)> {
    let (mut any_of, mut absent) = (Vec::new(), None);
    for comparisons in &condition.any_of {
        let mut all_of = Vec::new();
        for comparison in comparisons {
            match columns.only(&[&comparison.column], Some(scope), "‹where›")? {
                Some(column) => all_of.push((column.clone(), comparison.clone())),
                None => absent = Some(comparison.column.clone()),
            }
        }
        any_of.extend((!all_of.is_empty()).then_some(all_of));
    }
    Ok((any_of, absent))
}

fn error_column<'a>(found: &Found<'a>, columns: &'a Columns, options: &ReadOptions) -> Parsed<Option<&'a Column>> {
    let scope = Some(&found.value.scope[..]);
    if let Some(name) = &options.error {
        return if is_off(name, columns) { Ok(None) } else { columns.given(name, scope, "‹error›").map(Some) };
    }
    if found.error.is_some() {
        return Ok(found.error);
    }
    if let Some(entry) = found.entry.filter(|_| found.is_preset_value) {
        return columns.first(&entry.error, scope, "‹error›");
    }
    let mut specific = names::errors_of(&found.value.key);
    let is_usual =
        |tiers: names::Tiers| tiers.iter().copied().flatten().any(|name| names::key(name) == found.value.key);
    specific.extend(names::MAG_ERROR.iter().filter(|_| is_usual(names::MAG)).map(|&name| name.to_owned()));
    specific.extend((found.value.key == "col2").then(|| "col3".to_owned()));
    let column = match columns.only(&specific, scope, "‹error›")? {
        // In a table with columns for each band, a general error column belongs to none of them.
        None if found.entry.is_none() && (found.band.is_none() || !found.value.scope.is_empty()) => {
            columns.only(names::ERROR, scope, "‹error›")?
        }
        column => column,
    };
    let described = || {
        let ucd = format!("stat.error;{}", found.value.ucd.as_ref()?.split(';').next()?);
        columns.with_ucd(&ucd, "‹error›").ok()?
    };
    Ok(column.or_else(described).filter(|column| column.scope == found.value.scope))
}

fn band_column(
    found: &Found<'_>,
    columns: &Columns,
    file_band: Option<&str>,
    options: &ReadOptions,
) -> Parsed<Option<Column>> {
    let scope = Some(&found.value.scope[..]);
    let label = found.band.or_else(|| found.entry?.band_label.as_deref()).or(file_band);
    let band = match (&options.band, label) {
        (Some(name), _) if is_off(name, columns) => None,
        (Some(name), _) => Some(columns.given(name, scope, "‹band›")?.clone()),
        (None, Some(label)) => Some(Column::constant(&format!("always {label}"), label, false)),
        (None, None) => match columns.first(found.entry.map_or(&[], |entry| &entry.band), scope, "‹band›")? {
            None => {
                let described = || names::BAND_UCDS.iter().find_map(|ucd| columns.with_ucd(ucd, "‹band›").transpose());
                columns.usual(names::BAND, scope, "‹band›").transpose().or_else(described).transpose()?.cloned()
            }
            listed => listed.cloned(),
        },
    };
    if band.is_none() && !(options.bands.is_empty() && options.model.bands.is_empty()) {
        return Err(columns.fault("bands are needed, and no column has a usual name for them; name it with ‹band›"));
    }
    Ok(band)
}
