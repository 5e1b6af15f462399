//! The files that make a folder of parts a HATS catalogue.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::Schema;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowSchemaConverter, encode_arrow_schema};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData};

use crate::read::StoredFile;
use crate::write::io_error;
use crate::{Error, PendingFile, keys, remove_abandoned_files};

pub(super) const DATASET: &str = "dataset";
pub(super) const PROPERTIES: &str = "hats.properties";
/// The deepest order of HEALPix that 64 bits hold.
const DEEPEST_ORDER: u8 = 29;

/// The order and index of a part's pixel.
pub(super) fn pixel_of(part: &str) -> Option<(u8, u64)> {
    let value = |key| part.split('/').find_map(|segment: &str| segment.strip_prefix(key));
    Some((value("Norder=")?.parse().ok()?, value("Npix=")?.strip_suffix(".parquet")?.parse().ok()?))
}

/// Where a pixel starts among the smallest pixels.
pub(super) fn position((order, index): (u8, u64)) -> u128 {
    u128::from(index) << (2 * DEEPEST_ORDER.saturating_sub(order))
}

/// Whether the folder's index counts exactly `rows` rows. The index is out of date while a catalogue grows.
pub(super) fn is_indexed(folder: &Path, rows: u64) -> bool {
    let properties = std::fs::read_to_string(folder.join(PROPERTIES)).unwrap_or_default();
    properties.lines().any(|line| line == format!("hats_nrows={rows}"))
}

/// Fails if the folder is a HATS catalogue that lcembed did not write, whose index a job would replace.
pub(super) fn check_is_ours(folder: &Path) -> Result<(), Error> {
    for path in [PROPERTIES, "properties"].map(|name| folder.join(name)) {
        if std::fs::read(&path).is_ok_and(|text| !String::from_utf8_lossy(&text).contains("hats_builder=lcembed")) {
            return Err(Error::OtherCatalogue { folder: folder.to_owned() });
        }
    }
    Ok(())
}

/// What a HATS catalogue of embeddings takes over from the catalogue of light curves.
#[derive(Clone, Debug)]
pub struct HatsIndex {
    /// `obs_collection`.
    pub collection: String,
    /// The names of the position's columns.
    pub ra: String,
    pub dec: String,
    /// The HEALPix column, which the parts may lack, and its order.
    pub healpix: String,
    pub healpix_order: String,
}

impl HatsIndex {
    /// `parts` are all finished, and have one schema. The properties are written last, since
    /// readers cannot open the catalogue without them.
    pub(super) fn write(&self, folder: &Path, parts: &[&str]) -> Result<(), Error> {
        let (mut row_groups, mut bytes, mut most_rows, mut schema) = (Vec::new(), 0, 0, None);
        for name in parts {
            let part = StoredFile::open(&folder.join(name))?;
            let within_dataset = name.strip_prefix(DATASET).unwrap_or(name).trim_start_matches('/');
            for group in part.row_groups() {
                row_groups.push(located(group, within_dataset).map_err(|error| Error::damaged(&part.path, error))?);
            }
            (bytes, most_rows) = (bytes + part.bytes(), part.rows().max(most_rows));
            schema.get_or_insert_with(|| part.declared_schema().as_ref().clone());
        }
        let Some(mut schema) = schema else { return Ok(()) };
        schema.metadata.retain(|key, _| !keys::OF_ONE_PART.contains(&key.as_str()));
        let pixels: Vec<_> = parts.iter().filter_map(|part| pixel_of(part)).collect();
        let rows: i64 = row_groups.iter().map(RowGroupMetaData::num_rows).sum();

        let mut properties = BTreeMap::from([
            ("obs_collection", format!("{}_embeddings", self.collection)),
            ("dataproduct_type", "object".to_owned()),
            ("hats_nrows", rows.to_string()),
            ("hats_max_rows", most_rows.to_string()),
            ("hats_estsize", bytes.div_ceil(1024).to_string()),
            ("hats_col_ra", self.ra.clone()),
            ("hats_col_dec", self.dec.clone()),
            ("hats_npix_suffix", ".parquet".to_owned()),
            ("hats_order", pixels.iter().map(|(order, _)| *order).max().unwrap_or(0).to_string()),
            ("hats_builder", format!("lcembed {}", env!("CARGO_PKG_VERSION"))),
        ]);
        if schema.index_of(&self.healpix).is_ok() {
            properties.insert("hats_col_healpix", self.healpix.clone());
            properties.insert("hats_col_healpix_order", self.healpix_order.clone());
        }
        let properties: String = properties.iter().map(|(key, value)| format!("{key}={value}\n")).collect();
        let pixels: String = pixels.iter().map(|(order, index)| format!("{order},{index}\n")).collect();

        let mut written = vec![
            write_footer(folder.join(DATASET).join("_common_metadata"), &schema, Vec::new())?,
            write_footer(folder.join(DATASET).join("_metadata"), &schema, row_groups)?,
        ];
        let properties = format!("#HATS catalog\n{properties}");
        let pixels = format!("Norder,Npix\n{pixels}");
        for (name, text) in [("partition_info.csv", &pixels), ("properties", &properties), (PROPERTIES, &properties)] {
            PendingFile::holding(&folder.join(name), text.as_bytes())?.commit()?;
            written.push(folder.join(name));
        }
        remove_abandoned_files(written);
        Ok(())
    }
}

/// A row group's description, with the file that holds it.
fn located(group: &RowGroupMetaData, file: &str) -> Result<RowGroupMetaData, ParquetError> {
    let columns = group.columns().iter().map(|column| column.clone().into_builder().set_file_path(file.to_owned()));
    let columns = columns.map(|column| column.build()).collect::<Result<_, _>>()?;
    group.clone().into_builder().set_column_metadata(columns).build()
}

/// A Parquet file that is all footer: a schema, and row groups that lie in other files. Returns its path.
fn write_footer(path: PathBuf, schema: &Schema, row_groups: Vec<RowGroupMetaData>) -> Result<PathBuf, Error> {
    let mut file = PendingFile::create(&path)?;
    let write = || {
        let metadata = schema.metadata.clone().with(ARROW_SCHEMA_META_KEY, encode_arrow_schema(schema));
        let metadata = metadata.into_iter().map(|(key, value)| KeyValue::new(key, value)).collect();
        let rows = row_groups.iter().map(RowGroupMetaData::num_rows).sum();
        let columns = Arc::new(ArrowSchemaConverter::new().convert(schema)?);
        let author = Some(parquet::file::properties::DEFAULT_CREATED_BY.to_owned());
        let footer =
            ParquetMetaData::new(FileMetaData::new(1, rows, author, Some(metadata), columns, None), row_groups);
        let mut bytes = b"PAR1".to_vec();
        ParquetMetaDataWriter::new(&mut bytes, &footer).finish()?;
        Ok(file.write_all(&bytes)?)
    };
    write().map_err(|error| Error::write(&path, io_error(error)))?;
    Ok(file.commit().map(|()| path)?)
}
