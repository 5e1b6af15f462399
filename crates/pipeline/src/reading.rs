//! Reading a catalogue without a model.

use std::sync::Arc;

use lcembed_backend::Threads;
use lcembed_catalog::{Catalog, ReadOptions, Reader, Report};
use lcembed_common::options::{OptionName, spelled};
use lcembed_curves::{Curve, CurveBuf, Window};

use crate::{Control, Fault, JobSpec};

/// With less, the sorted runs on disk are so many that their buffers take more than was saved.
pub(crate) const LEAST_MEMORY: usize = 1 << 20;

/// Takes the id of an object, and its curves with their bands.
type Visitor<'a> = dyn FnMut(&str, &[(Option<&str>, Curve<'_>)]) + Send + 'a;

/// Reads every curve, for the report alone.
pub(crate) fn inspect(spec: &JobSpec, catalog: &Catalog, control: &Control) -> Result<Report, Fault> {
    let read = Arc::new(request(spec, control));
    Ok(Threads::new(spec.run.threads).install(|| Reader::inspect(&catalog.inputs(), &read))??)
}

/// Gives `visit` each object's curves, one for each band, cleaned as for `spec`'s model and in time order.
pub(crate) fn for_each_object(
    spec: &JobSpec,
    catalog: &Catalog,
    control: &Control,
    visit: &mut Visitor<'_>,
) -> Result<(), Fault> {
    const CHUNK_CURVES: usize = 1024;
    let mut read = for_model(spec, control);
    (read.period_column, read.input.keep, read.model.optional_errors) = (None, Vec::new(), true);
    let read = Arc::new(read);
    Threads::new(spec.run.threads).install(|| {
        let mut reader = Reader::open(&catalog.inputs(), &read)?;
        while let Some(chunk) = reader.next_chunk(CHUNK_CURVES)? {
            for rows in Vec::from_iter(chunk.rows()).chunk_by(|a, b| a.object == b.object) {
                let mut bands = Vec::new();
                for row in rows {
                    let (sorted, brightness) = (CurveBuf::sorted(row.curve), row.curve.brightness());
                    let split = split_bands(sorted.as_curve(), &read.model.bands);
                    bands.extend(split.map(|(band, points)| (Some(band), points, brightness)));
                    bands.extend(read.model.bands.is_empty().then_some((row.band, sorted, brightness)));
                }
                let curves = bands.iter().map(|(band, points, kind)| (*band, points.as_curve().with_brightness(*kind)));
                visit(&chunk.id_text(rows[0].object), &Vec::from_iter(curves));
            }
        }
        Ok(())
    })?
}

/// The points of each of a multi-band model's `bands` that `curve` has any in.
pub(crate) fn split_bands<'a>(curve: Curve<'_>, bands: &'a [String]) -> impl Iterator<Item = (&'a str, CurveBuf)> {
    bands.iter().enumerate().filter_map(move |(index, name)| {
        let band = curve.band()?;
        let picks = Window::Picks((0..band.len()).filter(|&row| usize::from(band[row]) == index).collect());
        let (time, value) = (picks.select(curve.time()), picks.select(curve.value()));
        let error = curve.error().map(|error| picks.select(error)).unwrap_or_default();
        (!time.is_empty()).then(|| (name.as_str(), CurveBuf { time, value, error, band: Vec::new() }))
    })
}

/// What `spec` asks of the reader, whatever the model.
fn request(spec: &JobSpec, control: &Control) -> ReadOptions {
    let mut read = ReadOptions::default();
    (read.input, read.cancel) = (spec.read.clone(), control.cancel.clone());
    read.period_column = match &spec.model.fold {
        Some(column) => Some((column.clone(), OptionName("fold"))),
        None => spec.analysis.period_column().map(|column| (column.to_owned(), OptionName("period"))),
    };
    if read.limits.memory < LEAST_MEMORY {
        let (option, bytes) = (spelled("‹memory›"), read.limits.memory);
        log::warn!("{option} is {bytes} bytes, so the least, 1M, is used; sizes take K, M or G");
        read.limits.memory = LEAST_MEMORY;
    }
    read
}

/// What `spec` asks of the reader, with what its model needs of a curve.
pub(crate) fn for_model(spec: &JobSpec, control: &Control) -> ReadOptions {
    let mut read = request(spec, control);
    let Some(model) = spec.model.model.0 else { return read };
    read.model.bands = model.bands().iter().map(|&band| band.to_owned()).collect();
    read.model.errors = model.needs_errors();
    read.model.brightness = model.brightness();
    read
}

/// `read`, for one of `readers` that share its memory.
pub(crate) fn shared_among(read: &ReadOptions, readers: usize) -> Arc<ReadOptions> {
    let mut read = read.clone();
    read.limits.memory = (read.limits.memory / readers.max(1)).max(LEAST_MEMORY);
    Arc::new(read)
}
