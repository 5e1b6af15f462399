//! How much each view and scalar counts in a distance.

use std::iter::once;
use std::ops::Range;
use std::str::FromStr;

use lcembed_features::{AMPLITUDE, PERIOD, PERIOD_POWER, VARIABILITY, Variability};

use crate::batch::Number;
use crate::scalar::Scale;
use crate::source::EMBEDDING;
use crate::{Error, Source};

pub const TIME: &str = "time";
pub const PHASE: &str = "phase";
pub const SHAPE: &str = "shape";
const VIEWS: [&str; 3] = [TIME, PHASE, SHAPE];
/// Periodic and eclipsing objects count as one kind, since their folds tell them apart better than the label does.
/// A constant object is no find, however rare it is in a table.
const KINDS_WITHOUT_PERIOD: [(Variability, Scale); 3] = [
    (Variability::Constant, Scale::Label),
    (Variability::Stochastic, Scale::NotableLabel),
    (Variability::Transient, Scale::NotableLabel),
];
/// What tells one event from another. An object that has a period has none of these.
const OF_EVENTS: [(&str, Scale); 5] = [
    ("f_rainbow_temperature", Scale::Logarithmic),
    ("f_rainbow_cooling", Scale::Linear),
    ("f_rainbow_fall", Scale::Logarithmic),
    ("f_rainbow_chi2", Scale::Logarithmic),
    ("f_fall_fifth", Scale::Logarithmic),
];

/// Weights that replace the default ones, written as `phase=1,period=2`.
///
/// A name is that of a view, `period`, `amplitude`, `variability`, or any column of numbers. `embedding` stands for the
/// whole stored vector, in place of its views.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights(Vec<(String, f32)>);

impl FromStr for Weights {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |entry: &str| {
            let (name, weight) = entry.rsplit_once('=')?;
            let weight = weight.trim().parse().ok().filter(|weight| (0.0..=1e6).contains(weight))?;
            Some((name.trim().to_owned(), weight))
        };
        let entries = text.split(',').filter(|entry| !entry.trim().is_empty());
        let complain = |entry: &str| format!("{entry:?} is not NAME=WEIGHT, with a weight from 0 to a million");
        entries.map(|entry| parse(entry).ok_or_else(|| complain(entry))).collect::<Result<_, _>>().map(Self)
    }
}

/// One thing that counts in a distance.
#[derive(Clone)]
pub struct Part {
    pub name: String,
    pub weight: f32,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    /// Its place in the embedding: one run, or one for each band of a wide table.
    View(Vec<Range<usize>>),
    Scalars(Vec<(Number, Scale)>),
}

fn kind_of(name: &str, table: &Source) -> Result<Kind, Error> {
    let number = |column: &str| table.check_numbers(column).map(|()| Number { column: column.to_owned(), label: None });
    let is_label =
        |(kind, scale): (Variability, _)| (Number { column: VARIABILITY.to_owned(), label: Some(kind.name()) }, scale);
    let is_text = |column| table.has(column) && table.check_numbers(column).is_err();
    Ok(Kind::Scalars(match name {
        EMBEDDING if table.width() > 0 => return Ok(Kind::View(Vec::from_iter(once(0..table.width())))),
        view if !table.view(view).is_empty() => return Ok(Kind::View(table.view(view))),
        TIME | PHASE | SHAPE if !table.has(name) => {
            return Err(Error::NoView { table: table.name().to_owned(), view: name.to_owned() });
        }
        "period" => vec![(number(PERIOD)?, Scale::Logarithmic), (number(PERIOD)?, Scale::Absence)],
        "amplitude" => vec![(number(AMPLITUDE)?, Scale::Logarithmic)],
        VARIABILITY if is_text(VARIABILITY) => KINDS_WITHOUT_PERIOD.map(is_label).into(),
        column => {
            let of_event = OF_EVENTS.into_iter().find(|(name, _)| *name == column);
            vec![(number(column)?, of_event.map_or(Scale::Linear, |(_, scale)| scale))]
        }
    }))
}

/// As worked best on labelled stars and transients; see `benches/exploring`. Those that the table lacks are passed over.
fn defaults(table: &Source) -> Vec<(&'static str, f32)> {
    // The time view follows the number of points, so it counts only when there is no other.
    let view = [SHAPE, PHASE, TIME].into_iter().find(|view| !table.view(view).is_empty());
    let mut weights = Vec::from_iter(view.map(|view| (view, 1.0)));
    weights.extend([("period", 4.0), ("amplitude", 0.5)]);
    if table.has_recipe() {
        weights.push((VARIABILITY, 1.0));
        weights.extend(OF_EVENTS.map(|(name, _)| (name, 1.0)));
    }
    weights
}

impl Weights {
    /// What counts in this table: the defaults for whatever it has, changed by these weights.
    pub(crate) fn parts(&self, table: &Source) -> Result<Vec<Part>, Error> {
        let names = |wanted: &str| self.0.iter().any(|(name, _)| name == wanted);
        // If lcembed added periods, the embeddings may hold several views, which take other weights. Only the recipe tells.
        if !table.has_recipe() && table.has(PERIOD_POWER) && !names(TIME) && !names(EMBEDDING) {
            return Err(Error::UnknownViews { table: table.name().to_owned() });
        }
        let part =
            |name: &str, weight| Ok::<_, Error>(Part { name: name.to_owned(), weight, kind: kind_of(name, table)? });
        let usual = defaults(table).into_iter().filter(|(name, _)| !(names(EMBEDDING) && VIEWS.contains(name)));
        let mut parts: Vec<Part> = usual.filter_map(|(name, weight)| part(name, weight).ok()).collect();
        for (name, weight) in &self.0 {
            let is_usual =
                VIEWS.contains(&name.as_str()) || ["period", "amplitude", VARIABILITY].contains(&name.as_str());
            match parts.iter_mut().find(|known| known.name == *name) {
                Some(known) => known.weight = *weight,
                // Turning off what one table has must not fail on the next.
                None if *weight == 0.0 && (is_usual || OF_EVENTS.iter().any(|(usual, _)| usual == name)) => {}
                None => parts.push(part(name, *weight)?),
            }
        }
        parts.retain(|part| part.weight > 0.0);
        parts.sort_by_key(|part| VIEWS.iter().position(|view| *view == part.name).unwrap_or(VIEWS.len()));
        if parts.is_empty() { Err(Error::NothingWeighed) } else { Ok(parts) }
    }
}
