use std::io::Write;

use lcembed::{Brightness, Model};

const HEADINGS: [&str; 8] = ["model", "inputs", "window", "poolings", "dimension", "weights", "licence", "paper"];

fn inputs(model: Model) -> String {
    let value = match model.brightness() {
        None => "mag or flux",
        Some(Brightness::Magnitude) => "mag",
        Some(_) => "flux",
    };
    let bands = (!model.bands().is_empty()).then(|| format!("band ({})", model.bands().concat()));
    let parts =
        [model.uses_time().then_some("time"), Some(value), model.needs_errors().then_some("error"), bands.as_deref()];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn row(model: Model) -> [String; 8] {
    let window = match model.window() {
        [first, rest @ ..] if !rest.is_empty() && rest.iter().all(|limit| limit == first) => format!("{first} a band"),
        limits => limits.iter().map(usize::to_string).collect::<Vec<_>>().join("+"),
    };
    [
        model.to_string(),
        inputs(model),
        window,
        model.poolings().iter().map(|pooling| pooling.name()).collect::<Vec<_>>().join(", "),
        model.dimension().to_string(),
        model.parameters().map_or("unknown".into(), |count| format!("{:.0} MB", count as f64 * 4e-6)),
        model.licence().into(),
        model.paper().into(),
    ]
}

pub fn run() -> crate::Outcome {
    let rows: Vec<[String; 8]> = [HEADINGS.map(String::from)].into_iter().chain(Model::all().map(row)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let mut out = std::io::stdout().lock();
    for row in &rows {
        let cells = row.iter().enumerate().map(|(column, cell)| format!("{cell:<0$}", width(column)));
        writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    let default = Model::default();
    writeln!(out, "\nThe default is {default}. Weights are as held in memory; a download can be 2.5 times larger.")?;
    Ok(writeln!(out, "Chronos and MOMENT ignore times: they see the values in time order, as if evenly spaced.")?)
}
