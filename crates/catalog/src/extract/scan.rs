//! One reading of all inputs. Files are opened, decoded and extracted side by side; the rest is done in order.

use std::sync::Arc;

use super::batch::{self, Findings};
use super::{Block, ColumnTypes, File, Pass};
use crate::cells::DecimalMarks;
use crate::error::{Fault, Parsed};
use crate::formats::RowRange;
use crate::mapping::LastPlan;
use crate::read_ahead::{ReadAhead, Source, Step};
use crate::{Error, Input, ReadOptions, Report};

enum Event<T> {
    Opened(Arc<File>),
    Batch(Box<Findings>, T),
    /// With the index of the input.
    Failed(usize, Fault),
}

/// What every thread needs.
struct Work<T> {
    inputs: Arc<[Input]>,
    options: Arc<ReadOptions>,
    pass: Pass,
    plan: Arc<LastPlan>,
    /// Processes each block while it is still in the cache. Returns the result and its size in bytes.
    finish: Box<dyn Fn(Block) -> (T, usize) + Send + Sync>,
}

/// Maps items to steps. The first error becomes the last step.
fn until_fault<A, T: Send + 'static>(
    input: usize,
    mut items: impl Iterator<Item = Parsed<A>> + Send + 'static,
    mut step: impl FnMut(A) -> Step<Event<T>> + Send + 'static,
) -> Source<Event<T>> {
    let mut has_failed = false;
    Box::new(std::iter::from_fn(move || {
        let item = if has_failed { None } else { items.next() }?;
        has_failed = item.is_err();
        Some(item.map_or_else(|fault| Step::small(Event::Failed(input, fault)), &mut step))
    }))
}

impl<T: Send + 'static> Work<T> {
    fn open(self: Arc<Self>, input: usize) -> Step<Event<T>> {
        let files = match File::open_all(&self.inputs[input], input, &self.options, self.pass, &self.plan) {
            Ok(files) => files,
            Err(fault) => return Step::small(Event::Failed(input, fault)),
        };
        Step::Source(until_fault(input, files, move |(file, row_ranges)| {
            let (work, file) = (self.clone(), Arc::new(file));
            let opened = std::iter::once(Step::small(Event::Opened(file.clone())));
            let row_ranges = until_fault(input, row_ranges, move |range| work.clone().decode(file.clone(), range));
            Step::Source(Box::new(opened.chain(row_ranges)))
        }))
    }

    fn decode(self: Arc<Self>, file: Arc<File>, row_range: RowRange) -> Step<Event<T>> {
        let mut rows = row_range.rows_before;
        Step::Source(until_fault(file.input, row_range.batches, move |batch| {
            let (work, file, before) = (self.clone(), file.clone(), rows);
            rows += batch.columns.num_rows();
            Step::later(move || match batch::extract(&file, &batch, before, &work.options) {
                Err(fault) => Step::small(Event::Failed(file.input, fault)),
                Ok((block, findings)) => {
                    drop(batch);
                    let (item, bytes) = (work.finish)(block);
                    Step::Item { item: Event::Batch(Box::new(findings), item), bytes }
                }
            })
        }))
    }
}

/// The file that is being handed out, and the sum of its batches so far.
struct Current {
    file: Arc<File>,
    rows: usize,
    marks: DecimalMarks,
    measured: u64,
    sentinels: u64,
}

impl Current {
    fn add(&mut self, findings: &Findings) -> Parsed<()> {
        self.rows += findings.rows;
        self.measured += findings.measured;
        self.sentinels += findings.sentinels;
        self.marks.add(findings.marks);
        if self.marks.are_mixed() {
            let place =
                findings.first_line.map_or(format!("before row {}", self.rows + 1), |line| format!("from line {line}"));
            let advice = DecimalMarks::ADVICE;
            return Err(Fault::at(place, format!("it mixes decimal commas and points with earlier lines; {advice}")));
        }
        if self.file.holds_one_row && self.rows > 1 { Err(batch::no_id_for_rows()) } else { Ok(()) }
    }

    fn check_sentinels(&self, options: &ReadOptions) -> Parsed<()> {
        let Self { measured, sentinels, .. } = *self;
        let Some(part) = self.file.mapping.parts.first().filter(|_| sentinels * 2 > measured) else { return Ok(()) };
        let (name, sentinel) = (&part.value.name, options.sentinel);
        Err(Fault::new(format!(
            "{sentinels} of the {measured} values in `{name}` are {sentinel} or more from zero, too far for magnitudes; \
             if they are fluxes pass ‹flux={name}›, and if time and magnitude are swapped, name them with ‹time› and ‹mag›"
        )))
    }
}

/// The blocks of all inputs, in order, each as `finish` left it.
pub(crate) struct Scan<T> {
    work: Arc<Work<T>>,
    events: ReadAhead<Event<T>>,
    current: Option<Current>,
    /// The layouts, the warnings, and the observations of no object.
    pub report: Report,
    pub types: ColumnTypes,
}

impl<T: Send + 'static> Scan<T> {
    /// `finish` runs on any thread. It returns an item and the bytes that it holds.
    pub fn new(
        inputs: &Arc<[Input]>,
        options: &Arc<ReadOptions>,
        (pass, plan): (Pass, &Arc<LastPlan>),
        finish: impl Fn(Block) -> (T, usize) + Send + Sync + 'static,
    ) -> Self {
        let (plan, finish) = (plan.clone(), Box::new(finish));
        let work = Arc::new(Work { inputs: inputs.clone(), options: options.clone(), pass, plan, finish });
        let shared = work.clone();
        let open = move |input| {
            let work = shared.clone();
            Input::will_open_some(&work.inputs[input..]);
            Step::later(move || work.open(input))
        };
        let events = ReadAhead::new((0..inputs.len()).map(open));
        Self { work, events, current: None, report: Report::default(), types: ColumnTypes::default() }
    }

    pub fn next(&mut self) -> Result<Option<T>, Error> {
        loop {
            self.work.options.check_cancel()?;
            match self.events.next() {
                None => return self.close().map(|()| None),
                Some(Event::Opened(file)) => self.open(file)?,
                Some(Event::Batch(findings, item)) => return self.add(*findings).map(|()| Some(item)),
                Some(Event::Failed(input, fault)) => {
                    if self.current.as_ref().is_some_and(|current| current.file.input != input) {
                        self.close()?;
                    }
                    return Err(self.work.inputs[input].fail(fault));
                }
            }
        }
    }

    fn open(&mut self, file: Arc<File>) -> Result<(), Error> {
        let is_counted = |last: &File| last.input == file.input && last.mapping.layout == file.mapping.layout;
        let files = u64::from(!self.current.as_ref().is_some_and(|current| is_counted(&current.file)));
        self.close()?;
        let input = &self.work.inputs[file.input];
        self.types.see_file(&file.mapping).map_err(|fault| input.fail(fault))?;
        self.report.count_files(&file.mapping.layout, files);
        for (kind, text) in &file.mapping.warnings {
            self.report.warn(kind, input.name(), text);
        }
        self.current = Some(Current { file, rows: 0, marks: DecimalMarks::default(), measured: 0, sentinels: 0 });
        Ok(())
    }

    fn add(&mut self, findings: Findings) -> Result<(), Error> {
        let current = self.current.as_mut().expect("a file is opened before its batches");
        let input = &self.work.inputs[current.file.input];
        current.add(&findings).map_err(|fault| input.fail(fault))?;
        for (kind, text) in &findings.warnings {
            self.report.warn(kind, input.name(), text);
        }
        self.types.add(&findings.types);
        self.report.add(findings.strays);
        Ok(())
    }

    fn close(&mut self) -> Result<(), Error> {
        let Some(current) = self.current.take() else { return Ok(()) };
        let input = &self.work.inputs[current.file.input];
        if current.rows == 0 {
            self.report.warn("no rows", input.name(), "it has no rows");
        }
        current.check_sentinels(&self.work.options).map_err(|fault| input.fail(fault))
    }
}
