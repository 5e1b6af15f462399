use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use lcembed_catalog::{Catalog, ReadOptions, Report, escaped};
use lcembed_pipeline::describe::{self, count, counted};
use lcembed_table::Table;
use serde_json::{Value, json};

use crate::terminal;

const PERCENTILES: [(&str, u64); 5] = [("min", 0), ("p10", 10), ("median", 50), ("p90", 90), ("max", 100)];

#[derive(clap::Args)]
pub struct Arguments {
    /// Files, folders, HATS catalogues, or s3:// and https:// URLs; - is standard input. Or one table of embeddings
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<OsString>,
    /// Print JSON, with the time range and the sums of values and errors
    #[arg(long)]
    json: bool,
    /// The most busy threads [default: the cores that this process may use]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    #[command(flatten)]
    read: ReadOptions,
}

pub fn run(Arguments { inputs, json, threads, read }: Arguments) -> crate::Outcome {
    if let [path] = &inputs[..]
        && Table::is_at(Path::new(path))
    {
        let table = Table::open_partial(Path::new(path))?.describe()?;
        return Ok(terminal::print(&if json { format!("{:#}", json!(table)) } else { table.to_string() })?);
    }
    let report = lcembed_pipeline::inspect(&Catalog::find(&inputs)?, &read, threads)?;
    report.warnings.values().for_each(|warning| log::warn!("{warning}"));
    let text = if json { format!("{:#}", as_json(&report)) } else { as_lines(&report, read.min_points).join("\n") };
    Ok(terminal::print(&text)?)
}

fn curves(report: &Report) -> u64 {
    report.lengths.values().sum()
}

/// Nearest-rank percentiles of the curves' lengths.
fn spread(report: &Report) -> impl Iterator<Item = (&'static str, usize)> {
    PERCENTILES.into_iter().filter_map(|(name, percent)| {
        let (rank, mut seen) = ((curves(report) * percent).div_ceil(100), 0);
        let reaches = |(_, curves): &(&usize, &u64)| {
            seen += **curves;
            seen >= rank
        };
        report.lengths.iter().find(reaches).map(|(length, _)| (name, *length))
    })
}

fn as_lines(report: &Report, min_points: usize) -> Vec<String> {
    let mut lines = describe::layouts(report);
    lines.extend(describe::observations(report));
    for (label, (observations, kept)) in &report.bands {
        let name = match report.band_names.get(label) {
            Some(name) => format!("{} (stored as {})", escaped(name), escaped(label)),
            None => escaped(label),
        };
        lines.push(format!("band {name}: {}, {} kept", counted(*observations, "observation"), count(*kept)));
    }
    let lengths: Vec<_> = spread(report).map(|(name, length)| format!("{name} {length}")).collect();
    lines.push(format!(
        "{}; points kept in each: {}",
        counted(curves(report), "curve"),
        describe::list(lengths.into_iter())
    ));
    if min_points > 0 {
        let short = report.lengths.range(..min_points).map(|(_, curves)| curves).sum();
        lines.push(format!("{} under {min_points} points", counted(short, "curve")));
    }
    lines.extend(report.mjd_range.map(|(first, last)| format!("MJD {first:.5} to {last:.5}")));
    lines
}

fn as_json(report: &Report) -> Value {
    let by_band = |pick: fn(&(u64, u64)) -> u64| -> BTreeMap<_, _> {
        report.bands.iter().map(|(label, counts)| (label, pick(counts))).filter(|(_, count)| *count > 0).collect()
    };
    let layouts = report.layouts.iter().map(|(layout, files)| {
        let mut layout = json!(layout);
        layout["files"] = json!(files);
        layout
    });
    let has_errors = report.layouts.iter().any(|(layout, _)| !layout.error.is_empty());
    json!({
        "format_version": 1,
        "layouts": layouts.collect::<Vec<_>>(),
        "objects": report.objects,
        "objects_with_kept": report.objects_with_kept,
        "curves": curves(report),
        "lengths": spread(report).collect::<BTreeMap<_, _>>(),
        "observations": report.observations(),
        "per_band": by_band(|counts| counts.0),
        "band_names": report.band_names,
        "dropped": report.dropped.values().sum::<u64>(),
        "dropped_by_reason": report.dropped,
        "other_bands": report.other_bands,
        "kept": report.kept(),
        "kept_per_band": by_band(|counts| counts.1),
        "kept_negative": report.layouts.iter().any(|(layout, _)| layout.sign.is_some()).then_some(report.negative),
        "kept_time_min": report.time_range.map(|range| range.0),
        "kept_time_max": report.time_range.map(|range| range.1),
        "kept_mjd_min": report.mjd_range.map(|range| range.0),
        "kept_mjd_max": report.mjd_range.map(|range| range.1),
        "kept_value_sum": report.value_sum,
        "kept_error_sum": has_errors.then_some(report.error_sum),
        "kept_converted_sum": report.converted_sum,
    })
}
