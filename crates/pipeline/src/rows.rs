//! From a chunk of curves to rows of the table.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray, UInt64Array};
use arrow_schema::DataType;
use lcembed::Status;
use lcembed_backend::profile;
use lcembed_catalog::{Chunk, ObjectColumns, ReadOptions, Row};
use lcembed_curves::MAX_SPAN_DAYS;
use lcembed_features::{Analyser, Analysis, VARIABILITY, Variability};
use lcembed_table::{Columns, Embedded, Rows, Shape, keep};
use rayon::prelude::*;

use crate::join::{Column, Join};
use crate::reading::split_bands;
use crate::views::Views;
use crate::{Fault, Summary, fold};

/// A search takes milliseconds, and far more for some objects than for others, so threads take few at a time.
const OBJECTS_PER_TASK: usize = 8;

/// A longer period is a placeholder, such as 99999. The phase view covers two cycles, which must fit a curve's span.
const MAX_PERIOD_DAYS: f64 = MAX_SPAN_DAYS / 2.0;

pub(crate) struct RowMaker<'a> {
    pub views: Views<'a>,
    pub analyser: Option<Analyser>,
    /// Whether the model sees each curve's points in the order of their phases.
    pub folds: bool,
    pub join: Option<&'a Join>,
    /// The entries of the option `keep`.
    pub keep: &'a [String],
    pub shape: Shape,
    pub read: &'a ReadOptions,
    /// If set, the rows are turned into classes before they are written.
    pub classifier: Option<&'a lcembed_classifier::Model>,
}

impl RowMaker<'_> {
    /// The table's columns, given those that a reader found.
    pub fn columns(&self, found: &ObjectColumns) -> Result<Columns, Fault> {
        let names = self.analyser.iter().flat_map(Analyser::columns);
        let mut extra: Vec<_> = names.map(|name| (name.clone(), DataType::Float64)).collect();
        extra.extend(self.has_variability().then(|| (VARIABILITY.to_owned(), DataType::Utf8)));
        let of_join = |column: &Column| (column.name.clone(), column.values.data_type().clone());
        let mut kept = self.in_order_asked(found.kept.clone(), of_join);
        for ((name, _), entry) in kept.iter_mut().zip(self.keep) {
            keep::new_name(entry).inspect(|new_name| *name = new_name.to_string());
        }
        Ok(Columns::new(self.shape.clone(), found.id.clone(), &extra, &kept)?)
    }

    /// Merges what the reader kept with what the joined table supplies.
    fn in_order_asked<T>(&self, from_reader: Vec<T>, of_join: impl Fn(&Column) -> T) -> Vec<T> {
        let mut from_reader = from_reader.into_iter();
        let asked = self.join.iter().flat_map(|join| &join.kept);
        let mut kept: Vec<T> =
            asked.filter_map(|column| column.as_ref().map(&of_join).or_else(|| from_reader.next())).collect();
        kept.extend(from_reader);
        kept
    }

    /// The chunk's rows, and their share of the summary.
    pub fn batch(&self, chunk: &Chunk, columns: &Columns) -> Result<(RecordBatch, Summary), Fault> {
        let (mut curves, mut summary) = (Vec::from_iter(chunk.rows()), Summary::default());
        let joined: Vec<Option<u64>> =
            (0..chunk.objects()).map(|object| self.join?.row(&chunk.id_text(object))).collect();
        let given_period = |object| chunk.period(object).or_else(|| self.join?.period(joined[object]?));
        let periods =
            (0..chunk.objects()).map(|object| given_period(object).filter(|days| days.is_finite() && *days > 0.0));
        let periods = Vec::from_iter(periods);
        let analyses = self.analyse(&curves, &periods)?;
        let folded = self.folds.then(|| fold::fold(chunk, &curves, &periods, self.read.strict, &mut summary.report));
        let folded = folded.transpose()?.unwrap_or_default();
        fold::replace_curves(&mut curves, &folded);

        let span = profile::span("stage", "embed");
        let outcomes = self.views.embed(chunk, &curves, &analyses)?;
        drop(span);

        let _span = profile::span("stage", "write");
        let values: Vec<_> = (0..curves.len()).map(|index| outcomes.joined(index)).collect();
        let embedded = curves.iter().zip(&values).map(|(curve, values)| Embedded {
            status: values.as_ref().err().copied().unwrap_or(Status::Ok),
            used: curve.curve.len(),
            dropped: curve.dropped,
            values: values.as_deref().ok(),
        });
        let mut embedded: Vec<_> = embedded.collect();
        // A wide row has several curves, and takes its object's columns from the first.
        let firsts: Vec<_> = curves.iter().step_by(self.shape.row_width() / self.shape.width).collect();
        let objects: Vec<usize> = firsts.iter().map(|curve| curve.object).collect();
        let (id, kept) = self.object_columns(chunk, &objects, &joined)?;
        let band = Arc::new(StringArray::from_iter(firsts.iter().map(|curve| curve.band)));
        let extra = self.analysis_columns(&analyses, &objects);
        let batch = columns.batch(Rows { id, band, extra, kept, curves: &mut embedded })?;

        self.shape.row_statuses(&embedded).for_each(|status| *summary.statuses.entry(status).or_default() += 1);
        summary.cut = outcomes.count(lcembed::Outcome::was_cut);
        summary.thin_windows = outcomes.count(lcembed::Outcome::has_thin_window);
        for analysis in &analyses {
            analysis.variability.inspect(|kind| *summary.variability.entry(kind.name()).or_default() += 1);
            match analysis.no_period {
                Some(reason) => *summary.no_period.entry(reason.name()).or_default() += 1,
                None => summary.with_period += 1,
            }
        }
        if let Some(join) = self.join {
            summary.join_fingerprint = join.fingerprint_of(objects.iter().map(|&object| joined[object]));
            summary.not_joined = joined.iter().filter(|row| row.is_none()).count() as u64;
        }
        Ok((batch, summary))
    }

    /// One analysis for each object, or none if none is asked for.
    fn analyse(&self, curves: &[Row<'_>], periods: &[Option<f64>]) -> Result<Vec<Analysis>, Fault> {
        let Some(analyser) = &self.analyser else { return Ok(Vec::new()) };
        let _span = profile::span("stage", "periods and features");
        let analyse = |curves: &[Row<'_>]| {
            self.read.check_cancel()?;
            let period = periods[curves[0].object].filter(|&days| days <= MAX_PERIOD_DAYS);
            let model_bands = &self.read.model.bands;
            if model_bands.is_empty() {
                let bands: Vec<_> = curves.iter().map(|row| (row.band, row.curve)).collect();
                return Ok(analyser.analyse(&bands, period));
            }
            let split: Vec<_> = curves
                .iter()
                .flat_map(|row| split_bands(row.curve, model_bands).map(|(band, points)| (band, points, row.curve)))
                .collect();
            let bands = split
                .iter()
                .map(|(band, points, whole)| (Some(*band), points.as_curve().with_brightness(whole.brightness())));
            Ok(analyser.analyse(&bands.collect::<Vec<_>>(), period))
        };
        let by_object: Vec<_> = curves.chunk_by(|a, b| a.object == b.object).collect();
        by_object.into_par_iter().with_max_len(OBJECTS_PER_TASK).map(analyse).collect()
    }

    fn analysis_columns(&self, analyses: &[Analysis], objects: &[usize]) -> Vec<ArrayRef> {
        let column = |index: usize| -> ArrayRef {
            Arc::new(Float64Array::from_iter(objects.iter().map(|&object| analyses[object].values[index])))
        };
        let numbers = (0..self.analyser.as_ref().map_or(0, |analyser| analyser.columns().len())).map(column);
        let kinds = objects.iter().map(|&object| analyses[object].variability.map(Variability::name));
        numbers.chain(self.has_variability().then(|| Arc::new(StringArray::from_iter(kinds)) as ArrayRef)).collect()
    }

    fn has_variability(&self) -> bool {
        self.analyser.as_ref().is_some_and(Analyser::has_variability)
    }

    /// The ids and the kept columns of these objects.
    fn object_columns(
        &self,
        chunk: &Chunk,
        objects: &[usize],
        joined: &[Option<u64>],
    ) -> Result<(ArrayRef, Vec<ArrayRef>), Fault> {
        let indices = UInt64Array::from_iter_values(objects.iter().map(|&object| object as u64));
        let rows_of_join = UInt64Array::from_iter(objects.iter().map(|&object| joined[object]));
        let take = |values: &ArrayRef| arrow_select::take::take(values, &indices, None);
        let kept = self.in_order_asked(chunk.kept()?.iter().map(take).collect(), |column| column.take(&rows_of_join));
        let kept = kept.into_iter().collect::<Result<_, _>>().map_err(lcembed_table::Error::from)?;
        Ok((take(&chunk.ids()?).map_err(lcembed_table::Error::from)?, kept))
    }
}
