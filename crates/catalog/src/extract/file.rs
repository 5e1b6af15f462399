//! One table of an input, opened, with its columns chosen.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};

use crate::error::Parsed;
use crate::formats::{Batch, InputTable, RowRange, RowRanges, Selection};
use crate::mapping::{Column, LastPlan, Mapping, Part, Source};
use crate::{Error, Input, ReadOptions};

/// What a reading of the inputs is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pass {
    /// The objects come without their observations.
    Ids,
    Points,
    /// Like `Points`, for files in which consecutive rows usually belong to different objects.
    Scattered,
}

pub(crate) struct File {
    pub mapping: Arc<Mapping>,
    pub(super) id: Column,
    pub(super) input: usize,
    pub(super) pass: Pass,
    pub(super) allows_decimal_comma: bool,
    /// Each row is a whole curve, and only the file's name is there to tell them apart.
    pub(super) holds_one_row: bool,
    /// Each cell of the id column is an observation.
    pub(super) has_point_per_id: bool,
}

impl File {
    /// Each light-curve table of an input. Its rows are not touched until its turn comes.
    pub fn open_all(
        input: &Input,
        index: usize,
        options: &ReadOptions,
        pass: Pass,
        plan: &LastPlan,
    ) -> Parsed<impl Iterator<Item = Parsed<(Self, RowRanges)>> + use<>> {
        let tables = InputTable::open_all(input, options)?;
        let mappings = tables.iter().map(|table| plan.mapping(table, input, options)).collect::<Parsed<Vec<_>>>()?;
        let mut ids = Vec::from_iter(mappings.iter().map(|mapping| mapping.id_in(input)));
        let has_named_id = options.id.is_some();
        if !has_named_id && tables.len() > 1 {
            tell_tables_apart(&tables, &mappings, &mut ids);
        }
        Ok(tables
            .into_iter()
            .zip(mappings.into_iter().zip(ids))
            .map(move |(table, (mapping, id))| Self::new(table, mapping, id, index, has_named_id, pass)))
    }

    fn new(
        table: InputTable,
        mapping: Arc<Mapping>,
        id: Column,
        input: usize,
        has_named_id: bool,
        pass: Pass,
    ) -> Parsed<(Self, RowRanges)> {
        let is_nested = mapping.parts.iter().any(|part| part.time.depth > 0);
        let holds_one_row = is_nested && mapping.is_named_after_file() && !has_named_id;
        let has_point_per_id = mapping.parts.iter().any(|part| part.time.depth == mapping.id.depth);
        let first_value = mapping.parts.iter().filter_map(|part| root(&part.value)).min().unwrap_or(0);
        let mapping = if pass == Pass::Ids { Arc::new(mapping.without_parts()) } else { mapping };
        let allows_decimal_comma = table.allows_decimal_comma;
        let selection = Selection { first_value, ..selection(&mapping, pass) };
        let row_ranges = if selection.roots.is_empty() { one_blank_row(table.rows) } else { table.read(&selection)? };
        Ok((Self { mapping, id, input, pass, allows_decimal_comma, holds_one_row, has_point_per_id }, row_ranges))
    }
}

/// Tables that would all be named after their file are one object only if each has a band of its own. Otherwise each
/// id gets its table's name or number, as in `file/star1`.
fn tell_tables_apart(tables: &[InputTable], mappings: &[Arc<Mapping>], ids: &mut [Column]) {
    let is_of_file = |mapping: &Mapping| mapping.is_named_after_file() || mapping.id.is_keyword();
    let mut seen = HashSet::new();
    let are_distinct = mappings.iter().zip(&*ids).filter(|(mapping, _)| is_of_file(mapping)).all(|(mapping, id)| {
        seen.insert((id.constant_value(), mapping.parts.first().and_then(|part| part.band.as_ref()?.constant_value())))
    });
    let names: HashSet<_> = tables.iter().filter_map(|table| table.name.as_ref()).collect();
    for ((number, id), (table, mapping)) in (1..).zip(ids).zip(tables.iter().zip(mappings)) {
        if !are_distinct && is_of_file(mapping) {
            let name = table.name.clone().filter(|_| names.len() == tables.len()).unwrap_or(format!("{number}"));
            id.source = Source::Constant(format!("{}/{name}", id.constant_value().unwrap_or_default()));
        }
    }
}

fn root(column: &Column) -> Option<usize> {
    if let Source::Stored { root, .. } = column.source { Some(root) } else { None }
}

fn selection(mapping: &Mapping, pass: Pass) -> Selection {
    let roots_of = |pick: fn(&Part) -> Vec<&Column>| mapping.parts.iter().flat_map(pick).filter_map(root).collect();
    let all = || {
        mapping.parts.iter().flat_map(Part::columns).chain([&mapping.id]).chain(&mapping.keep).chain(&mapping.period)
    };
    let masks = all().filter_map(|column| column.mask.as_deref());
    let uses: Vec<_> = all().chain(masks).filter_map(root).collect();
    // A column that is also compared, kept or a label must stay as it is stored.
    let only = |roots: Vec<usize>| -> Vec<usize> {
        let count = |roots: &[usize], root: &usize| roots.iter().filter(|other| *other == root).count();
        roots.iter().filter(|root| count(&roots, root) == count(&uses, root)).copied().collect()
    };
    Selection {
        skips_repeats: pass == Pass::Ids,
        has_adjacent_objects: pass != Pass::Scattered,
        numbers: only(roots_of(|part| [&part.time, &part.value].into_iter().chain(&part.error).collect())),
        labels: only(roots_of(|part| part.band.iter().collect())),
        id: only(root(&mapping.id).into_iter().collect()).pop(),
        starts_with_id: root(&mapping.id) == Some(0),
        ..mapping.selection()
    }
}

/// Replaces the rows when no column is needed, as in the id pass over a file that is named after its object.
fn one_blank_row(rows: Option<usize>) -> RowRanges {
    let blank = Batch::new(Schema::empty(), Vec::new(), 1);
    RowRange::whole(std::iter::once(blank.map(|batch| Batch { repeats: rows.map(|rows| vec![rows]), ..batch })))
}

/// The indices of the columns that would be read from a table with this schema.
pub fn needed_columns(schema: SchemaRef, options: &ReadOptions) -> Result<Vec<usize>, Error> {
    let input = Input::from_table("the table", schema, Vec::new());
    let mapping = InputTable::open(&input, options).and_then(|table| Mapping::new(&table, &input, options));
    Ok(mapping.map_err(|fault| input.fail(fault))?.selection().roots)
}
