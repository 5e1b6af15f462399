//! From record batches to pieces of objects: the runs of rows that share an id.

mod cells;
mod dictionary;
mod flatten;
mod ids;
pub(crate) mod meaning;
mod points;

use std::collections::VecDeque;

use arrow_array::{ArrayRef, UInt64Array};
use arrow_schema::DataType;
use arrow_select::take::take;
pub(crate) use cells::{BadCell, Number, cast, exact_numbers, is_missing, looks_numeric, parse_date, texts};
pub(crate) use dictionary::{Band, Dictionary, Object, Point};
use flatten::{Flat, Shape};
use points::{FileState, PartReader, Points};

use crate::error::{Fault, Parsed, quoted};
use crate::plan::{Column, Plan, Source};
use crate::table::{Batch, Batches, Selection, Table};
use crate::{Input, ReadOptions, Report};

/// One batch, and how to say where something is in it.
struct Rows<'a> {
    batch: &'a Batch,
    /// How many rows came before.
    before: usize,
    id_column: &'a Column,
    ids: &'a Flat,
}

impl Rows<'_> {
    fn flat(&self, column: &Column) -> Parsed<Flat> {
        Ok(Flat::new(&self.batch.columns, column)?)
    }

    fn place(&self, row: usize) -> String {
        match &self.batch.lines {
            Some(lines) => format!("line {}", lines[row]),
            None => format!("row {}", self.before + row + 1),
        }
    }

    fn fault(&self, column: &Column, shape: &Shape, bad: BadCell) -> Fault {
        let row = bad.index.map(|index| self.place(shape.holder(shape.depth(), index, 0)) + ", ");
        Fault::at(format!("{}column `{}`", row.unwrap_or_default(), column.name), bad.problem)
    }

    fn check_lengths(&self, outer: &Column, shape: &Shape, column: &Column, own: &Shape) -> Parsed<()> {
        let Some((row, found, expected)) = shape.first_difference(own) else { return Ok(()) };
        let entries = self.ids.shape.cells(0, row..row + 1);
        let ids = texts(&self.ids.cells.slice(entries.start, entries.len())).ok();
        let id = quoted(ids.as_ref().and_then(|ids| ids.iter().next()?).unwrap_or_default());
        let problem =
            format!("object {id} has {found} entries in `{}` but {expected} in `{}`", column.name, outer.name);
        Err(Fault::at(self.place(row), problem + "; give one entry per observation"))
    }
}

/// Reads one input.
pub(crate) struct Extractor {
    pub plan: Plan,
    batches: Batches,
    input: usize,
    rows_read: usize,
    is_nested: bool,
    state: FileState,
}

impl Extractor {
    /// With `ids_only`, the objects come without their observations.
    pub fn open(inputs: &[Input], index: usize, options: &ReadOptions, ids_only: bool) -> Parsed<Self> {
        let table = Table::open(&inputs[index], options)?;
        let mut plan = Plan::new(&table, &inputs[index], options)?;
        let is_nested = plan.parts.iter().any(|part| part.time.depth > 0);
        if ids_only {
            plan.parts.clear();
        }
        let mut state = FileState::default();
        state.marks.allows_comma = table.allows_decimal_comma;
        let selection = Selection { skips_repeats: ids_only, ..plan.selection() };
        let batches = if selection.roots.is_empty() { one_blank_row() } else { table.read(&selection)? };
        Ok(Self { plan, batches, input: index, rows_read: 0, is_nested, state })
    }

    /// Adds the pieces of the next batch to `pieces`. False at the end of the file.
    pub fn read(
        &mut self,
        pieces: &mut VecDeque<Object>,
        dictionary: &mut Dictionary,
        report: &mut Report,
        options: &ReadOptions,
    ) -> Parsed<bool> {
        let Some(batch) = self.batches.next().transpose()? else {
            return self.check_sentinels(options).map(|()| false);
        };
        let plan = &self.plan;
        let ids = Flat::new(&batch.columns, &plan.id)?;
        let rows = Rows { batch: &batch, before: self.rows_read, id_column: &plan.id, ids: &ids };
        self.rows_read += batch.columns.num_rows();
        self.state.warnings.extend(batch.warning.clone());
        if self.is_nested && self.rows_read > 1 && plan.is_named_after_file() && options.id.is_none() {
            return Err(Fault::new(
                "each row holds a light curve, but no column has a usual name for the id; name it with --id",
            ));
        }
        let runs = ids::runs(&ids.cells, plan.id.is_untyped).map_err(|bad| rows.fault(&plan.id, &ids.shape, bad))?;
        let mut fields = Vec::new();
        for column in plan.keep.iter().chain(&plan.period) {
            fields.push(first_cells(&rows, column, &runs, self.state.marks.allows_comma)?.into_iter());
        }
        let mut parts = Vec::new();
        for part in &plan.parts {
            let (survey, state) = (&plan.survey, &mut self.state);
            parts.push(PartReader { rows: &rows, part, survey, options, state, dictionary }.read()?);
        }
        let depth = plan.id.depth;
        for (entries, id) in runs {
            let fields = fields.iter_mut().map(|cells| cells.next().flatten()).collect();
            let points = gather(&parts, depth, entries.clone());
            let no_object = plan.survey.no_object.as_ref().filter(|rule| id.as_ref().is_none_or(|id| *id == rule.id));
            let place = || rows.place(ids.shape.holder(depth, entries.start, 0));
            match (id, no_object) {
                (_, Some(rule)) if options.strict => {
                    return Err(Fault::at(
                        place(),
                        format!("it would be dropped ({}); run without --strict", rule.reason),
                    ));
                }
                (_, Some(rule)) => report.count_strays(&points, &rule.reason, dictionary),
                (Some(id), None) => {
                    if plan.id.is_untyped && self.state.warnings.is_empty() {
                        self.state.warnings.extend(ids::doubt(&id).map(|doubt| ("odd id", doubt)));
                    }
                    let id = if plan.survey.upper_case_ids { id.to_uppercase() } else { id };
                    pieces.push_back(Object { id, input: self.input, fields, points });
                }
                (None, None) => {
                    let problem = format!(
                        "the id `{}` is missing; give every row an id, or pick another with --id",
                        plan.id.name
                    );
                    return Err(Fault::at(place(), problem));
                }
            }
        }
        Ok(true)
    }

    fn check_sentinels(&self, options: &ReadOptions) -> Parsed<()> {
        let FileState { measured, sentinels, .. } = self.state;
        match self.plan.parts.first().filter(|_| sentinels * 2 > measured) {
            None => Ok(()),
            Some(part) => Err(Fault::new(format!(
                "{sentinels} of the {measured} values in `{0}` are {1} or more from zero, which no magnitude is; if they \
                 are fluxes pass --flux {0}, and if time and magnitude are swapped, name them with --time and --mag",
                part.value.name, options.sentinel
            ))),
        }
    }

    pub fn take_warnings(&mut self) -> impl Iterator<Item = (&'static str, String)> {
        self.plan.warnings.drain(..).chain(self.state.warnings.drain(..))
    }

    pub fn has_rows(&self) -> bool {
        self.rows_read > 0
    }
}

/// Stands in for a file of which no column is wanted, as when the id is its name.
fn one_blank_row() -> Batches {
    Box::new(std::iter::once(Batch::new(arrow_schema::Schema::empty(), Vec::new(), 1)))
}

/// The observations under some entries of the id column, in the order of the file.
fn gather(parts: &[Points], depth: usize, entries: std::ops::Range<usize>) -> Vec<Point> {
    if let [part] = parts
        && part.shape.depth() == depth
    {
        return part.points[entries].to_vec();
    }
    let mut points = Vec::new();
    for entry in entries.filter(|_| !parts.is_empty()) {
        for part in parts {
            points.extend_from_slice(&part.points[part.shape.cells(depth, entry..entry + 1)]);
            // A band that stands beside an empty list still gets its row.
            let Some((level, bands)) = part.bands.as_ref().filter(|(level, _)| *level < part.shape.depth()) else {
                continue;
            };
            let beside = match level.checked_sub(depth) {
                Some(_) => part.shape.descend(depth, entry..entry + 1, *level),
                None => part.shape.holder(depth, entry, *level)..part.shape.holder(depth, entry, *level) + 1,
            };
            let is_empty = |&at: &usize| *level < depth || part.shape.cells(*level, at..at + 1).is_empty();
            points.extend(beside.filter(is_empty).map(|at| Point {
                band: bands[at],
                fate: Point::PLACEHOLDER,
                ..Point::default()
            }));
        }
    }
    points
}

/// For each run, the first cell of an object's column that is not missing, as text that casts back exactly.
fn first_cells(rows: &Rows<'_>, column: &Column, runs: &[ids::Run], allows_comma: bool) -> Parsed<Vec<Option<String>>> {
    let flat = rows.flat(column)?;
    let shape = &rows.ids.shape;
    rows.check_lengths(rows.id_column, shape, column, &flat.shape)?;
    let fault = |bad| rows.fault(column, &flat.shape, bad);
    let untyped = column.is_untyped.then(|| texts(&flat.cells)).transpose().map_err(fault)?;
    let nulls = flat.cells.logical_nulls();
    let is_present = |&cell: &usize| {
        nulls.as_ref().is_none_or(|nulls| nulls.is_valid(cell))
            && untyped.as_ref().is_none_or(|texts| !is_missing(texts.value(cell)))
    };
    let first = |(entries, _): &ids::Run| {
        entries.clone().map(|entry| shape.holder(shape.depth(), entry, column.depth)).find(is_present)
    };
    let mut cells: ArrayRef =
        take(&flat.cells, &runs.iter().map(|run| first(run).map(|cell| cell as u64)).collect::<UInt64Array>(), None)?;
    if column.data_type.is_temporal() {
        cells = cast(&cells, &DataType::Int64)?;
    }
    let is_stored_text = column.is_untyped && allows_comma && !matches!(column.source, Source::Constant(_));
    let spell = |cell: &str| {
        let with_point = is_stored_text.then(|| cell.replacen(',', ".", 1)).filter(|text| text.parse::<f64>().is_ok());
        with_point.unwrap_or_else(|| cell.to_owned())
    };
    Ok(texts(&cells).map_err(fault)?.iter().map(|cell| cell.map(spell)).collect())
}
