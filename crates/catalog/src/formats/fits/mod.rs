//! FITS binary and ASCII tables, read a few rows at a time.

mod column;
mod snana;

use std::io::Read;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Schema;
use column::Column;
use fitsio_pure::hdu::{Hdu, HduInfo, parse_fits_headers};
use fitsio_pure::header::Card;
use fitsio_pure::value::Value;

use super::{BATCH_BYTES, BATCH_VALUES, Batch, InputTable};
use crate::error::{Fault, InputFault, Parsed, decode};
use crate::input::Blob;
use crate::names::KnownNames;
use crate::{Input, Limits, ReadOptions};

const FORMAT: &str = "FITS";
/// The standard's limit on axes, and on columns.
const MOST_AXES: i64 = 999;

/// One table extension.
struct FitsTable {
    blob: Blob,
    columns: Vec<Column>,
    /// This header's cards, then the primary header's.
    keywords: Vec<(String, String)>,
    start: u64,
    row_bytes: usize,
    rows: usize,
    heap_start: u64,
    limits: Limits,
}

fn keywords(cards: &[Card]) -> impl Iterator<Item = (String, String)> {
    cards.iter().filter_map(|card| {
        // A name of over eight letters comes as free text.
        if &card.keyword == b"HIERARCH" {
            let (name, value) = card.comment.as_ref()?.split_once('=')?;
            let value = value.split(" /").next()?.trim().trim_matches('\'');
            return Some((name.trim().to_owned(), value.trim().to_owned()));
        }
        let value = match card.value.as_ref()? {
            Value::String(text) => text.trim().to_owned(),
            Value::Integer(number) => number.to_string(),
            Value::Float(number) => number.to_string(),
            Value::Logical(flag) => flag.to_string(),
            _ => return None,
        };
        Some((String::from_utf8_lossy(&card.keyword).trim().to_owned(), value))
    })
}

fn keyword<'a>(keywords: &'a [(String, String)], name: &str) -> Option<&'a str> {
    keywords.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
}

fn names_and_ucds(keywords: &[(String, String)]) -> Vec<(&str, Option<&str>)> {
    let columns = keywords.iter().filter_map(|(key, name)| Some((key.strip_prefix("TTYPE")?, name)));
    columns.map(|(number, name)| (name.as_str(), keyword(keywords, &format!("TUCD{number}")))).collect()
}

/// A card in a block of a header that counts more axes or columns than can be. The parser would allocate for them.
fn count_past_limit(block: &[u8]) -> Option<String> {
    block.chunks_exact(80).find_map(|card| {
        let name = ["NAXIS", "ZNAXIS", "TFIELDS"].into_iter().find(|name| card[..8].trim_ascii() == name.as_bytes())?;
        let count: i64 = String::from_utf8_lossy(&card[9..]).split('/').next()?.trim().parse().ok()?;
        (!(0..=MOST_AXES).contains(&count)).then(|| format!("{name} = {count}"))
    })
}

impl FitsTable {
    /// The tables with light-curve columns, or else the first table.
    fn open_all(blob: &Blob, options: &ReadOptions) -> Parsed<Vec<Self>> {
        let mut too_many = None;
        let read_at = |offset: usize, block: &mut [u8]| {
            blob.cursor(offset as u64).read_exact(block).map_err(fitsio_pure::error::Error::Io)?;
            too_many = count_past_limit(block);
            if too_many.is_some() { Err(fitsio_pure::error::Error::UnexpectedEof) } else { Ok(()) }
        };
        let parsed = decode(FORMAT, || parse_fits_headers(blob.len() as usize, read_at));
        if let Some(card) = too_many {
            let problem = format!("its header has {card}, and FITS allows 0 to {MOST_AXES}; copy or write it again");
            return Err(Fault::of_kind(InputFault::OverLimit, problem));
        }
        let hdus = parsed?.hdus;
        let is_table = |hdu: &&Hdu| matches!(hdu.info, HduInfo::BinaryTable { .. } | HduInfo::AsciiTable { .. });
        let tables: Vec<_> = hdus.iter().filter(is_table).collect();
        let cards: Vec<Vec<_>> = tables.iter().map(|hdu| keywords(&hdu.cards).collect()).collect();
        let names: Vec<_> = cards.iter().map(|cards| names_and_ucds(cards)).collect();
        let open = |at: usize| Self::new(blob.clone(), tables[at], &hdus[0], options.limits);
        let picked = KnownNames::new(options).pick_tables(&names).into_iter().map(open).collect::<Parsed<Vec<_>>>()?;
        let first = picked.first().ok_or_else(|| {
            Fault::new("this FITS file holds no table: it is an image, or truncated; give a light-curve file")
        })?;
        blob.will_read(std::iter::once(first.start..blob.len()));
        Ok(picked)
    }

    fn new(blob: Blob, hdu: &Hdu, primary: &Hdu, limits: Limits) -> Parsed<Self> {
        let (HduInfo::BinaryTable { naxis1: row_bytes, naxis2: rows, tfields, .. }
        | HduInfo::AsciiTable { naxis1: row_bytes, naxis2: rows, tfields }) = hdu.info
        else {
            return Err(Fault::corrupt(FORMAT, "no table"));
        };
        let start = hdu.data_start as u64;
        let size = (row_bytes as u64).checked_mul(rows as u64).filter(|size| *size <= blob.len().saturating_sub(start));
        let size = size.filter(|_| row_bytes > 0 && tfields < 1000);
        let size = size.ok_or_else(|| Fault::corrupt(FORMAT, "the table's size does not fit the file"))?;
        let mut keywords: Vec<_> = self::keywords(&hdu.cards).collect();
        let columns = Column::all(&keywords, tfields, row_bytes, matches!(hdu.info, HduInfo::AsciiTable { .. }))?;
        let heap_start =
            start.saturating_add(keyword(&keywords, "THEAP").and_then(|at| at.parse().ok()).unwrap_or(size));
        keywords.extend(self::keywords(&primary.cards));
        Ok(Self { blob, columns, keywords, start, row_bytes, rows, heap_start, limits })
    }

    fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.field.name().eq_ignore_ascii_case(name))
    }

    fn row_bytes(&self, first: usize, count: usize) -> Parsed<Vec<u8>> {
        Ok(self.blob.bytes(self.start + (first * self.row_bytes) as u64, count * self.row_bytes)?)
    }

    fn decode(&self, column: usize, rows: &[u8]) -> Parsed<ArrayRef> {
        let column = &self.columns[column];
        let array = column.decode(rows.chunks_exact(self.row_bytes), self);
        array.map_err(|fault| fault.placed(format!("column `{}`", column.field.name())))
    }

    fn batch_rows(&self) -> usize {
        let heap_per_row = self.blob.len().saturating_sub(self.heap_start) as usize / self.rows.max(1);
        (BATCH_BYTES / (self.row_bytes + heap_per_row)).clamp(1, BATCH_VALUES)
    }
}

pub(super) fn open(input: &Input, blob: Blob, options: &ReadOptions) -> Parsed<Vec<InputTable>> {
    FitsTable::open_all(&blob, options)?.into_iter().map(|fits| as_table(input, fits, options)).collect()
}

fn as_table(input: &Input, fits: FitsTable, options: &ReadOptions) -> Parsed<InputTable> {
    if let Some(pair) = snana::open(input, &fits, options)? {
        return Ok(pair.into_table(fits));
    }
    let schema = Arc::new(Schema::new(fits.columns.iter().map(|column| column.field.clone()).collect::<Vec<_>>()));
    let (keywords, rows) = (fits.keywords.clone(), fits.rows);
    let mut table = InputTable::new(FORMAT, schema.clone(), move |selection| {
        let (roots, step) = (selection.roots.clone(), fits.batch_rows());
        Ok(Box::new((0..fits.rows).step_by(step).map(move |first| {
            let count = step.min(fits.rows - first);
            let rows = fits.row_bytes(first, count)?;
            let columns = roots.iter().map(|&root| fits.decode(root, &rows)).collect::<Parsed<_>>()?;
            Batch::new(schema.project(&roots)?, columns, count)
        })))
    });
    table.name = keyword(&keywords, "EXTNAME").map(str::to_owned);
    table.keywords = keywords;
    table.rows = Some(rows);
    Ok(table)
}
