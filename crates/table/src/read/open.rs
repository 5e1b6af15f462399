//! From a path to a table.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use arrow_schema::{DataType, FieldRef, Schema};

use super::vectors::first_width;
use super::{Contents, Form, Group, Numbers, StoredFile, Table, no_column};
use crate::columns::{EMBEDDING, EMBEDDING_INDEX, ID, STATUS};
use crate::folder::{ColumnTypes, Manifest};
use crate::{Dtype, Error, Options, Recipe, Shape, id_table, keys};

/// The Parquet file behind `path`, and the `.npy` file if `path` is either of a pair.
fn pair(path: &Path) -> (PathBuf, Option<PathBuf>) {
    if let Some(ids) = id_table(path) {
        return (ids, Some(path.to_owned()));
    }
    let stem = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".ids.parquet"));
    (path.to_owned(), stem.map(|stem| path.with_file_name(format!("{stem}.npy"))))
}

/// The bands that a wide table joins, in order.
fn wide_bands(schema: &Schema, recipe: &Recipe) -> Option<Vec<String>> {
    let names = schema.fields().iter().map(|field| field.name());
    let ours = names.filter(|name| recipe.options.wide && !crate::keep::makes(&recipe.options.keep, name));
    let bands: Vec<_> =
        ours.filter_map(|name| Some(name.strip_prefix(STATUS)?.strip_prefix('_')?.to_owned())).collect();
    (!bands.is_empty()).then_some(bands)
}

/// The file's column of embeddings, with a fixed size even if another program has saved it as plain lists.
fn embedding_field(file: &StoredFile) -> Result<FieldRef, Error> {
    let (_, field) = file.schema().fields().find(EMBEDDING).ok_or_else(|| no_column(file.schema(), EMBEDDING))?;
    if Shape::of(field.data_type(), None).is_some() {
        return Ok(field.clone());
    }
    let is_float16 = matches!(field.data_type(), DataType::List(number) if *number.data_type() == DataType::Float16);
    let dtype = if is_float16 { Dtype::Float16 } else { Dtype::Float32 };
    let field = |width| Ok(Arc::new(Shape { width, dtype, ..Shape::default() }.field()));
    for slice in file.slices(0) {
        if let Some(width @ 1..) = first_width(file.read(&slice, &[EMBEDDING])?.column(0))? {
            return field(width);
        }
    }
    field(file.recorded_width().unwrap_or(1))
}

/// The file's recipe. It does not count if another program has changed the width of the embeddings since.
fn recipe_of(file: &StoredFile, embedding: Option<&FieldRef>) -> Result<Recipe, Error> {
    let width = embedding.and_then(|field| Shape::of(field.data_type(), None)).map(|shape| shape.width);
    match (file.recipe()?, width, file.recorded_width()) {
        (_, Some(width), Some(recorded)) if width != recorded => Err(Error::NotATable { path: file.path.clone() }),
        (recipe, ..) => Ok(recipe),
    }
}

fn refuse_classes(path: &Path, recipe: &Recipe) -> Result<(), Error> {
    if recipe.options.classifier.is_some() { Err(Error::HoldsClasses { path: path.to_owned() }) } else { Ok(()) }
}

/// Appends the groups of the next file.
fn add_groups(groups: &mut Vec<Group>, index: usize, file: &StoredFile, shape: &Shape) {
    for slice in file.slices(shape.row_bytes()) {
        let start = groups.last().map_or(0, |group| group.rows.end);
        let rows = start..start + slice.rows.len() as u64;
        groups.push(Group { file: index, file_bytes: file.bytes(), slice, rows });
    }
}

impl Table {
    /// Whether lcembed wrote the file or folder.
    pub fn is_at(path: &Path) -> bool {
        if path.is_dir() {
            return Manifest::is_in(path);
        }
        StoredFile::open(&pair(path).0).is_ok_and(|file| file.metadata(keys::FORMAT_VERSION).is_some())
    }

    /// Reads the footers of a Parquet file, a `.npy` pair or a finished folder.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if path.is_dir() { Self::open_folder(path, false) } else { Self::open_file(path, false) }
    }

    /// Like [`open`](Self::open), but takes the parts that an unfinished folder has so far.
    pub fn open_partial(path: &Path) -> Result<Self, Error> {
        if path.is_dir() { Self::open_folder(path, true) } else { Self::open_file(path, false) }
    }

    /// Like [`open`](Self::open), but also takes a Parquet file with `id` and `embedding` that has lost its metadata,
    /// as in Polars. Its recipe then has an empty model.
    pub fn open_any(path: &Path) -> Result<Self, Error> {
        if path.is_dir() { Self::open_folder(path, false) } else { Self::open_file(path, true) }
    }

    fn open_file(path: &Path, may_lack_recipe: bool) -> Result<Self, Error> {
        let (parquet, npy) = pair(path);
        let file = StoredFile::open(&parquet)?;
        let stored = file.schema().clone();
        if !may_lack_recipe {
            file.recipe()?;
        }
        let index = stored.index_of(EMBEDDING).ok();
        let embedding = index.map(|_| embedding_field(&file)).transpose()?;
        let recipe = match recipe_of(&file, embedding.as_ref()) {
            Err(Error::NotATable { .. }) if may_lack_recipe && embedding.is_some() => {
                Recipe::new("", "", Options::default())
            }
            other => other?,
        };
        refuse_classes(path, &recipe)?;
        stored.index_of(ID).map_err(|_| no_column(&stored, ID))?;
        let mut fields = stored.fields().to_vec();
        let (mut files, mut numbers) = (vec![parquet], None);
        match (index.zip(embedding), npy) {
            (Some((index, field)), _) => fields[index] = field,
            (None, Some(npy)) => {
                let checksum = file.metadata(keys::NPY_CHECKSUM).filter(|_| file.has_our_writer());
                let shape = &numbers.insert(Numbers::open(&npy, file.rows(), checksum)?).shape;
                fields.insert(EMBEDDING_INDEX.min(fields.len()), Arc::new(shape.field()));
                files.push(npy);
            }
            (None, None) => return Err(no_column(&stored, EMBEDDING)),
        }
        let schema = Schema::new_with_metadata(fields, stored.metadata.clone());
        let shape = shape_of(path, &schema, &recipe)?;
        let mut groups = Vec::new();
        add_groups(&mut groups, 0, &file, &shape);
        Ok(Self(Arc::new(Contents {
            form: if numbers.is_some() { Form::Npy } else { Form::Parquet },
            recipe,
            schema: Arc::new(schema),
            shape,
            files,
            verified: vec![AtomicBool::new(false)],
            missing_parts: 0,
            groups,
            numbers,
            current: Mutex::new((0, Arc::new(file))),
        })))
    }

    fn open_folder(path: &Path, may_be_unfinished: bool) -> Result<Self, Error> {
        let manifest = Manifest::read_or_planned(path)?;
        refuse_classes(path, &manifest.recipe)?;
        let mut names = manifest.ordered_parts();
        names.retain(|name| path.join(name).exists());
        let (parts, missing) = (manifest.parts.len(), manifest.parts.len() - names.len());
        if names.is_empty() || missing > 0 && !may_be_unfinished {
            return Err(Error::Unfinished { folder: path.to_owned(), missing, parts });
        }
        let files: Vec<_> = names.iter().map(|name| path.join(name)).collect();
        let (first, _) = StoredFile::open_part(&files[0])?;
        let mut recipe = manifest.recipe.clone();
        let embedding = embedding_field(&first)?;
        let with_embedding = |fields: &[FieldRef]| {
            Vec::from_iter(
                fields.iter().map(|field| if field.name() == EMBEDDING { &embedding } else { field }.clone()),
            )
        };
        let shape = shape_of(&first.path, &Schema::new(with_embedding(first.schema().fields())), &recipe)?;
        let (mut types, mut groups) = (ColumnTypes::default(), Vec::new());
        for (index, name) in names.iter().enumerate() {
            let (file, its_recipe) = StoredFile::open_part(&files[index])?;
            recipe.absorb(&its_recipe).map_err(|difference| Error::other_job(path, Some(name), difference))?;
            types.add(&file);
            add_groups(&mut groups, index, &file, &shape);
        }
        let mut metadata = first.schema().metadata.clone();
        metadata.retain(|key, _| !keys::OF_ONE_PART.contains(&key.as_str()));
        metadata.extend(recipe.to_metadata());
        Ok(Self(Arc::new(Contents {
            form: if manifest.is_hats { Form::Hats } else { Form::Folder },
            recipe,
            schema: Arc::new(Schema::new_with_metadata(with_embedding(&types.fields()), metadata)),
            shape,
            verified: files.iter().map(|_| AtomicBool::new(false)).collect(),
            files,
            missing_parts: missing,
            groups,
            numbers: None,
            current: Mutex::new((0, Arc::new(first))),
        })))
    }
}

fn shape_of(path: &Path, schema: &Schema, recipe: &Recipe) -> Result<Shape, Error> {
    let column = schema.field_with_name(EMBEDDING).map_err(|_| no_column(schema, EMBEDDING))?;
    let shape = Shape::of(column.data_type(), wide_bands(schema, recipe));
    shape.ok_or_else(|| Error::damaged(path, "its embeddings do not have the shape that its options give"))
}
