//! Where a ranking goes: to a Parquet file, or to standard output as text with tabs.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::SchemaRef;
use lcembed_explore::{Error, Report, Sink};
use lcembed_pipeline::Output;
use lcembed_table::ParquetFile;

use super::{Failure, protect};

/// More would scroll the first, which matter most, out of sight.
const TERMINAL_ROWS: usize = 50;

/// Runs `work` with the sink for `output`. `table` is the path of the input.
pub fn write(
    table: &Path,
    output: Option<&Path>,
    schema: SchemaRef,
    work: &dyn Fn(Sink<'_>) -> Result<Report, Error>,
) -> Result<Report, Failure> {
    let Some(path) = output else { return print(work) };
    let mut file = ParquetFile::create(check_output(table, path)?, schema)?;
    let mut report = work(&mut |batch| Ok(file.write(&batch)?))?;
    file.finish()?;
    report.lines.push(format!("wrote {}", path.display()));
    Ok(report)
}

pub fn check_output<'a>(table: &Path, path: &'a Path) -> Result<&'a Path, Failure> {
    if !matches!(Output::from_path(path), Ok(Output::File(_))) || lcembed_table::id_table(path).is_some() {
        return Err(
            format!("cannot write {}: name a local .parquet file, or leave out -o for text", path.display()).into()
        );
    }
    protect(table, path).map(|()| path)
}

fn print(work: &dyn Fn(Sink<'_>) -> Result<Report, Error>) -> Result<Report, Failure> {
    let most = if io::stdout().is_terminal() { TERMINAL_ROWS } else { usize::MAX };
    // A terminal gets its text at the end, when the progress bar has nothing more to draw over it.
    let (mut text, mut rows, mut has_header) = (String::new(), 0, false);
    let outcome = work(&mut |batch| {
        if !std::mem::replace(&mut has_header, true) {
            text = Vec::from_iter(batch.schema().fields().iter().map(|field| field.name().as_str())).join("\t") + "\n";
        }
        append_rows(&batch.slice(0, batch.num_rows().min(most.saturating_sub(rows))), &mut text)?;
        rows += batch.num_rows();
        if most == usize::MAX {
            io::stdout().write_all(std::mem::take(&mut text).as_bytes()).map_err(Error::Output)?;
        }
        Ok(())
    });
    let mut report = match outcome {
        // The caller knows a closed pipe by its own type.
        Err(Error::Output(cause)) => return Err(cause.into()),
        other => other?,
    };
    io::stdout().write_all(text.as_bytes())?;
    if rows > most {
        report.lines.push(format!("showed {most} of {rows} rows; -o OUT.parquet or a pipe gets them all"));
    }
    Ok(report)
}

fn append_rows(batch: &RecordBatch, text: &mut String) -> Result<(), Error> {
    let options = FormatOptions::default();
    let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    for row in 0..batch.num_rows() {
        for (index, column) in columns.iter().enumerate() {
            // An id must not start a column, a row or a terminal's escape sequence.
            for letter in column.value(row).to_string().chars() {
                if letter.is_control() || letter == '\\' {
                    text.extend(letter.escape_debug());
                } else {
                    text.push(letter);
                }
            }
            text.push(if index + 1 == columns.len() { '\n' } else { '\t' });
        }
    }
    Ok(())
}
