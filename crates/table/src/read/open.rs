//! From a path to a table.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use arrow_schema::Schema;

use super::vectors::first_width;
use super::{Contents, Form, Group, Numbers, StoredFile, Table, no_column};
use crate::columns::{EMBEDDING, EMBEDDING_INDEX, ID, STATUS};
use crate::folder::{ColumnTypes, Manifest};
use crate::{Error, Options, Recipe, Shape, id_table, keys};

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
    let ours = names.filter(|name| recipe.options.wide && !recipe.options.keep.contains(name));
    let bands: Vec<_> =
        ours.filter_map(|name| Some(name.strip_prefix(STATUS)?.strip_prefix('_')?.to_owned())).collect();
    (!bands.is_empty()).then_some(bands)
}

/// The shape of a column that another program has saved as lists of any length, or as float64.
fn plain_shape(file: &StoredFile) -> Result<Shape, Error> {
    for slice in file.slices(0) {
        if let Some(width @ 1..) = first_width(file.read(&slice, &[EMBEDDING])?.column(0))? {
            return Ok(Shape { width, ..Shape::default() });
        }
    }
    Ok(Shape { width: 1, ..Shape::default() })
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
    /// as in pandas. Its recipe then has an empty model, and its vectors come as float32.
    pub fn open_any(path: &Path) -> Result<Self, Error> {
        if path.is_dir() { Self::open_folder(path, false) } else { Self::open_file(path, true) }
    }

    fn open_file(path: &Path, may_lack_recipe: bool) -> Result<Self, Error> {
        let (parquet, npy) = pair(path);
        let file = StoredFile::open(&parquet)?;
        let stored = file.schema().clone();
        let embedding = stored.index_of(EMBEDDING).ok();
        let recipe = match file.recipe() {
            Err(Error::NotATable { .. }) if may_lack_recipe && embedding.is_some() => {
                Recipe::new("", "", Options::default())
            }
            other => other?,
        };
        stored.index_of(ID).map_err(|_| no_column(&stored, ID))?;
        let mut fields = stored.fields().to_vec();
        let (mut files, mut numbers) = (vec![parquet], None);
        match (embedding, npy) {
            (Some(index), _) if Shape::of(fields[index].data_type(), None).is_some() => {}
            (Some(index), _) => fields[index] = Arc::new(plain_shape(&file)?.field()),
            (None, Some(npy)) => {
                let shape = &numbers.insert(Numbers::open(&npy, file.rows())?).shape;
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
            missing_parts: 0,
            groups,
            numbers,
            current: Mutex::new((0, Arc::new(file))),
        })))
    }

    fn open_folder(path: &Path, may_be_unfinished: bool) -> Result<Self, Error> {
        let manifest = Manifest::read_or_planned(path)?;
        let mut names = manifest.ordered_parts();
        names.retain(|name| path.join(name).exists());
        let (parts, missing) = (manifest.parts.len(), manifest.parts.len() - names.len());
        if names.is_empty() || missing > 0 && !may_be_unfinished {
            return Err(Error::Unfinished { folder: path.to_owned(), missing, parts });
        }
        let files: Vec<_> = names.iter().map(|name| path.join(name)).collect();
        let (first, _) = StoredFile::open_part(&files[0])?;
        let mut recipe = manifest.recipe.clone();
        let shape = shape_of(&first.path, first.schema(), &recipe)?;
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
            schema: Arc::new(Schema::new_with_metadata(types.fields(), metadata)),
            shape,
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
