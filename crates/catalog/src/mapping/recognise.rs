//! Which preset a file belongs to, and which of its kinds of curve to read.

use std::sync::LazyLock;

use super::columns::{Column, Columns, nest_key, split_name};
use super::wide;
use crate::error::{Fault, Parsed};
use crate::formats::ColumnGuess;
use crate::names::{self, key};
use crate::survey::{BUILT_IN, CurveColumns, NONE, Signature, Survey};
use crate::{Condition, Input, ReadOptions};

/// In a preset's `within`: every nest, each named after its band.
const ANY_NEST: &str = "*";

/// The time and value columns of one set of observations, with the preset's entry for the rest.
pub(super) struct Found<'a> {
    pub entry: Option<&'a CurveColumns>,
    pub time: &'a Column,
    pub value: &'a Column,
    pub is_flux: bool,
    /// Whether the value is the preset's own, so that its error and zero point apply.
    pub is_preset_value: bool,
    pub is_preset_time: bool,
    /// The band and its errors, in a table that keeps each band apart.
    pub band: Option<&'a str>,
    pub error: Option<&'a Column>,
}

impl<'a> Found<'a> {
    /// Columns that no preset lists.
    pub fn unlisted(time: &'a Column, value: &'a Column, is_flux: bool) -> Self {
        Self {
            entry: None,
            time,
            value,
            is_flux,
            is_preset_value: false,
            is_preset_time: false,
            band: None,
            error: None,
        }
    }
}

pub(super) struct Recognised<'a> {
    pub survey: &'a Survey,
    pub curve: Option<&'a str>,
    /// How to ask for the other kinds of curve that the file holds.
    pub others: Vec<String>,
    pub parts: Vec<Found<'a>>,
    /// Whether the columns were chosen by their places alone.
    pub is_by_position: bool,
}

impl Signature {
    /// Tests all but its columns.
    fn matches(&self, columns: &Columns, input: &Input) -> bool {
        let is_keyword = |(name, value): (&String, &String)| {
            columns.keyword(name).is_some_and(|found| found.eq_ignore_ascii_case(value))
        };
        self.keywords.iter().all(is_keyword)
            && self.file_prefix.as_deref().is_none_or(|prefix| file_prefixes(input).contains(&prefix))
            && self.folder.as_ref().is_none_or(|folder| input.folder_name().as_ref() == Some(folder))
    }
}

/// Those of the presets' prefixes that the file's name has.
pub(super) fn file_prefixes(input: &Input) -> Vec<&'static str> {
    static PREFIXES: LazyLock<Vec<(&str, String)>> = LazyLock::new(|| {
        let all = BUILT_IN.iter().flat_map(|survey| &survey.detect).filter_map(|sign| sign.file_prefix.as_deref());
        all.map(|prefix| (prefix, key(prefix))).collect()
    });
    let name = key(input.file_name());
    PREFIXES.iter().filter(|(_, key)| name.starts_with(key)).map(|&(prefix, _)| prefix).collect()
}

/// The columns called `value` that have one of `times` in the same nest.
fn beside<'a>(columns: &'a Columns, value: &str, times: &[impl AsRef<str>]) -> Vec<&'a Column> {
    let has_time =
        |value: &&Column| times.iter().any(|time| columns.named(time.as_ref()).any(|time| time.scope == value.scope));
    columns.named(value).filter(has_time).collect()
}

/// The value columns of a preset's entry that the file holds.
fn held<'a>(entry: &CurveColumns, columns: &'a Columns, options: &ReadOptions) -> Vec<&'a Column> {
    let values = beside(columns, entry.value(), options.time.as_ref().map_or(&entry.time[..], std::slice::from_ref));
    let inside = |nest: &String| {
        let nest: Vec<_> = nest.split('.').filter(|name| !name.is_empty()).map(nest_key).collect();
        let is_same = |(own, wanted): (&String, &String)| own == wanted || wanted == ANY_NEST;
        values
            .iter()
            .copied()
            .filter(move |value| value.scope.len() == nest.len() && value.scope.iter().zip(&nest).all(is_same))
    };
    let values = if entry.within.is_empty() { values.clone() } else { entry.within.iter().flat_map(inside).collect() };
    let has_sign = |value: &&Column| {
        let mut signs = entry.negative.iter().filter(|_| entry.signed_flux).flat_map(Condition::columns);
        signs.all(|name| columns.named(name).any(|sign| sign.scope == value.scope))
    };
    if values.iter().all(has_sign) { values } else { Vec::new() }
}

fn detect(columns: &Columns, input: &Input, options: &ReadOptions) -> Option<&'static Survey> {
    let fits = |sign: &Signature| sign.columns.iter().all(|name| columns.has(name)) && sign.matches(columns, input);
    let holds = |survey: &Survey| survey.curve.iter().any(|entry| !held(entry, columns, options).is_empty());
    BUILT_IN.iter().find(|survey| survey.detect.iter().any(fits) && holds(survey))
}

pub(super) fn recognise<'a>(columns: &'a Columns, input: &Input, options: &'a ReadOptions) -> Parsed<Recognised<'a>> {
    let survey = options.survey.as_ref().or_else(|| detect(columns, input, options)).unwrap_or(&NONE);
    let mut kinds: Vec<&str> = survey.curve.iter().map(|entry| entry.name.as_str()).collect();
    kinds.dedup();
    if let Some(name) = options.curve.as_deref().filter(|name| !kinds.contains(name)) {
        let kinds = if kinds.is_empty() { "none: use ‹mag› or ‹flux›".to_owned() } else { kinds.join(", ") };
        return Err(Fault::new(format!("preset {} has no ‹curve› `{name}`; it has {kinds}", survey.name)));
    }
    let user_value = options.mag.as_ref().or(options.flux.as_ref());
    let entries = |kind: &'a str| survey.curve.iter().filter(move |entry| entry.name == kind);
    let is_held = |kind: &&'a str| entries(kind).any(|entry| !held(entry, columns, options).is_empty());

    for &kind in kinds.iter().filter(|&&kind| options.curve.as_deref().is_none_or(|name| name == kind)) {
        let mut parts = Vec::new();
        for entry in
            entries(kind).filter(|entry| user_value.is_none() || entry.flux.is_some() == options.flux.is_some())
        {
            // A user who names the magnitude, and no kind of curve, gets magnitudes.
            if entry.signed_flux && user_value.is_some() && options.curve.is_none() {
                continue;
            }
            let mut values = held(entry, columns, options);
            values.retain(|value| {
                user_value.is_none_or(|name| columns.named(name).any(|named| std::ptr::eq(named, *value)))
            });
            if entry.within.is_empty() && values.len() > 1 {
                values = vec![one_of(
                    columns,
                    values,
                    entry.value(),
                    if entry.flux.is_some() { "‹flux›" } else { "‹mag›" },
                )?];
            }
            for value in values {
                parts.push(preset_part(columns, entry, value, options)?);
            }
        }
        // If no alert has a history, that nest has the type null and no columns. It still counts as present.
        let is_empty_nest = options.curve.is_some()
            && entries(kind)
                .flat_map(|entry| &entry.within)
                .any(|nest| columns.named(nest).any(|column| column.data_type.is_null()));
        if !parts.is_empty() || is_empty_nest {
            let others = kinds.iter().copied().filter(is_held).filter(|other| *other != kind);
            let others = others.map(|other| format!("‹curve={other}›")).collect();
            return Ok(Recognised { survey, curve: Some(kind), others, parts, is_by_position: false });
        }
    }
    if !survey.is_none() && user_value.is_none() {
        let entry = survey.curve.iter().find(|entry| options.curve.as_ref().is_none_or(|name| *name == entry.name));
        let (time, value) = entry.map_or((String::new(), ""), |entry| (entry.time.join("` or `"), entry.value()));
        let sign = entry.filter(|entry| entry.signed_flux).and_then(|entry| entry.negative.as_ref()?.columns().next());
        let sign = sign.map(|name| format!(", with `{name}` beside them")).unwrap_or_default();
        let problem = format!("preset {} needs the columns `{time}` and `{value}`{sign}", survey.name);
        return Err(columns
            .fault(&format!("{problem}; choose another ‹survey› or ‹curve›, or name ‹time› and ‹mag› or ‹flux›")));
    }
    unlisted(columns, survey, options)
}

/// Among columns of one name, the one with exactly that spelling.
fn one_of<'a>(columns: &Columns, mut values: Vec<&'a Column>, name: &str, option: &str) -> Parsed<&'a Column> {
    if values.iter().any(|value| value.name == name) {
        values.retain(|value| value.name == name);
    }
    if let [value] = values[..] { Ok(value) } else { Err(columns.ambiguous(&values, option)) }
}

fn preset_part<'a>(
    columns: &'a Columns,
    entry: &'a CurveColumns,
    value: &'a Column,
    options: &ReadOptions,
) -> Parsed<Found<'a>> {
    let scope = Some(&value.scope[..]);
    let time = match &options.time {
        Some(name) => columns.given(name, scope, "‹time›")?,
        None => columns.first(&entry.time, scope, "‹time›")?.ok_or_else(|| no_time(columns))?,
    };
    let is_preset_time = entry.time.iter().any(|name| split_name(name).1 == time.key);
    let band = wide::nest_name(value).filter(|_| entry.within.iter().any(|nest| nest.ends_with(ANY_NEST)));
    let is_flux = entry.flux.is_some();
    Ok(Found {
        entry: Some(entry),
        is_preset_value: true,
        is_preset_time,
        band,
        ..Found::unlisted(time, value, is_flux)
    })
}

fn no_time(columns: &Columns) -> Fault {
    columns.fault("no column has a usual name for the time; name it with ‹time›")
}

/// Three unnamed columns are always read as time, magnitude and error. Other counts need plausible first rows.
fn reads_by_position(columns: &Columns) -> bool {
    let count = columns.all.iter().filter(|column| column.is_stored()).count();
    let looks_right = columns.all.get(1).is_some_and(|second| second.guess == Some(ColumnGuess::Magnitude));
    columns.are_unnamed() && (count == 3 || looks_right)
}

/// The search for value columns that no preset lists.
struct Search<'a, 'b> {
    columns: &'a Columns,
    times: Vec<&'b str>,
}

impl<'a> Search<'a, '_> {
    /// One column of these names, or one for each band. Those with a time beside them come first.
    fn among(&self, names: &[&str], exact: &str, option: &str) -> Parsed<Vec<&'a Column>> {
        let mut values: Vec<_> = names.iter().flat_map(|name| beside(self.columns, name, &self.times)).collect();
        if values.is_empty() {
            values = names.iter().flat_map(|name| self.columns.named(name)).collect();
        }
        if values.len() <= 1 || wide::of_structs(&values).is_some() {
            return Ok(values);
        }
        Ok(vec![one_of(self.columns, values, exact, option)?])
    }

    fn usual(&self, tiers: names::Tiers, option: &str) -> Parsed<Vec<&'a Column>> {
        let mut found = tiers.iter().map(|names| self.among(names, "", option));
        found.find(|values| !values.as_ref().is_ok_and(Vec::is_empty)).unwrap_or(Ok(Vec::new()))
    }

    fn given(&self, name: &str, option: &str) -> Parsed<Vec<&'a Column>> {
        let values = self.among(&[name], name, option)?;
        if values.is_empty() { Ok(vec![self.columns.given(name, None, option)?]) } else { Ok(values) }
    }
}

/// Value columns that no preset lists: the user's, or those with a usual name.
fn unlisted<'a>(columns: &'a Columns, survey: &'a Survey, options: &ReadOptions) -> Parsed<Recognised<'a>> {
    let preset_times = survey.curve.iter().flat_map(|entry| &entry.time).map(String::as_str);
    let usual_times = names::TIME.iter().copied().flatten().copied();
    let times = options.time.as_deref().map_or_else(|| preset_times.chain(usual_times).collect(), |name| vec![name]);
    let search = Search { columns, times };
    let mut found = Recognised { survey, curve: None, others: Vec::new(), parts: Vec::new(), is_by_position: false };
    let asked = options.mag.as_ref().or(options.flux.as_ref());
    if asked.is_some_and(|name| columns.named(name).next().is_none()) {
        found.parts = wide::in_columns(columns, options)?;
        if !found.parts.is_empty() {
            return Ok(found);
        }
    }
    let (values, is_flux) = match (&options.mag, &options.flux) {
        (Some(name), _) => (search.given(name, "‹mag›")?, false),
        (None, Some(name)) => (search.given(name, "‹flux›")?, true),
        (None, None) if reads_by_position(columns) => {
            found.is_by_position = true;
            (vec![&columns.all[1]], false)
        }
        (None, None) => {
            let (mags, fluxes) = (search.usual(names::MAG, "‹mag›")?, search.usual(names::FLUX, "‹flux›"));
            let flux = fluxes.as_ref().ok().and_then(|fluxes| fluxes.first());
            // A mean magnitude may stand beside a nest of fluxes.
            if mags.first().is_none_or(|mag| flux.is_some_and(|flux| flux.depth > mag.depth)) {
                (fluxes?, true)
            } else {
                let name = flux.map(|flux| if mags.len() > 1 { &flux.key } else { &flux.name });
                found.others.extend(name.map(|name| format!("‹flux={name}›")));
                (mags, false)
            }
        }
    };
    let bands = wide::of_structs(&values).unwrap_or_default();
    for (index, value) in values.into_iter().enumerate() {
        let part = unlisted_part(columns, survey, value, is_flux, options)?;
        found.parts.push(Found { band: bands.get(index).copied(), ..part });
    }
    if found.parts.is_empty() {
        found.parts = wide::in_columns(columns, options)?;
    }
    for (ucd, option, is_flux) in [(names::MAG_UCD, "‹mag›", false), (names::FLUX_UCD, "‹flux›", true)] {
        if found.parts.is_empty()
            && let Some(value) = columns.with_ucd(ucd, option)?
        {
            found.parts.push(unlisted_part(columns, survey, value, is_flux, options)?);
        }
    }
    if found.parts.is_empty() {
        let problem = "no column has a usual name for the brightness; name it with ‹mag› or ‹flux›, or give ‹survey›";
        return Err(columns.fault(problem));
    }
    Ok(found)
}

fn unlisted_part<'a>(
    columns: &'a Columns,
    survey: &'a Survey,
    value: &'a Column,
    is_flux: bool,
    options: &ReadOptions,
) -> Parsed<Found<'a>> {
    let scope = Some(&value.scope[..]);
    // A preset that keeps each band in columns of its own cannot say which band an unlisted column is.
    let is_beside = |entry: &&CurveColumns| held(entry, columns, options).iter().any(|held| held.scope == value.scope);
    let is_single = |entry: &&CurveColumns| survey.curve.iter().filter(|other| other.name == entry.name).count() == 1;
    let entry = survey.curve.iter().filter(is_single).find(is_beside).or(survey.curve.iter().find(is_single));
    let listed = entry.map(|entry| columns.first(&entry.time, scope, "‹time›")).transpose()?.flatten();
    let time = match (&options.time, listed) {
        (Some(name), _) => columns.given(name, scope, "‹time›")?,
        (None, Some(time)) => time,
        (None, None) if reads_by_position(columns) => &columns.all[0],
        (None, None) => columns.usual_time(scope)?.ok_or_else(|| no_time(columns))?,
    };
    let is_preset_time = survey.curve.iter().flat_map(|entry| &entry.time).any(|name| split_name(name).1 == time.key);
    Ok(Found { entry, is_preset_time, ..Found::unlisted(time, value, is_flux) })
}
