//! A job, and everything that is settled before its first curve is read.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use lcembed::{Device, Embedder, Model, Pooling};
use lcembed_backend::profile;
use lcembed_catalog::{Catalog, Input, ReadOptions, Reader};
use lcembed_common::atomic::{PendingFile, remove_abandoned_files};
use lcembed_features::{Analyser, View};
use lcembed_table::{OutputKind, Recipe, Shape, keep};

use crate::bands::{self, FoundBands, MAX_BANDS};
use crate::folder::{self, Folder, Share};
use crate::join::{Join, Wanted};
use crate::rows::RowMaker;
use crate::stages::{self, Target};
use crate::views::Views;
use crate::{Control, Fault, JobSpec, Output, Summary, classify, model, reading};

/// A job whose options are final.
pub(crate) struct Run {
    pub spec: JobSpec,
    pub embedder: Option<Embedder>,
    pub classifier: Option<Arc<lcembed_classifier::Model>>,
    pub joined: Option<Catalog>,
    pub control: Control,
}

impl Run {
    pub fn needed_columns(&self, schema: SchemaRef) -> Result<Vec<usize>, Fault> {
        let (read, _) = self.reading(&[Input::from_table("the table", schema.clone(), Vec::new())])?;
        Ok(lcembed_catalog::needed_columns(schema, &read)?)
    }

    /// Call it from inside the thread pool.
    pub fn run(mut self, catalog: &Catalog, output: &Output) -> Result<Summary, Fault> {
        let preparing = profile::span("stage", "prepare");
        let (inputs, is_folder) = (catalog.inputs(), matches!(output, Output::Folder(_)));
        self.check_output(catalog, output)?;
        // In a folder, a shard is a share of the parts and does not change them. In a file it is a share of the objects.
        let share = match output {
            Output::Folder(path) => Some(Share::new(path, self.spec.run.shard.take())?),
            _ => None,
        };
        let positions = if is_folder { self.keep_positions(catalog, &inputs)? } else { Vec::new() };
        let (mut read, join) = self.reading(&inputs)?;
        read.keep.extend(positions.iter().cloned());
        self.spec.read.keep.extend(positions);

        // A bad input fails only its own part of a folder.
        let mut bands_of_rows = Reader::check(if is_folder { &[] } else { &inputs }, &read)?;
        let mut summary = Summary { is_wide: self.spec.output.wide, ..Summary::default() };
        let mut bands = self.bands(catalog, &inputs, &read, &mut summary)?;
        if self.spec.output.wide && bands_of_rows.is_empty() {
            (read.input.bands, self.spec.read.bands, bands_of_rows) = (bands.clone(), bands.clone(), bands.clone());
        }
        if let Output::Folder(path) = output {
            let stored = lcembed_table::Folder::recipe(path)?;
            if let Some(stored) = &stored {
                bands = bands::extended(&stored.options.colours, &bands);
            }
            // Parts are read one by one, so the kind of brightness that they share is settled here.
            if catalog.hats().is_none() && inputs.len() > 1 {
                let kind = stored.as_ref().and_then(|stored| stored.reading.brightness.last());
                read.model.like = Reader::first_layout(&inputs, &read, kind.map(String::as_str));
            }
        }
        read.shard = self.spec.run.shard.map(|shard| shard.0);
        let read = Arc::new(read);
        drop(preparing);

        let embedder = match &self.embedder {
            Some(loaded) => Some(model::reuse(&self.spec, loaded)?),
            None => model::load(&self.spec, &inputs)?,
        };
        let embedder = embedder.map(|embedder| embedder.cancelled_by(read.cancel.clone()));
        let embedder = embedder.as_ref();
        read.check_cancel()?;
        summary.model = embedder.map(Embedder::model);
        summary.device = embedder.map_or(Device::Cpu, Embedder::device);

        let analysis = &self.spec.analysis;
        let rows = RowMaker {
            views: Views { embedder, views: analysis.views(), seed: self.spec.model.seed },
            analyser: analysis.is_active().then(|| Analyser::new(analysis, &bands)),
            folds: self.spec.model.fold.is_some(),
            join: join.as_ref(),
            keep: &self.spec.read.keep,
            shape: self.shape(embedder, bands_of_rows),
            read: &read,
            classifier: self.classifier.as_deref(),
        };
        let recipe = self.recipe(embedder, bands, join.as_ref());
        if let Some(classifier) = &self.classifier {
            summary.warnings.extend(classify::check_recipe(classifier, &recipe)?);
        }
        if let (Output::Folder(path), Some(share)) = (output, share) {
            let opening = profile::span("stage", "open the folder");
            let folder = Folder::open(path, catalog, &recipe, &read, join.as_ref(), self.spec.output.separate_files)?;
            drop(opening);
            share.write(&folder, &mut summary, &|partitions, summary| {
                let target = Target::Folder { folder: &folder, catalog, partitions };
                stages::run(&rows, &recipe, &target, summary, &self.control)
            })?;
        } else {
            let files = output.files();
            let target = Target::Table { inputs: &inputs, path: files.first() };
            stages::run(&rows, &recipe, &target, &mut summary, &self.control)?;
            remove_abandoned_files(files);
        }
        Ok(summary)
    }

    /// Makes sure that the output can be written and replaces no input, before any work is done.
    fn check_output(&self, catalog: &Catalog, output: &Output) -> Result<(), Fault> {
        match output {
            Output::Folder(path) => folder::prepare(catalog, path)?,
            _ if self.spec.output.separate_files => return Err(Fault::SeparateFilesNeedFolder),
            _ => {}
        }
        for path in output.files() {
            catalog.protect(&path)?;
            self.joined.iter().try_for_each(|table| table.protect(&path))?;
            PendingFile::create(&path)?;
        }
        if self.classifier.is_some() {
            classify::check_output(output, self.spec.output.force)?;
        } else if let (Output::File(path), false) = (output, self.spec.output.force) {
            OutputKind::Embeddings.check_replaceable(path)?;
        }
        Ok(())
    }

    /// The columns that a HATS catalogue's rows must carry. They come last, and from the catalogue itself.
    fn keep_positions(&mut self, catalog: &Catalog, inputs: &[Input]) -> Result<Vec<String>, Fault> {
        let Some(hats) = catalog.hats() else { return Ok(Vec::new()) };
        let positions = hats.spatial_columns(inputs, &reading::for_model(&self.spec, &self.control))?;
        self.spec.read.keep.retain(|name| !positions.iter().any(|position| position.eq_ignore_ascii_case(name)));
        Ok(positions)
    }

    /// What the reader is to do, and the table that supplies the rest.
    fn reading(&self, inputs: &[Input]) -> Result<(ReadOptions, Option<Join>), Fault> {
        let mut read = reading::for_model(&self.spec, &self.control);
        read.model.optional_errors = self.spec.analysis.is_active();
        read.input.keep = read.keep.iter().map(|entry| keep::column(entry).to_owned()).collect();
        let Some(table) = &self.joined else { return Ok((read, None)) };

        let period = read.period_column.as_ref().map(|(column, _)| column.as_str());
        let join =
            Join::load(&table.inputs(), &read, &Wanted { id: id_names(inputs, &read), keep: &read.keep, period })?;
        let mut supplied = join.kept.iter().map(Option::is_some);
        read.keep.retain(|_| supplied.next() == Some(false));
        if join.has_periods() {
            read.period_column = None;
        }
        Ok((read, Some(join)))
    }

    /// The bands from blue to red, if wide rows or colours need them before any row is written.
    fn bands(
        &self,
        catalog: &Catalog,
        inputs: &[Input],
        read: &ReadOptions,
        summary: &mut Summary,
    ) -> Result<Vec<String>, Fault> {
        let known = if read.bands.is_empty() { &read.model.bands } else { &read.bands };
        let JobSpec { output, analysis, .. } = &self.spec;
        if !(output.wide || analysis.features) {
            return Ok(bands::blue_to_red(known.clone()));
        }
        // A classifier reads the colours that it was trained on, whatever other bands there are.
        if let Some(trained) =
            self.classifier.as_ref().and_then(|classifier| classifier.recipe()).filter(|_| !output.wide)
        {
            return Ok(trained.options.colours.clone());
        }
        let within_limit = |bands: Vec<_>| if bands.len() > MAX_BANDS { Err(Fault::TooManyBands) } else { Ok(bands) };
        if !known.is_empty() {
            return within_limit(bands::blue_to_red(known.clone()));
        }
        if !inputs.iter().any(Input::is_stream) {
            let found = FoundBands::read(catalog, read, self.spec.model.model.0.map_or(1, Model::min_points))?;
            let bands = within_limit(found.names())?;
            // The shape view fills in a band that an object lacks.
            let needs_every_band =
                output.wide && self.spec.model.model.0.is_some() && analysis.views() != [View::Shape];
            return if needs_every_band { found.check_wide_rows().map(|()| bands) } else { Ok(bands) };
        }
        if output.wide {
            return Err(Fault::BandsOfStream);
        }
        summary
            .warnings
            .push("a stream is read only once, so ‹features› has no colours unless ‹bands› lists them".into());
        Ok(Vec::new())
    }

    /// `bands_of_rows` are the bands that every object has a curve for.
    fn shape(&self, embedder: Option<&Embedder>, bands_of_rows: Vec<String>) -> Shape {
        let JobSpec { output, analysis, .. } = &self.spec;
        let is_sequence = embedder.is_some_and(|embedder| embedder.pooling() == Pooling::Sequence);
        // Without a model every embedding is null, and as narrow as the format allows.
        let width = embedder.map_or(1, |embedder| {
            let embeddings = if is_sequence { 1 } else { analysis.views().len() * embedder.reductions().len() };
            embeddings * embedder.model().dimension()
        });
        let wide_bands = (output.wide && !bands_of_rows.is_empty()).then_some(bands_of_rows);
        Shape { width, is_sequence, dtype: output.dtype, wide_bands }
    }

    fn recipe(&self, embedder: Option<&Embedder>, bands: Vec<String>, join: Option<&Join>) -> Recipe {
        let mut spec = self.spec.clone();
        if let Some(embedder) = embedder {
            (spec.model.pooling, spec.model.reduction) = (Some(embedder.pooling()), embedder.reductions().to_vec());
        }
        let mut options = spec.stored_options();
        options.colours = if options.features { bands } else { Vec::new() };
        options.join = join.map(Join::fingerprint);
        options.classifier = self.classifier.as_ref().map(|classifier| classifier.digest());
        Recipe::new(spec.model.model.name(), embedder.map_or("", Embedder::weights_sha256), options)
    }
}

/// What a joined table may call its ids: as the input does, or `id` as our own tables do.
fn id_names(inputs: &[Input], read: &ReadOptions) -> Vec<String> {
    let mut of_curves = read.clone();
    (of_curves.input.keep, of_curves.period_column) = (Vec::new(), None);
    let found = inputs.first().filter(|input| !input.is_stream()).map(|input| Reader::layout(input, &of_curves));
    let name = match found {
        Some(Ok(layout)) => layout.id,
        _ => read.id.clone(),
    };
    name.filter(|name| name != "id").into_iter().chain(["id".to_owned()]).collect()
}
