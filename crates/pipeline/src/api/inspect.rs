use std::collections::BTreeMap;
use std::path::Path;

use lcembed_catalog::Report;
use lcembed_common::options::spelled;
use lcembed_common::text::escaped;
use serde_json::{Value, json};

use crate::words::{self, count, counted};
use crate::{Catalog, Control, Error, Options, reading};

const PERCENTILES: [(&str, u64); 5] = [("min", 0), ("p10", 10), ("median", 50), ("p90", 90), ("max", 100)];

/// What `lcembed inspect` prints.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// For a person.
    pub text: String,
    /// For a program, as `lcembed inspect --json` gives it.
    pub json: String,
    /// What the user should check.
    pub warnings: Vec<String>,
}

impl Catalog {
    /// Reads every curve, without a model, and reports the columns that were recognised and the observations that were
    /// kept. If the one name given is that of a table of embeddings, it describes the table.
    pub fn inspect(&self, options: &Options, control: &Control) -> Result<Inspection, Error> {
        let (text, json, warnings) = match self.names() {
            [path] if lcembed_table::Table::is_at(Path::new(path)) => {
                let table = lcembed_table::Table::open_partial(Path::new(path))?.describe()?;
                (table.to_string(), json!(table), Vec::new())
            }
            _ => {
                let spec = options.spec()?;
                let report = reading::inspect(&spec, &self.find(control)?, control)?;
                let warnings = report.warnings.values().map(|warning| spelled(warning)).collect();
                (as_lines(&report, spec.read.min_points).join("\n"), as_json(&report), warnings)
            }
        };
        Ok(Inspection { text: spelled(&text), json: format!("{json:#}"), warnings })
    }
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
    let mut lines = words::layouts(report);
    lines.extend(words::observations(report));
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
        words::list(lengths.into_iter())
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
        "dropped_by_reason": BTreeMap::from_iter(report.dropped.iter().map(|(reason, count)| (spelled(reason), count))),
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
