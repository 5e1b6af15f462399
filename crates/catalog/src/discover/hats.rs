//! HATS catalogues and collections: Parquet files, one per HEALPix pixel.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use super::Partition;
use crate::error::{Fault, InputFault};
use crate::formats::InputTable;
use crate::input::{OPENED_AHEAD, files_of, first_file_of, is_url, list, pixel_inputs};
use crate::mapping::Mapping;
use crate::{Error, Input, ReadOptions};

const PROPERTIES: [&str; 2] = ["hats.properties", "properties"];
const COLLECTION: &str = "collection.properties";
/// Enough for a list of ten million pixels.
const LONGEST_TEXT: u64 = 256 << 20;
/// Every shard checks the number of rows. With more pixels than this, it first tries a check that reads no footers.
const COUNTED_PIXELS: usize = 64;

/// What a HATS catalogue of embeddings takes over from the catalogue of light curves.
#[derive(Clone)]
pub struct Hats {
    root: Input,
    properties: BTreeMap<String, String>,
}

fn read_text(file: &Input) -> Result<Option<String>, Error> {
    if !file.exists()? || file.path().is_some_and(|path| !path.is_file()) {
        return Ok(None);
    }
    let mut text = String::new();
    file.open()
        .and_then(|blob| blob.cursor(0).take(LONGEST_TEXT).read_to_string(&mut text))
        .map_err(|error| file.fail(error))?;
    Ok(Some(text))
}

fn read_properties(file: &Input) -> Result<Option<BTreeMap<String, String>>, Error> {
    let parse = |text: String| {
        let pairs = text.lines().filter(|line| !line.starts_with(['#', '!'])).filter_map(|line| line.split_once('='));
        pairs.map(|(key, value)| (key.trim().to_owned(), value.trim().replace('\\', ""))).collect()
    };
    Ok(read_text(file)?.map(parse))
}

fn pixel_path((order, index): (u8, u64), suffix: &str) -> String {
    format!("dataset/Norder={order}/Dir={}/Npix={index}{suffix}", index / 10_000 * 10_000)
}

/// What a collection's properties call `path`. A copied collection may still name the place where it was built, so of
/// an absolute path or a URL only the last name counts.
fn inside(folder: &Input, path: &str) -> Input {
    let path = path.trim_end_matches('/');
    let is_elsewhere = is_url(path) || path.starts_with('/');
    folder.join(if is_elsewhere { path.rsplit('/').next().unwrap_or_default() } else { path.trim_start_matches("./") })
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holds {
    PlainColumns,
    /// They may be light curves whose columns the user will name.
    NestedColumns,
    LightCurves,
}

/// Judged by the first pixel.
fn contents(partitions: &[Partition]) -> Holds {
    let options = ReadOptions::default();
    let file = partitions.first().and_then(|first| first_file_of(first.inputs.first()?, &options).ok());
    match file.as_ref().and_then(|file| Some((InputTable::open(file, &options).ok()?, file))) {
        Some((table, file)) if Mapping::new(&table, file, &options).is_ok() => Holds::LightCurves,
        Some((table, _)) if table.schema.fields().iter().any(|field| field.data_type().is_nested()) => {
            Holds::NestedColumns
        }
        _ => Holds::PlainColumns,
    }
}

impl Hats {
    /// Some web services answer every path, so the contents of the properties files are checked too.
    pub(super) fn is_at(folder: &Input) -> Result<bool, Error> {
        let files = [PROPERTIES[0], PROPERTIES[1], COLLECTION].map(|name| folder.join(name));
        Input::will_open_some(&files);
        let is_hats = |key: &String| key.starts_with("hats_") || key == "dataproduct_type";
        for file in &files {
            if file.exists()?
                && read_properties(file).is_ok_and(|found| found.iter().flat_map(BTreeMap::keys).any(is_hats))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `None` if `folder` is not a catalogue or a collection. Of a collection, the primary catalogue is read, unless the
    /// light curves are in an extension.
    pub(super) fn open(folder: &Input) -> Result<Option<(Self, Vec<Partition>)>, Error> {
        let Some(collection) = read_properties(&folder.join(COLLECTION))? else { return Self::open_catalogue(folder) };
        let primary = Self::open_primary(folder, &collection)?;
        let listed = collection.get("all_extensions").map_or("", String::as_str);
        // Each alias is followed by the path of its properties.
        let paths: Vec<_> = listed.split([' ', ',', ';']).filter(|word| !word.is_empty()).skip(1).step_by(2).collect();
        if paths.is_empty() {
            return Ok(Some(primary));
        }
        let own = contents(&primary.1);
        if own == Holds::LightCurves {
            return Ok(Some(primary));
        }
        let mut extensions = Vec::new();
        for path in paths {
            let extension = Self::open_extension(&inside(folder, path))?;
            extensions.push((contents(&extension.1), extension));
        }
        let best = extensions.iter().map(|(holds, _)| *holds).max();
        extensions.retain(|(holds, _)| Some(*holds) == best && *holds > own);
        if let [(_, (first, _)), (_, (second, _)), ..] = &extensions[..] {
            let (first, second) = (first.root.name(), second.root.name());
            let problem = format!("two of its extensions hold light curves; name one of them: {first} or {second}");
            return Err(folder.fail(Fault::new(problem)));
        }
        Ok(Some(extensions.pop().map_or(primary, |(_, extension)| extension)))
    }

    fn open_primary(folder: &Input, collection: &BTreeMap<String, String>) -> Result<(Self, Vec<Partition>), Error> {
        let primary = collection.get("hats_primary_table_url").map_or("", String::as_str);
        let problem =
            format!("hats_primary_table_url is `{primary}`, which is not a catalogue here; name the catalogue");
        Self::open_catalogue(&inside(folder, primary))?.ok_or_else(|| folder.join(COLLECTION).fail(Fault::new(problem)))
    }

    /// The catalogue that an extension's properties point to. Its ids are the column that joins it to the primary.
    fn open_extension(file: &Input) -> Result<(Self, Vec<Partition>), Error> {
        let missing =
            || file.fail(Fault::new("this extension's data is not in the collection; name the catalogue to read"));
        let properties = read_properties(file)?.ok_or_else(missing)?;
        let data = inside(&file.parent(), properties.get("hats_assn_join_table_url").ok_or_else(missing)?);
        let (hats, mut partitions) = match read_properties(&data.join(COLLECTION))? {
            Some(collection) => Self::open_primary(&data, &collection)?,
            None => Self::open_catalogue(&data)?.ok_or_else(missing)?,
        };
        let id = properties.get("hats_col_assn_join").map(|name| Arc::from(name.as_str()));
        partitions
            .iter_mut()
            .flat_map(|partition| &mut partition.inputs)
            .for_each(|input| input.id_column = id.clone());
        Ok((hats, partitions))
    }

    fn open_catalogue(root: &Input) -> Result<Option<(Self, Vec<Partition>)>, Error> {
        let found = PROPERTIES.iter().find_map(|name| read_properties(&root.join(name)).transpose()).transpose()?;
        let Some(properties) = found.filter(|found| found.contains_key("dataproduct_type")) else { return Ok(None) };
        let kind = &properties["dataproduct_type"];
        if ["margin", "index", "association", "map"].contains(&kind.as_str()) {
            log::warn!("skipped {}: a HATS {kind} catalogue holds no light curves of its own", root.name());
            return Ok(Some((Self { root: root.clone(), properties }, Vec::new())));
        }
        let mut pixels = match read_text(&root.join("partition_info.csv"))? {
            Some(text) => parse_pixels(&text).map_err(|fault| root.join("partition_info.csv").fail(fault))?,
            None => find_pixels(root)?,
        };
        pixels.sort_by_key(|&(order, index)| u128::from(index) << (2 * 29u8.saturating_sub(order)));
        pixels.dedup();
        let suffix = properties.get("hats_npix_suffix").map_or(".parquet", String::as_str);
        let partition = |&pixel: &(u8, u64)| {
            let source = root.join(&pixel_path(pixel, suffix.trim_end_matches('/')));
            let inputs = if suffix.ends_with('/') { pixel_inputs(&source)? } else { vec![source.clone()] };
            Ok(Partition { source, inputs, pixel: Some(pixel_path(pixel, ".parquet")) })
        };
        let partitions = pixels.iter().map(partition).collect::<Result<Vec<_>, Error>>()?;
        let hats = Self { root: root.clone(), properties };
        hats.check_rows(&pixels, &partitions)?;
        Ok(Some((hats, partitions)))
    }

    /// Fails if the pixels hold fewer rows than `hats_nrows`, as when `partition_info.csv` is cut short.
    fn check_rows(&self, pixels: &[(u8, u64)], partitions: &[Partition]) -> Result<(), Error> {
        let Some(declared) = self.properties.get("hats_nrows").and_then(|rows| rows.parse::<usize>().ok()) else {
            return Ok(());
        };
        let inputs: Vec<_> = partitions.iter().flat_map(|partition| partition.inputs.iter().cloned()).collect();
        let needs_listing = inputs.iter().any(Input::is_remote_folder);
        if (needs_listing || partitions.len() > COUNTED_PIXELS) && self.has_no_other_pixels(pixels) {
            return Ok(());
        }
        // An unreadable pixel is reported later, when its own part is embedded.
        let Some(found) = files_of(&inputs).ok().and_then(|files| count_rows(&files)).filter(|found| *found < declared)
        else {
            return Ok(());
        };
        let problem = format!(
            "its {} pixel(s) hold {found} rows, but hats_nrows is {declared}; copy partition_info.csv and the pixels \
             again, or correct hats_nrows if this is a subset",
            partitions.len()
        );
        Err(self.root.fail(Fault::of_kind(InputFault::Corrupt, problem)))
    }

    /// Whether something cheaper than a count of the rows shows that the list of pixels is whole.
    fn has_no_other_pixels(&self, pixels: &[(u8, u64)]) -> bool {
        if let Ok(found) = find_pixels(&self.root) {
            return found.len() <= pixels.len();
        }
        // A web folder cannot be listed, but the share of the sky that the pixels cover is declared, to five decimals.
        const ROUNDING: f64 = 0.51e-5;
        let covered: f64 = pixels.iter().map(|&(order, _)| 0.25f64.powi(order.into()) / 12.0).sum();
        let declared = self.properties.get("moc_sky_fraction").and_then(|share| share.parse::<f64>().ok());
        declared.is_some_and(|declared| (covered - declared).abs() <= ROUNDING)
    }

    /// An entry of its `hats.properties`.
    pub fn property(&self, key: &str) -> Result<&str, Error> {
        let missing = || self.root.fail(Fault::new(format!("its properties lack {key}; add it, or write one file")));
        self.properties.get(key).map(String::as_str).ok_or_else(missing)
    }

    /// The name of the spatial index, which its files may lack.
    pub fn healpix_column(&self) -> &str {
        self.property("hats_col_healpix").unwrap_or("_healpix_29")
    }

    /// The position and HEALPix columns, which every row of the output must carry. `inputs` show if the latter exists.
    pub fn spatial_columns(&self, inputs: &[Input], options: &ReadOptions) -> Result<Vec<String>, Error> {
        let table = inputs.chunks(1).find_map(|input| InputTable::open(files_of(input).ok()?.first()?, options).ok());
        let has_index = table.is_none_or(|table| table.schema.index_of(self.healpix_column()).is_ok());
        let position = [self.property("hats_col_ra")?, self.property("hats_col_dec")?];
        Ok(position.into_iter().chain(has_index.then(|| self.healpix_column())).map(str::to_owned).collect())
    }
}

/// Counts the rows from the Parquet footers, fetching several at once.
fn count_rows(files: &[Input]) -> Option<usize> {
    let mut rows = 0usize;
    for files in files.chunks(OPENED_AHEAD) {
        Input::will_open_some(files);
        for file in files {
            file.open().ok()?.will_read_end();
        }
        for file in files {
            rows = rows.saturating_add(InputTable::open(file, &ReadOptions::default()).ok()?.rows?);
        }
    }
    Some(rows)
}

fn parse_pixels(text: &str) -> Result<Vec<(u8, u64)>, Fault> {
    let mut lines = text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
    let header = lines.next().map_or("", |(_, line)| line);
    let column = |name| header.split(',').position(|cell| cell.trim() == name);
    let pixel = |(number, line): (usize, &str)| {
        let cell = |name| Some(line.split(',').nth(column(name)?)?.trim());
        let pixel =
            cell("Norder").and_then(|order| order.parse().ok()).zip(cell("Npix").and_then(|index| index.parse().ok()));
        pixel.ok_or_else(|| Fault::at(format!("line {}", number + 1), "expected Norder and Npix; copy the file again"))
    };
    lines.map(pixel).collect()
}

/// For catalogues without `partition_info.csv`.
fn find_pixels(root: &Input) -> Result<Vec<(u8, u64)>, Error> {
    let mut pixels = Vec::new();
    for level in list(&root.join("dataset"))?.1 {
        let Some(order) = level.file_name().strip_prefix("Norder=").and_then(|order| order.parse().ok()) else {
            continue;
        };
        for folder in list(&level)?.1 {
            let (files, folders) = list(&folder)?;
            let index = |entry: &Input| entry.file_name().strip_prefix("Npix=")?.split('.').next()?.parse().ok();
            pixels.extend(files.iter().chain(&folders).filter_map(index).map(|index| (order, index)));
        }
    }
    pixels.sort_unstable();
    pixels.dedup();
    Ok(pixels)
}
