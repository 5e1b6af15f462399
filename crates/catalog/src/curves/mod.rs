//! From whole objects to the curves that a model takes.

mod bands;
mod build;
mod chunk;
mod levels;
mod rules;

use std::iter::Peekable;
use std::sync::Arc;
use std::vec;

pub use bands::BandGroup;
use bands::Router;
use build::Built;
pub use chunk::{Chunk, Row};
use chunk::{Samples, StoredCurve};
use rules::TimeUnitCheck;

use crate::error::{Fault, escaped};
use crate::extract::{CaseWatch, Dictionary, Id, Object};
use crate::formats::InputTable;
use crate::group::Objects;
use crate::input::{Versions, files_of, first_file_of, unpack_archives};
use crate::mapping::Mapping;
use crate::{Error, Input, Layout, ObjectColumns, ReadOptions, Report};

const CHUNK_POINTS: usize = 1 << 19;
/// A chunk starts with room for so many.
const USUAL_CURVES: usize = 1 << 10;

/// The light curves of some inputs. The rows of one object are merged across all of them.
///
/// It decodes ahead on the rayon pool that it is called from. What it gives does not depend on that pool.
pub struct Reader {
    inputs: Arc<[Input]>,
    versions: Versions,
    columns: Arc<ObjectColumns>,
    objects: Objects<Built>,
    rest: Option<Rest>,
    case_watch: CaseWatch,
    time_units: TimeUnitCheck,
    /// Of the curves so far.
    report: Report,
}

/// What is not yet handed out of one block.
struct Rest {
    objects: std::iter::Enumerate<vec::IntoIter<Object>>,
    curves: Peekable<vec::IntoIter<StoredCurve>>,
    samples: Arc<Samples>,
    bad_times: Peekable<vec::IntoIter<(usize, Fault)>>,
    error: Option<Error>,
}

impl Reader {
    /// Checks the columns of every input and reads the ids ahead; if objects are scattered, groups them now.
    pub fn open(inputs: &[Input], options: &Arc<ReadOptions>) -> Result<Self, Error> {
        let (router, versions) = (Router::new(options)?, Versions::of(inputs));
        let files = unpack_archives(files_of(inputs)?, options).map_err(|error| versions.explain(error))?;
        let inputs = Arc::<[Input]>::from(files);
        let mut options = options.clone();
        if options.model.like.is_none() && inputs.len() > 1 {
            let like = Self::first_layout(&inputs[..1], &options, None);
            Arc::make_mut(&mut options).model.like = like;
        }
        let (own_inputs, own_options) = (inputs.clone(), options.clone());
        let build = Arc::new(move |block| {
            let built = build::build(block, &router, &own_inputs, &own_options);
            let bytes = built.bytes();
            (built, bytes)
        });
        let objects = Objects::open(&inputs, &options, build).map_err(|error| versions.explain(error))?;
        let columns = Arc::new(objects.columns.clone());
        Ok(Self {
            inputs,
            versions,
            columns,
            objects,
            rest: None,
            case_watch: CaseWatch::default(),
            time_units: TimeUnitCheck::default(),
            report: Report::default(),
        })
    }

    /// A quick check of the options, and of the first input's columns. Returns the `band` of the rows that every
    /// object will have; none if each has the bands that it was observed in.
    pub fn check(inputs: &[Input], options: &ReadOptions) -> Result<Vec<String>, Error> {
        let router = Router::new(options)?;
        if let Some(input) = inputs.first().filter(|input| input.path().is_some() && !input.has_archive_ending()) {
            Self::layout(input, options)?;
        }
        Ok(router.rows.iter().flatten().map(|band| band.to_string()).collect())
    }

    /// That of the first readable input, or of the first of a `kind` that [`Layout::embedded_as`] names. A job
    /// converts all its curves to what this one measures.
    pub fn first_layout(inputs: &[Input], options: &ReadOptions, kind: Option<&str>) -> Option<Layout> {
        let files = inputs.iter().take_while(|input| !input.is_stream());
        let mut layouts = files.filter_map(|input| Self::layout(input, options).ok());
        layouts.find(|layout| kind.is_none_or(|kind| kind == layout.embedded_as))
    }

    /// What is recognised in an input's header.
    pub fn layout(input: &Input, options: &ReadOptions) -> Result<Layout, Error> {
        let file = first_file_of(input, options)?;
        let mapping = InputTable::open(&file, options).and_then(|table| Mapping::new(&table, &file, options));
        Ok(mapping.map_err(|fault| file.fail(fault))?.layout)
    }

    /// Reads everything for the report alone.
    pub fn inspect(inputs: &[Input], options: &Arc<ReadOptions>) -> Result<Report, Error> {
        let mut reader = Self::open(inputs, options)?;
        while reader.next_chunk(256)?.is_some() {}
        let report = reader.finish();
        Self::check_bands(&report, options).map(|()| report)
    }

    /// Fails if there were observations, but none in a band that was asked for.
    pub fn check_bands(report: &Report, options: &ReadOptions) -> Result<(), Error> {
        if report.other_bands.is_empty() || report.other_bands.values().sum::<u64>() < report.observations() {
            return Ok(());
        }
        let wanted = Router::new(options)?.listed();
        let found = report.other_bands.keys().take(20).map(|label| escaped(label)).collect::<Vec<_>>().join(", ");
        let advice = if options.model.bands.is_empty() {
            "list those with ‹bands›"
        } else {
            "map them with ‹band_groups=LABEL=BAND,...›"
        };
        Err(Error::Options(format!(
            "no observation is in the bands {wanted}: the input has {found}, and case matters; {advice}"
        )))
    }

    /// The types of the id and the kept columns.
    pub fn columns(&self) -> &ObjectColumns {
        &self.columns
    }

    /// How many objects there are in all.
    pub fn objects(&self) -> u64 {
        self.objects.count
    }

    /// Whole objects until there are `curves` curves, or many points. `None` at the end, if no input has changed
    /// since the reader was opened.
    pub fn next_chunk(&mut self, curves: usize) -> Result<Option<Chunk>, Error> {
        self.next_chunk_filling(curves, &|points| points as f64 / CHUNK_POINTS as f64)
    }

    /// The same, where a curve of so many points takes `share` of a chunk.
    pub fn next_chunk_filling(&mut self, curves: usize, share: &dyn Fn(usize) -> f64) -> Result<Option<Chunk>, Error> {
        let (columns, inputs) = (self.columns.clone(), self.inputs.clone());
        let room = curves.min(USUAL_CURVES);
        let mut chunk = Chunk { objects: Vec::with_capacity(room), curves: Vec::with_capacity(room), columns, inputs };
        self.fill(&mut chunk, curves, share).map_err(|error| self.versions.explain(error))?;
        if chunk.objects.is_empty() {
            self.time_units.finish()?;
            return self.versions.check().map(|()| None);
        }
        Ok(Some(chunk))
    }

    fn fill(&mut self, chunk: &mut Chunk, curves: usize, share: &dyn Fn(usize) -> f64) -> Result<(), Error> {
        let mut filled = 0.0;
        while chunk.curves.len() < curves && filled < 1.0 {
            let Some(rest) = &mut self.rest else {
                let Some(built) = self.objects.next()? else { break };
                self.start_on(built)?;
                continue;
            };
            let Some((index, object)) = rest.objects.next() else {
                self.rest.take().and_then(|rest| rest.error).map_or(Ok(()), Err)?;
                continue;
            };
            let mut points = 0;
            while let Some(mut curve) = rest.curves.next_if(|curve| curve.object == index) {
                self.report.value_sum += curve.sums[0];
                self.report.error_sum += curve.sums[1];
                self.report.converted_sum += curve.sums[2];
                points += curve.points.len();
                filled += share(curve.points.len());
                curve.object = chunk.objects.len();
                chunk.curves.push((curve, rest.samples.clone()));
            }
            match rest.bad_times.next_if(|(bad, _)| *bad == index) {
                Some((_, fault)) => self.time_units.see_bad(object.input, object.fail(&self.inputs, fault))?,
                None if points > 1 => self.time_units.see_good(object.input),
                None => {}
            }
            if let Id::Text(id) = &object.id
                && let Some(text) = self.case_watch.see(id)
            {
                self.report.warn("id case", self.inputs[object.input].name(), &text);
            }
            chunk.objects.push(object);
        }
        Ok(())
    }

    fn start_on(&mut self, built: Built) -> Result<(), Error> {
        let Built { objects, curves, samples, report, bad_times, error } = built;
        self.report.add(report);
        if let Some(object) = objects.last().filter(|_| self.report.bands.len() > Dictionary::MOST_BANDS) {
            return Err(self.inputs[object.input].fail(Dictionary::too_many_bands()));
        }
        let (objects, curves) = (objects.into_iter().enumerate(), curves.into_iter().peekable());
        self.rest = Some(Rest {
            objects,
            curves,
            samples: Arc::new(samples),
            bad_times: bad_times.into_iter().peekable(),
            error,
        });
        Ok(())
    }

    /// What was read so far.
    pub fn finish(self) -> Report {
        let mut report = self.objects.into_report();
        report.add(self.report);
        report
    }
}
