//! One record batch as a block. Nothing is carried from batch to batch, so any thread may do any of them.

use std::ops::Range;

use lcembed_curves::SplitMix64;

use super::flatten::{Flat, Shape};
use super::ids::{self, Run};
use super::points::{PartReader, Points};
use super::{Block, ColumnTypes, File, Id, Object, Pass, Piece, Point, Value, values};
use crate::cells::{BadCell, DecimalMarks, texts};
use crate::error::{Fault, InputFault, Parsed, quoted};
use crate::formats::Batch;
use crate::mapping::{Column, Source};
use crate::{ReadOptions, Report};

/// What was learnt about a file from one batch.
#[derive(Default)]
pub(super) struct Findings {
    pub rows: usize,
    /// Where the batch starts, if it is text.
    pub first_line: Option<u64>,
    pub marks: DecimalMarks,
    /// The observations that passed every cut, and those among them that are sentinels.
    pub measured: u64,
    pub sentinels: u64,
    pub warnings: Vec<(&'static str, String)>,
    /// The observations that belong to no object.
    pub strays: Report,
    pub types: ColumnTypes,
}

/// One batch, with what is needed to name a line or row in a message.
pub(super) struct Rows<'a> {
    batch: &'a Batch,
    /// How many rows came before.
    before: usize,
    pub id_column: &'a Column,
    pub ids: &'a Flat,
    pub allows_decimal_comma: bool,
}

impl Rows<'_> {
    pub fn flat(&self, column: &Column) -> Parsed<Flat> {
        Flat::new(&self.batch.columns, column)
    }

    pub fn place(&self, row: usize) -> String {
        match &self.batch.lines {
            Some(lines) => format!("line {}", lines[row]),
            None => format!("row {}", self.before + row + 1),
        }
    }

    pub fn fault(&self, column: &Column, shape: &Shape, bad: BadCell) -> Fault {
        let row = bad.index.map(|index| self.place(shape.holder(shape.depth(), index, 0)) + ", ");
        Fault::at(format!("{}column {}", row.unwrap_or_default(), quoted(&column.name)), bad.problem)
    }

    pub fn check_lengths(&self, outer: &Column, shape: &Shape, column: &Column, own: &Shape) -> Parsed<()> {
        let Some((row, found, expected)) = shape.first_difference(own) else { return Ok(()) };
        let entries = self.ids.shape.cells(0, row..row + 1);
        let ids = texts(&self.ids.cells.slice(entries.start, entries.len())).ok();
        let id = quoted(ids.as_ref().and_then(|ids| ids.iter().next()?).unwrap_or_default());
        let problem =
            format!("object {id} has {found} entries in `{}` but {expected} in `{}`", column.name, outer.name);
        Err(Fault::at(self.place(row), problem + "; give one entry per observation"))
    }

    /// For each run, the first cell of an object's column that is not missing.
    fn first_values(&self, column: &Column, runs: &[Run]) -> Parsed<Vec<Value>> {
        let (flat, shape) = (self.flat(column)?, &self.ids.shape);
        self.check_lengths(self.id_column, shape, column, &flat.shape)?;
        let fault = |bad| self.fault(column, &flat.shape, bad);
        let present = values::presence(&flat.cells, column.is_untyped).map_err(fault)?;
        let first = |(entries, _): &Run| {
            entries.clone().map(|entry| shape.holder(shape.depth(), entry, column.depth)).find(|&cell| present[cell])
        };
        let is_stored_text = column.is_untyped && !matches!(column.source, Source::Constant(_));
        let picks: Vec<_> = runs.iter().map(first).collect();
        values::values(&flat.cells, &picks, is_stored_text && self.allows_decimal_comma).map_err(fault)
    }

    /// The number of file rows behind these entries of the id column.
    fn count(&self, entries: Range<usize>) -> usize {
        self.batch.repeats.as_ref().map_or(entries.len(), |repeats| repeats[entries].iter().sum())
    }
}

pub(super) fn no_id_for_rows() -> Fault {
    Fault::new("each row holds a light curve, but no column has a usual name for the id; name it with ‹id›")
}

fn period(value: Value, column: &Column, per_day: f64) -> Parsed<Option<f64>> {
    if let Some(period) = value.real() {
        return Ok(Some(period / per_day));
    }
    let Some(text) = value.text() else { return Ok(None) };
    Err(Fault::new(format!("the period {} in `{}` is not a number; correct it", quoted(&text), column.name)))
}

/// `before` is the number of rows that come before the batch in its file.
pub(super) fn extract(file: &File, batch: &Batch, before: usize, options: &ReadOptions) -> Parsed<(Block, Findings)> {
    let mapping = &file.mapping;
    let ids = Flat::new(&batch.columns, &file.id)?;
    let allows_decimal_comma = file.allows_decimal_comma;
    let rows = Rows { batch, before, id_column: &file.id, ids: &ids, allows_decimal_comma };
    let mut findings = Findings {
        rows: batch.columns.num_rows(),
        first_line: batch.lines.as_ref().and_then(|lines| lines.first().copied()),
        marks: DecimalMarks::new(allows_decimal_comma, batch.has_decimal_points),
        warnings: batch.warning.iter().cloned().collect(),
        ..Findings::default()
    };
    if file.holds_one_row && findings.rows > 1 {
        return Err(no_id_for_rows());
    }
    let runs = ids::runs(&ids.cells, mapping.id.is_untyped).map_err(|bad| rows.fault(&mapping.id, &ids.shape, bad))?;
    let first_values = |column| rows.first_values(column, &runs).map(Vec::into_iter);
    let mut kept = mapping.keep.iter().map(first_values).collect::<Parsed<Vec<_>>>()?;
    let periods_per_day = mapping.period.as_ref().map_or(Ok(1.0), Column::periods_per_day)?;
    let mut periods = mapping.period.as_ref().map(first_values).transpose()?;

    let (mut block, mut parts) = (Block::default(), Vec::new());
    for part in &mapping.parts {
        let (findings, dictionary) = (&mut findings, &mut block.dictionary);
        parts.push(PartReader { rows: &rows, part, survey: &mapping.survey, options, findings, dictionary }.read()?);
    }
    // With one part, and a band for each observation, the points are already in the order of the objects.
    let is_in_order = matches!(&parts[..], [part] if part.outer_bands.is_none());
    if is_in_order {
        block.points = std::mem::take(&mut parts[0].points);
    }
    let (depth, mut counted) = (mapping.id.depth, 0);
    let mut checks_ids = mapping.id.is_untyped;
    let has_no_rules = !mapping.id.is_untyped && mapping.survey.no_object.is_none() && options.shard.is_none();
    let is_bare = has_no_rules && kept.is_empty() && periods.is_none();
    block.pieces.reserve(runs.len());
    for (entries, id) in runs {
        let points = match file.pass {
            Pass::Ids => {
                let start = counted;
                counted += if file.has_point_per_id { rows.count(entries.clone()) } else { 0 };
                start..counted
            }
            Pass::Points | Pass::Scattered if is_in_order => parts[0].shape.cells(depth, entries.clone()),
            Pass::Points | Pass::Scattered => gather(&parts, depth, entries.clone(), &mut block.points),
        };
        // In a file in time order each row is a run of its own, so the common case has a fast path.
        if is_bare && let Some(Id::Signed(id)) = id {
            let object = Object { id: Id::Signed(id), input: file.input, kept: Vec::new(), period: None };
            block.push(Piece { object, points });
            continue;
        }
        let kept = kept.iter_mut().map(|cells| cells.next().unwrap_or_default()).collect();
        let period_cell = periods.as_mut().and_then(Iterator::next);
        let place = || rows.place(ids.shape.holder(depth, entries.start, 0));
        if let Some(rule) = &mapping.survey.no_object
            && id.as_ref().is_none_or(|id| *id == Id::from_text(&rule.id))
        {
            if options.strict {
                let problem = format!("it would be dropped ({}); run without ‹strict›", rule.reason);
                return Err(Fault::of_kind(InputFault::Strict, problem).placed(place()));
            }
            findings.strays.count_strays(block.points.get(points).unwrap_or_default(), &rule.reason, &block.dictionary);
            continue;
        }
        let Some(id) = id else {
            let name = &mapping.id.name;
            let problem = format!("the id `{name}` is missing; give every row an id, or pick another with ‹id›");
            return Err(Fault::at(place(), problem));
        };
        if checks_ids && let Some(warning) = id.warning() {
            findings.warnings.push(("odd id", warning));
            checks_ids = false;
        }
        let id = match id {
            Id::Text(text) if mapping.survey.upper_case_ids => Id::Text(text.to_uppercase().into()),
            id => id,
        };
        let mut object = Object { id, input: file.input, kept, period: None };
        if let Some((cell, column)) = period_cell.zip(mapping.period.as_ref()) {
            let of_object = |fault: Fault| fault.placed(format!("object {}", quoted(&object.id.text())));
            object.period = period(cell, column, periods_per_day).map_err(of_object)?;
        }
        findings.types.see_object(mapping, &object);
        let hash = || SplitMix64::keyed(object.id.text().as_bytes()).next_u64();
        if options.shard.is_none_or(|share| share.owns(hash())) {
            block.push(Piece { object, points });
        }
    }
    Ok((block, findings))
}

/// Appends the observations under some entries of the id column, in the order of the file, and returns their place.
fn gather(parts: &[Points], depth: usize, entries: Range<usize>, points: &mut Vec<Point>) -> Range<usize> {
    let start = points.len();
    for entry in entries {
        for part in parts {
            points.extend_from_slice(&part.points[part.shape.cells(depth, entry..entry + 1)]);
            // A band that stands beside an empty list still gets its row.
            let Some((level, bands)) = &part.outer_bands else { continue };
            let beside = match level.checked_sub(depth) {
                Some(_) => part.shape.descend(depth, entry..entry + 1, *level),
                None => part.shape.holder(depth, entry, *level)..part.shape.holder(depth, entry, *level) + 1,
            };
            let is_empty = |&at: &usize| *level < depth || part.shape.cells(*level, at..at + 1).is_empty();
            points.extend(beside.filter(is_empty).map(|at| Point::no_observation(bands[at])));
        }
    }
    start..points.len()
}
