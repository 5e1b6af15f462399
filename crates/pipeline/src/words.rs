//! A report of what was read, in words.

use indicatif::HumanCount;
use lcembed_catalog::{Layout, Report};
use lcembed_common::text::escaped;

const MOST_SHOWN: usize = 20;

pub fn count(number: u64) -> HumanCount {
    HumanCount(number)
}

/// `3 curves`, or `1 curve`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = (items.len() > MOST_SHOWN).then(|| format!("and {} more", items.len() - MOST_SHOWN));
    let items: Vec<_> = items.take(MOST_SHOWN).chain(more).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}

fn layout(layout: &Layout, files: u64) -> Vec<String> {
    let survey = match (layout.survey.as_str(), layout.title.as_str()) {
        ("none", _) => "no survey preset".to_owned(),
        (name, "") => format!("survey {name}"),
        (name, title) => format!("survey {name} ({title})"),
    };
    let names = |columns: &[String]| if columns.is_empty() { "none".to_owned() } else { columns.join(" + ") };
    let mut lines = vec![
        format!("{}: {survey}", counted(files, &format!("{} file", layout.format))),
        format!(
            "  id: {}; time: {}; {}: {}; error: {}; band: {}",
            layout.id.as_deref().unwrap_or("the file's name"),
            names(&layout.time),
            layout.brightness,
            names(&layout.value),
            names(&layout.error),
            names(&layout.band)
        ),
    ];
    if layout.is_by_position {
        let advice = "if that is wrong, name them, as with ‹time=col1› and ‹flux=col2›";
        lines.push(format!("  there is no header, so the columns are read by their order; {advice}"));
    }
    if let (Some(column), Some(common)) = (layout.zero_point_columns.first(), layout.zero_points.first()) {
        lines.push(format!("  each flux is brought from its zero point in {column} to {common}"));
    }
    if layout.embedded_as != layout.brightness {
        lines.push(format!("  each {} is converted to a {}", layout.brightness, layout.embedded_as));
    }
    if !layout.other_curves.is_empty() {
        let read = layout.curve.as_ref().map(|curve| format!("read the curve `{curve}`; ")).unwrap_or_default();
        lines.push(format!("  {read}the input also holds {}", layout.other_curves.join(", ")));
    }
    lines.extend(layout.note.iter().map(|note| format!("  {note}")));
    lines
}

pub fn layouts(report: &Report) -> Vec<String> {
    report.layouts.iter().take(MOST_SHOWN).flat_map(|(found, files)| layout(found, *files)).collect()
}

/// A difference magnitude has no sign of its own.
fn negative(report: &Report) -> Option<String> {
    let (layout, _) = report.layouts.iter().find(|(layout, _)| layout.sign.is_some() && report.negative > 0)?;
    let (negative, kept, sign) = (count(report.negative), count(report.kept()), layout.sign.as_ref()?);
    let mut line = format!("{negative} of the {kept} kept are negative by {sign}: fainter than the reference");
    if layout.embedded_as == "magnitude" {
        line += ", yet read as if brighter";
        if let Some(curve) = layout.other_curves.iter().find(|curve| curve.contains("signed")) {
            line += &format!("; {curve} reads signed flux");
        }
    }
    Some(line)
}

pub fn observations(report: &Report) -> Vec<String> {
    let (objects, dropped) = (counted(report.objects, "object"), report.dropped.values().sum());
    let mut lines =
        vec![format!("{objects}, {}, {} dropped", counted(report.observations(), "observation"), count(dropped))];
    lines.extend(report.dropped.iter().map(|(reason, number)| format!("  {}: {reason}", count(*number))));
    lines.extend(negative(report));
    if !report.other_bands.is_empty() {
        let bands =
            report.other_bands.iter().map(|(band, number)| format!("{} in `{}`", count(*number), escaped(band)));
        lines.push(format!("left out, in bands that are not embedded: {}", list(bands)));
    }
    lines
}
