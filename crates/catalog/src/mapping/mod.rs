//! Which columns of a table are the light curves: the user's choice, else a preset's, else the usual names.

mod clock;
mod columns;
mod ignored;
mod last_plan;
mod part;
mod recognise;
mod wide;

use columns::Columns;
pub(crate) use columns::{Column, Source};
pub(crate) use last_plan::LastPlan;
use lcembed_curves::Brightness;
pub(crate) use part::{Filter, Part};
use recognise::Recognised;
use serde::Serialize;

use crate::error::{Fault, Parsed};
use crate::formats::{InputTable, Selection};
use crate::units::BrightnessUnit;
use crate::{Input, ReadOptions, Survey, names};

/// A warning's kind and text. Only the first of each kind is shown.
pub(crate) type Warning = (&'static str, String);

pub(crate) struct Mapping {
    pub survey: Survey,
    pub id: Column,
    pub keep: Vec<Column>,
    pub period: Option<Column>,
    pub parts: Vec<Part>,
    pub layout: Layout,
    pub warnings: Vec<Warning>,
}

/// What was recognised in a file.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Layout {
    pub format: &'static str,
    /// The preset's name, or `none`.
    pub survey: String,
    /// The preset's [`Survey::revision`].
    pub survey_revision: u32,
    pub title: String,
    pub note: Option<String>,
    pub curve: Option<String>,
    /// The options that read the file's other kinds of curve.
    pub other_curves: Vec<String>,
    /// `None` when the id is the file's name.
    pub id: Option<String>,
    pub time: Vec<String>,
    pub value: Vec<String>,
    pub error: Vec<String>,
    pub band: Vec<String>,
    /// `magnitude` or `flux`.
    pub brightness: &'static str,
    /// The same for the curves, after any conversion.
    pub embedded_as: &'static str,
    pub zero_points: Vec<f64>,
    /// The unit of fluxes that nothing in the file calibrates, after any conversion.
    #[serde(skip)]
    pub flux_unit: Option<BrightnessUnit>,
    /// The columns that hold each row's own zero point, from which its flux is brought to `zero_points`.
    pub zero_point_columns: Vec<String>,
    /// The column that says which differences are negative.
    pub sign: Option<String>,
    /// Whether the file has no header, and its first columns were taken for time, magnitude and error.
    pub is_by_position: bool,
    pub time_offset: f64,
    pub cuts: Vec<String>,
}

/// The name of the id "column" of a file that has none.
const FILE_NAME: &str = "file name";

/// `--band none`, unless a column is called so.
fn is_off(name: &str, columns: &Columns) -> bool {
    name == "none" && !columns.has(name)
}

impl Mapping {
    pub fn new(table: &InputTable, input: &Input, options: &ReadOptions) -> Parsed<Self> {
        let mut columns = Columns::of(table, input);
        let count = columns.all.iter().filter(|column| column.is_stored()).count();
        if count > options.limits.columns {
            return Err(Fault::over_limit(count, "columns", options.limits.columns, "‹max_columns›"));
        }
        columns.add_elements(options);
        let found = recognise::recognise(&columns, input, options)?;
        let mut warnings = table.warnings.clone();
        let (stem, file_band) = split_band(input, found.survey, found.is_by_position);
        let part = |part| Part::new(part, &columns, found.survey, file_band, options, &mut warnings);
        let mut parts = found.parts.iter().map(part).collect::<Parsed<Vec<_>>>()?;

        let id = id_column(&columns, &found, table, input, options)?
            .cloned()
            .unwrap_or_else(|| Column::constant(FILE_NAME, stem, false));
        if found.survey.is_none() {
            if id.name == FILE_NAME && options.id.is_none() {
                warnings.extend(ignored::id(&columns, &parts));
            }
            warnings.extend(ignored::flags(&columns, &parts, options));
            warnings.extend(ignored::band(&columns, &parts, options));
        }
        if let Some(source) = ignored::observer(&columns, &parts, options).filter(|source| source.source != id.source) {
            parts
                .iter_mut()
                .filter(|part| {
                    part.source.is_none()
                        && source.depth <= part.time.depth
                        && part.value.scope.starts_with(&source.scope)
                })
                .for_each(|part| part.source = Some(source.clone()));
        }
        if parts.iter().any(|part| id.depth > part.time.depth) {
            return Err(Fault::new(format!("the id `{}` is {}; pick another with ‹id›", id.name, id.shown_type())));
        }
        let of_object = |name: &String, option: &str| {
            let column = columns.given(name, None, option)?;
            if column.depth > id.depth {
                let problem = format!(
                    "{option} takes one value for each object, but `{}` is {}",
                    column.name,
                    column.shown_type()
                );
                return Err(Fault::new(problem));
            }
            Ok(column.clone())
        };
        let keep = options.keep.iter().map(|name| of_object(name, "‹keep›")).collect::<Parsed<_>>()?;
        let period = options.period_column.as_ref().map(|(name, option)| of_object(name, &option.to_string()));
        let period = period.transpose()?;
        let layout = Layout::new(table, &found, &id, &parts);
        Ok(Self { survey: found.survey.clone(), id, keep, period, parts, layout, warnings })
    }

    pub fn is_named_after_file(&self) -> bool {
        self.id.name == FILE_NAME
    }

    /// For reading the objects alone.
    pub fn without_parts(&self) -> Self {
        Self {
            survey: self.survey.clone(),
            id: self.id.clone(),
            keep: self.keep.clone(),
            period: self.period.clone(),
            parts: Vec::new(),
            layout: self.layout.clone(),
            warnings: self.warnings.clone(),
        }
    }

    /// The id column, which in a file that has none is the file's own name.
    pub fn id_in(&self, input: &Input) -> Column {
        if !self.is_named_after_file() {
            return self.id.clone();
        }
        let band = self.parts.iter().find_map(|part| part.band.as_ref());
        let prefix = input.id_prefix(band.map(|band| (band.name.as_str(), band.constant_value())));
        let (stem, _) = split_band(input, &self.survey, self.layout.is_by_position);
        Column::constant(FILE_NAME, &(prefix + stem), false)
    }

    pub fn selection(&self) -> Selection {
        let columns = self.parts.iter().flat_map(Part::columns).chain([&self.id]).chain(&self.keep).chain(&self.period);
        let mut selection = Selection::default();
        for column in
            columns.flat_map(|column| [Some(column), column.addend.as_deref(), column.mask.as_deref()]).flatten()
        {
            if let Source::Stored { root, leaf } = column.source {
                selection.roots.push(root);
                selection.leaves.push(leaf);
            }
        }
        for indices in [&mut selection.roots, &mut selection.leaves] {
            indices.sort_unstable();
            indices.dedup();
        }
        selection
    }
}

/// The object and the band in a path such as `star.I.dat` or `I/star.dat`.
fn split_band<'a>(input: &'a Input, survey: &'a Survey, is_by_position: bool) -> (&'a str, Option<&'a str>) {
    let stem = input.stem();
    let (bands, joints): (Vec<&str>, &[char]) = if is_by_position {
        // Such files are often laid out as OGLE's are. `V_I` could be a name, so only a dot counts.
        (vec!["I", "V"], &['.'])
    } else {
        (survey.file_bands.iter().map(String::as_str).collect(), &['.', '_', '-'])
    };
    let in_name = |band: &&'a str| Some((stem.strip_suffix(band)?.strip_suffix(joints)?, Some(*band)));
    bands.iter().find_map(in_name).unwrap_or_else(|| {
        (stem, input.folder_name().and_then(|folder| bands.iter().copied().find(|band| *band == folder)))
    })
}

fn id_column<'a>(
    columns: &'a Columns,
    found: &Recognised<'_>,
    table: &InputTable,
    input: &Input,
    options: &ReadOptions,
) -> Parsed<Option<&'a Column>> {
    if let Some(name) = &options.id {
        return if is_off(name, columns) { Ok(None) } else { columns.given(name, None, "‹id›").map(Some) };
    }
    if let Some(name) = &input.id_column {
        return columns.given(name, None, "‹id›").map(Some);
    }
    // The least nested wins: in a cross-match, an object that matched nothing has only its own id.
    let mut listed: Option<&Column> = None;
    for name in &found.survey.id {
        if listed.is_none_or(|column| column.depth > 0) {
            listed = listed.into_iter().chain(columns.only(&[name], None, "‹id›")?).min_by_key(|column| column.depth);
        }
    }
    if listed.is_some() || found.survey.only_listed_ids {
        return Ok(listed);
    }
    // An id inside a nest of observations is the observation's, not the object's. But one JSON document holds
    // a whole table in such a nest.
    let depth = found.parts.first().map_or(0, |part| part.time.depth);
    for tier in names::ID.chunks(1) {
        let column = columns.usual(tier, None, "‹id›")?;
        if column.is_some_and(|column| column.depth == 0 || column.depth < depth + usize::from(table.is_one_document)) {
            return Ok(column);
        }
    }
    columns.with_ucd(names::ID_UCD, "‹id›")
}

impl Layout {
    pub(crate) fn kind(&self) -> Brightness {
        if self.embedded_as == "flux" {
            Brightness::Flux { zero_point: self.zero_points.first().copied() }
        } else {
            Brightness::Magnitude
        }
    }

    fn new(table: &InputTable, found: &Recognised<'_>, id: &Column, parts: &[Part]) -> Self {
        fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
            let mut items: Vec<_> = items.collect();
            items.dedup();
            items
        }
        let names = |pick: fn(&Part) -> Option<&Column>| {
            distinct(parts.iter().filter_map(pick).map(|column| column.name.clone()))
        };
        let zero_points = parts.iter().flat_map(|part| {
            let common = [Some(part.brightness), part.output].into_iter().find_map(|brightness| match brightness {
                Some(Brightness::Flux { zero_point }) => zero_point,
                _ => None,
            });
            common.into_iter().chain(part.band_zero_points.values().copied())
        });
        let sign = parts.iter().find_map(|part| part.negative.as_ref()?.any_of.first()?.first());
        Self {
            format: table.format,
            survey: found.survey.name.clone(),
            survey_revision: found.survey.revision(),
            title: found.survey.title.clone(),
            note: found.survey.note.clone(),
            curve: found.curve.map(str::to_owned),
            other_curves: found.others.clone(),
            id: (id.name != FILE_NAME).then(|| id.name.clone()),
            time: names(|part| Some(&part.time)),
            value: names(|part| Some(&part.value)),
            error: names(|part| part.error.as_ref()),
            band: names(|part| part.band.as_ref()),
            brightness: if found.parts.iter().any(|part| part.is_flux) { "flux" } else { "magnitude" },
            embedded_as: match parts.first().map(|part| part.output.unwrap_or(part.brightness)) {
                Some(Brightness::Flux { .. }) => "flux",
                _ => "magnitude",
            },
            zero_points: distinct(zero_points),
            flux_unit: parts.first().and_then(|part| part.flux_unit.clone()),
            zero_point_columns: names(|part| part.zero_point.as_ref()),
            sign: sign.map(|(_, comparison)| comparison.column.clone()),
            is_by_position: found.is_by_position,
            time_offset: parts.first().map_or(0.0, |part| part.clock.offset),
            cuts: distinct(parts.iter().flat_map(|part| &part.cuts).map(|cut| cut.reason.clone())),
        }
    }
}
