//! Where a ranking goes: to a Parquet file, or to standard output as text with tabs.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use lcembed_pipeline::front_end::tab_separated;
use lcembed_pipeline::{Notes, Ranking};

/// More rows would scroll the first ones, which matter most, out of sight.
const TERMINAL_ROWS: usize = 50;

pub fn deliver(ranking: Ranking<'_>, output: Option<PathBuf>) -> crate::Outcome<Notes> {
    let Some(path) = output else { return print(ranking) };
    let mut notes = ranking.write(&path)?;
    notes.lines.push(format!("wrote {}", path.display()));
    Ok(notes)
}

fn print(ranking: Ranking<'_>) -> crate::Outcome<Notes> {
    let is_terminal = io::stdout().is_terminal();
    let limit = if is_terminal { TERMINAL_ROWS } else { usize::MAX };
    // A terminal gets its text at the end, so that the progress bar does not draw over it.
    let (mut text, mut rows, mut needs_header) = (String::new(), 0, true);
    let mut notes = ranking.for_each(|batch| {
        let shown = batch.slice(0, batch.num_rows().min(limit.saturating_sub(rows)));
        text += &tab_separated(&shown, std::mem::take(&mut needs_header)).map_err(io::Error::other)?;
        rows += batch.num_rows();
        if is_terminal { Ok(()) } else { io::stdout().write_all(std::mem::take(&mut text).as_bytes()) }
    })?;
    io::stdout().write_all(text.as_bytes())?;
    if rows > limit {
        notes.lines.push(format!("showed {limit} of {rows} rows; -o OUT.parquet or a pipe gets them all"));
    }
    Ok(notes)
}
