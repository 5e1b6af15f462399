//! One page that shows a table: its objects on a map, with their curves and their neighbours'.

mod columns;
mod curves;
mod encoding;
mod layout;
mod left_out;
mod page;
mod thinning;

use std::collections::HashMap;

use arrow_array::RecordBatch;
use columns::{Column, rounded};
use curves::Curves;
use lcembed_curves::Curve;
use lcembed_features::{AMPLITUDE, PERIOD, VARIABILITY};
use left_out::LeftOut;
use page::Page;

use crate::inventory::{Inventory, Wanted, report_unused};
use crate::objects::Objects;
use crate::outliers::{strangeness, usable_k};
use crate::reader::Reader;
use crate::search::{self, Candidates, Neighbour};
use crate::space::{Purpose, Space};
use crate::{Control, Error, OutlierOptions, Report, Source, Weights, leak, ranking};

/// The size that the page keeps to, by thinning the curves.
const PAGE_BYTES: usize = 28_000_000;
/// The most text that an object's place, period, strangeness and neighbours take.
const OBJECT_BYTES: usize = 40 + 16 * SHOWN_NEIGHBOURS;
const SHOWN_NEIGHBOURS: usize = 6;

/// The options of a map.
#[derive(Clone, Debug)]
pub struct MapOptions {
    /// Columns to colour by. The page opens with the first.
    pub colour: Vec<String>,
    /// The maximum number of objects on the map: 50,000 by default.
    pub sample: usize,
    /// How much each view and column counts.
    pub weights: Weights,
}

impl Default for MapOptions {
    fn default() -> Self {
        Self { colour: Vec::new(), sample: 50_000, weights: Weights::default() }
    }
}

/// A finished map.
pub struct Map {
    pub html: String,
    /// `id`, and `x` and `y` from 0 to 1.
    pub places: RecordBatch,
    pub report: Report,
}

/// The objects of a map, waiting for their curves. The layout comes last, so a fault in the curves shows early.
pub struct Draft<'a> {
    table: &'a Source,
    options: &'a MapOptions,
    control: Control<'a>,
    inventory: Inventory,
    space: Space,
    objects: Objects,
    index_of: HashMap<String, usize>,
    page: Page,
    curves: Curves,
    report: Report,
}

impl<'a> Draft<'a> {
    pub fn new(table: &'a Source, options: &'a MapOptions, control: Control<'a>) -> Result<Self, Error> {
        if options.sample == 0 {
            return Err(Error::Zero("‹sample›"));
        }
        options.colour.iter().try_for_each(|column| table.column_type(column).map(drop))?;
        let wanted = Wanted { sample: options.sample, ..Wanted::default() };
        let (space, inventory) = Space::fit(table, None, &options.weights, Purpose::Neighbours, wanted, control)?;
        let (sample, mut report) = (inventory.sample(options.sample), Report::default());
        let mut reader = Reader::new(table, &space, sample.rows(), control)?;
        let objects = reader.rest()?;
        if inventory.objects <= options.sample as u64 {
            report_unused(table, reader.used_rows, &mut report);
        }
        drop(reader);
        let ids = table.ids_at(&objects.rows)?;

        let count = objects.len();
        let index_of: HashMap<_, _> = ids.iter().cloned().zip(0..).collect();
        let is_sample = inventory.objects > options.sample as u64;
        let is_outside_sample = |id: &str| is_sample && !sample.holds(id);
        let page = Page {
            is_sample,
            has_integer_ids: table.id_type().is_integer(),
            ids,
            periods: vec![None; count],
            curves: vec![String::new(); count],
            left_out: LeftOut::find(table, &|id| index_of.contains_key(id), &is_outside_sample, control)?,
            ..Page::default()
        };
        let curves = Curves::default();
        let mut draft = Self { table, options, control, inventory, space, objects, index_of, page, curves, report };
        draft.read_columns()?;
        let curve_letters = (PAGE_BYTES.saturating_sub(draft.page.html().len()) / count).saturating_sub(OBJECT_BYTES);
        draft.curves = Curves::new(&draft.page, table.check_numbers(PERIOD).is_ok(), curve_letters);
        Ok(draft)
    }

    /// Takes each object's cells from its first row.
    fn read_columns(&mut self) -> Result<(), Error> {
        let mut names = self.options.colour.clone();
        for usual in [PERIOD, AMPLITUDE, VARIABILITY] {
            if self.table.column_type(usual).is_ok() && !names.iter().any(|name| name == usual) {
                names.push(usual.to_owned());
            }
        }
        for name in &names {
            let mut cells = vec![None; self.objects.len()];
            self.table.for_each_cell(name, self.control, &mut |id, cell| {
                if let Some(&object) = self.index_of.get(id) {
                    cells[object].get_or_insert_with(|| cell.to_owned());
                }
            })?;
            let is_numeric = self.table.check_numbers(name).is_ok();
            if name == PERIOD && is_numeric {
                let period = |cell: &Option<String>| cell.as_deref()?.parse().ok().filter(|days: &f64| *days > 0.0);
                self.page.periods = cells.iter().map(period).collect();
            }
            self.page.columns.push(Column::of_cells(name, &cells, is_numeric));
        }
        if self.objects.points.iter().any(|&points| points > 0) {
            self.page
                .columns
                .push(Column::numbers("points", self.objects.points.iter().map(|&count| Some(count as f64))));
        }
        Ok(())
    }

    /// Takes one band of an object, if that is on the map. An object's bands must follow one another.
    pub fn add_curve(&mut self, id: &str, band: Option<&str>, curve: Curve<'_>) {
        self.page.has_curves = true;
        let Some(&object) = self.index_of.get(id).filter(|_| !curve.is_empty()) else { return };
        let done_before = self.curves.done;
        self.curves.add(&mut self.page, object, band.unwrap_or_default(), curve);
        if self.curves.done > done_before {
            (self.control.progress)(self.curves.done as f64 / self.objects.len() as f64, "reading curves");
        }
    }

    /// Finds the neighbours and the strangest, lays out the map and writes the page.
    pub fn finish(mut self) -> Result<Map, Error> {
        self.curves.finish(&mut self.page);
        self.check_curves()?;
        let (objects, control) = (&self.objects, self.control);
        let neighbours =
            in_blocks(objects, "searching", control, &|block| search::nearest(block, objects, layout::NEIGHBOURS))?;
        leak::check(self.table, &self.space, objects, &neighbours, &mut self.report);
        let places = layout::place(objects, &neighbours, &|done| (control.progress)(done, "laying out"));
        // Placing them for outliers needs as much memory again.
        let rows = std::mem::replace(&mut self.objects, Objects::new(self.space.shape())).rows;
        self.page.strangeness = self.strangeness()?;

        let shown = |neighbour: &Neighbour| (neighbour.position, rounded(neighbour.distance().into(), 3));
        self.page.neighbours =
            neighbours.iter().map(|row| row.iter().take(SHOWN_NEIGHBOURS).map(shown).collect()).collect();
        self.page.places = places.iter().map(|place| place.map(|share| (share * f32::from(u16::MAX)) as u16)).collect();
        self.page.title = self.table.short_name();
        self.page.about = self.about(rows.len());
        self.report.lines.push(self.page.about.clone());
        Ok(Map { html: self.page.html(), places: ranking::places(self.table, &rows, &places)?, report: self.report })
    }

    fn check_curves(&mut self) -> Result<(), Error> {
        let (count, page) = (self.objects.len(), &self.page);
        let missing = page.curves.iter().filter(|text| text.is_empty()).count();
        if page.has_curves && missing == count {
            return Err(Error::NoCurves { table: self.table.name().to_owned() });
        }
        if page.has_curves && missing > 0 {
            self.report.warnings.push(format!("{missing} of the {count} objects on the map are not in ‹curves›"));
        }
        if page.has_curves && !self.curves.searches_periods && self.table.check_numbers(PERIOD).is_err() {
            self.report
                .warnings
                .push("the table has no periods, so no curve is folded; embed with ‹period=auto›".to_owned());
        }
        Ok(())
    }

    /// As `outliers` has it by default.
    fn strangeness(&mut self) -> Result<Vec<Option<f64>>, Error> {
        let (table, control) = (self.table, self.control);
        self.space.purpose = Purpose::Outliers;
        let shown = self.inventory.sample(self.options.sample);
        let objects = Reader::new(table, &self.space, shown.rows(), control)?.rest()?;
        let (sample, mut reference) =
            (self.inventory.sample(OutlierOptions::default().sample), Objects::new(objects.shape));
        reference.extend_from(&objects, (0..objects.len()).filter(|&object| sample.rows().hold(objects.rows[object])));
        let reference = Candidates::new(reference);
        let k = usable_k(OutlierOptions::default().k, &reference);
        self.page.strangeness_rank = k;
        let distances = in_blocks(&objects, "measuring", control, &|block| strangeness(block, &reference, k))?;
        Ok(distances.iter().map(|distance| distance.map(|distance| rounded(distance.into(), 6))).collect())
    }

    fn about(&self, count: usize) -> String {
        let total = count as u64 + self.page.left_out.count;
        let objects = if self.page.is_sample {
            format!("a sample of {count} of {total} objects, with the neighbours and the strangest among these")
        } else if self.page.left_out.count > 0 {
            format!("{count} of {total} objects")
        } else {
            format!("all {count} objects")
        };
        format!("t-SNE map of {objects}, weighing {}", self.space.describe())
    }
}

/// One result for each object, with room to report progress and to stop.
fn in_blocks<T>(
    objects: &Objects,
    stage: &str,
    control: Control<'_>,
    work: &dyn Fn(&Objects) -> Vec<T>,
) -> Result<Vec<T>, Error> {
    let mut results = Vec::with_capacity(objects.len());
    while results.len() < objects.len() {
        control.step(stage, results.len() as u64, objects.len() as u64)?;
        let mut block = Objects::new(objects.shape);
        block.extend_from(objects, (results.len()..objects.len()).take(objects.shape.block().max(1024)));
        results.extend(work(&block));
    }
    Ok(results)
}
