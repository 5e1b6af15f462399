//! The columns and rules for one set of observations.

use std::collections::BTreeMap;

use lcembed_curves::{Brightness, Cleaning};

use super::columns::{Column, Columns, Source};
use super::recognise::Found;
use super::{TimeUnit, is_off, names};
use crate::error::{Fault, Parsed};
use crate::survey::{Comparison, Survey};
use crate::{Condition, ReadOptions};

/// Parallel columns of observations. An alert has two parts, its history and itself; Gaia has one for each band.
pub(crate) struct Part {
    pub time: Column,
    pub clock: Clock,
    pub value: Column,
    pub error: Option<Column>,
    pub band: Option<Column>,
    pub brightness: Brightness,
    /// Each row's own zero point, from which its flux is brought to that of `brightness`.
    pub zero_point: Option<Column>,
    pub band_zero_points: BTreeMap<String, f64>,
    pub cleaning: Cleaning,
    pub cuts: Vec<Filter>,
}

pub(crate) struct Filter {
    pub reason: String,
    pub any_of: Vec<Vec<(Column, Comparison)>>,
    pub drops_when: bool,
    /// Asked for with `--where`, so no matter for `--strict`.
    pub is_selection: bool,
}

/// From stored times to MJD.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    pub per_day: f64,
    pub offset: f64,
    detects_jd: bool,
    /// Only the column's name says what the times are, and it says dates.
    pub expects_dates: bool,
}

impl Clock {
    const JD_OF_MJD_ZERO: f64 = 2_400_000.5;

    pub fn mjd(&self, time: f64) -> f64 {
        if self.detects_jd && (2_400_000.0..2_600_000.0).contains(&time) {
            time - Self::JD_OF_MJD_ZERO
        } else {
            time / self.per_day + self.offset
        }
    }

    fn new(found: &Found<'_>, columns: &Columns, survey: &Survey, options: &ReadOptions) -> Self {
        let keyword = |name: &str| match &columns.named(&format!("header.{name}")).next()?.source {
            Source::Constant(value) if found.time.key == "time" => Some(value),
            _ => None,
        };
        let number = |name: &str| keyword(name)?.parse::<f64>().ok();
        let reference = |name: &str| {
            let split = number(&format!("{name}I")).map(|whole| (whole, number(&format!("{name}F")).unwrap_or(0.0)));
            split.or(number(name).map(|whole| (whole, 0.0)))
        };
        let unit = |text: &String| text.parse::<TimeUnit>().ok();
        let declared = found.time.unit.as_ref().and_then(unit).or_else(|| keyword("TIMEUNIT").and_then(unit));
        let per_day = options.time_unit.or(declared).map_or(1.0, |unit| unit.per_day);
        let from_jd = reference("BJDREF").or_else(|| reference("JDREF"));
        let from_header = from_jd.map(|(whole, part)| whole - Self::JD_OF_MJD_ZERO + part);
        let from_header = from_header.or_else(|| reference("MJDREF").map(|(whole, part)| whole + part));
        let from_name = match found.time.key.as_str() {
            _ if found.is_preset_time => survey.time_offset,
            "btjd" => 56_999.5,
            "bkjd" => 54_832.5,
            _ => 0.0,
        };
        let offset = options.time_offset.or(from_header).unwrap_or(from_name);
        let detects_jd = options.time_offset.is_none() && per_day == 1.0;
        let is_named_date = found.time.key.contains("date") || found.time.key == "timestamp";
        Self { per_day, offset, detects_jd, expects_dates: is_named_date && detects_jd && declared.is_none() }
    }
}

impl Part {
    pub(super) fn new(
        found: &Found<'_>,
        columns: &Columns,
        survey: &Survey,
        file_band: Option<&str>,
        options: &ReadOptions,
        warnings: &mut Vec<(&'static str, String)>,
    ) -> Parsed<Self> {
        let (time, value) = (found.time, found.value);
        let own_entry = found.entry.filter(|_| found.is_preset_value);
        let error = error_column(found, columns, options)?;
        if let Some(column) = [Some(value), error].into_iter().flatten().find(|column| column.depth != time.depth) {
            let (a, b) = (
                format!("`{}` is {}", column.name, column.shown_type()),
                format!("`{}` is {}", time.name, time.shown_type()),
            );
            return Err(Fault::new(format!("column {a} but {b}; they must have one entry per observation each")));
        }
        if error.is_none() && options.model.errors {
            return Err(columns.fault(
                "this model needs uncertainties, and no column has a usual name for them; name it with --error",
            ));
        }
        let band = band_column(found, columns, file_band, options)?;

        let zero_point =
            own_entry.and_then(|entry| entry.zero_point).or(value.unit.as_deref().and_then(names::zero_point_of));
        let own_entry = own_entry.filter(|_| options.zero_point.is_none());
        let by_row = own_entry.and_then(|entry| entry.zero_point_column.as_ref());
        let zero_point_column =
            by_row.map(|name| columns.only(&[name], Some(&value.scope), "--zero-point")).transpose()?.flatten();
        // A keyword only overrides the usual zero point; without its column, a row's flux is uncalibrated.
        let is_lost = by_row.is_some_and(|name| !name.starts_with("header.")) && zero_point_column.is_none();
        let zero_point = options.zero_point.or(zero_point.filter(|_| !is_lost));
        let band_zero_points = own_entry.map(|entry| entry.band_zero_points.clone()).unwrap_or_default();
        let brightness = if found.is_flux { Brightness::Flux { zero_point } } else { Brightness::Magnitude };
        // Which rows are dropped does not depend on the value of a zero point.
        let from = if band_zero_points.is_empty() { brightness } else { Brightness::Flux { zero_point: Some(0.0) } };
        let to = if options.magnitudes { Brightness::Magnitude } else { options.model.brightness.unwrap_or(from) };
        let cleaning = Cleaning::new(from, to, options.sentinel).ok_or_else(|| {
            Fault::new(format!(
                "the flux `{}` must be converted, and its zero point is not known; give --zero-point",
                value.name
            ))
        })?;

        let mut cuts = Vec::new();
        for cut in found.entry.iter().flat_map(|entry| &entry.cuts).filter(|_| !options.no_cuts) {
            let Some(condition) = cut.drop.as_ref().or(cut.keep.as_ref()) else { continue };
            let (any_of, absent) = bind(condition, columns, &value.scope)?;
            if let Some(name) = absent.filter(|_| !cut.optional) {
                warnings.push((
                    "cut",
                    format!("there is no column `{name}`, so that part of the {} quality cut is not made", survey.name),
                ));
            }
            let default = || format!("{}{condition}", if cut.drop.is_some() { "" } else { "fails " });
            let reason = cut.reason.clone().unwrap_or_else(default);
            cuts.extend((!any_of.is_empty()).then_some(Filter {
                reason,
                any_of,
                drops_when: cut.drop.is_some(),
                is_selection: false,
            }));
        }
        for condition in &options.conditions {
            let (any_of, absent) = bind(condition, columns, &value.scope)?;
            if let Some(name) = absent {
                return Err(columns
                    .fault(&format!("there is no column `{name}` beside `{}` for --where; name another", value.name)));
            }
            cuts.push(Filter { reason: format!("fails {condition}"), any_of, drops_when: false, is_selection: true });
        }
        let part = Self {
            clock: Clock::new(found, columns, survey, options),
            time: time.clone(),
            value: value.clone(),
            error: error.cloned(),
            band,
            brightness,
            zero_point: zero_point_column.cloned(),
            band_zero_points,
            cleaning: cleaning.needing_errors(options.model.errors),
            cuts,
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
        let tested = self.cuts.iter().flat_map(|cut| cut.any_of.iter().flatten().map(|(column, _)| column));
        [&self.time, &self.value].into_iter().chain(&self.error).chain(&self.band).chain(&self.zero_point).chain(tested)
    }
}

type Bound = Vec<Vec<(Column, Comparison)>>;

/// The comparisons whose columns exist, and the name of one that does not.
fn bind(condition: &Condition, columns: &Columns, scope: &[String]) -> Parsed<(Bound, Option<String>)> {
    let (mut any_of, mut absent) = (Vec::new(), None);
    for comparisons in &condition.any_of {
        let mut all_of = Vec::new();
        for comparison in comparisons {
            match columns.only(&[&comparison.column], Some(scope), "--where")? {
                Some(column) => all_of.push((column.clone(), comparison.clone())),
                None => absent = Some(comparison.column.clone()),
            }
        }
        any_of.extend((!all_of.is_empty()).then_some(all_of));
    }
    Ok((any_of, absent))
}

fn error_column<'a>(found: &Found<'_>, columns: &'a Columns, options: &ReadOptions) -> Parsed<Option<&'a Column>> {
    let scope = Some(&found.value.scope[..]);
    if let Some(name) = &options.error {
        return if is_off(name, columns) { Ok(None) } else { columns.given(name, scope, "--error").map(Some) };
    }
    if let Some(entry) = found.entry.filter(|_| found.is_preset_value) {
        return columns.first(&entry.error, scope, "--error");
    }
    let mut specific = names::errors_of(&found.value.key);
    let is_usual =
        |tiers: names::Tiers| tiers.iter().copied().flatten().any(|name| names::key(name) == found.value.key);
    specific.extend(names::MAG_ERROR.iter().filter(|_| is_usual(names::MAG)).map(|&name| name.to_owned()));
    specific.extend((found.value.key == "col2").then(|| "col3".to_owned()));
    let column = match columns.only(&specific, scope, "--error")? {
        None if found.entry.is_none() => columns.only(names::ERROR, scope, "--error")?,
        column => column,
    };
    Ok(column.filter(|column| column.scope == found.value.scope))
}

fn band_column(
    found: &Found<'_>,
    columns: &Columns,
    file_band: Option<&str>,
    options: &ReadOptions,
) -> Parsed<Option<Column>> {
    let scope = Some(&found.value.scope[..]);
    let band = match (&options.band, found.entry.and_then(|entry| entry.band_label.as_deref()).or(file_band)) {
        (Some(name), _) if is_off(name, columns) => None,
        (Some(name), _) => Some(columns.given(name, scope, "--band")?.clone()),
        (None, Some(label)) => Some(Column::constant(&format!("always {label}"), label, false)),
        (None, None) => match columns.first(found.entry.map_or(&[], |entry| &entry.band), scope, "--band")? {
            None => columns.usual(names::BAND, scope, "--band")?.cloned(),
            listed => listed.cloned(),
        },
    };
    if band.is_none() && !(options.bands.is_empty() && options.model.bands.is_empty()) {
        return Err(columns.fault("bands are needed, and no column has a usual name for them; name it with --band"));
    }
    Ok(band)
}
