//! How much each view and scalar counts in a distance.

use std::str::FromStr;

use lcembed_features::{AMPLITUDE, PERIOD, PERIOD_POWER};

use crate::{Error, Source};

pub const TIME: &str = "time";
pub const PHASE: &str = "phase";
pub const SHAPE: &str = "shape";

/// Weights that replace the default ones, written as `phase=1,period=2`.
///
/// A name is that of a view, `period`, `amplitude`, or any column of numbers.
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
pub struct Part {
    pub name: String,
    pub weight: f32,
    pub kind: Kind,
}

pub enum Kind {
    View,
    Scalar { column: String, is_logarithmic: bool },
}

fn kind_of(name: &str) -> Kind {
    let scalar = |column: &str, is_logarithmic| Kind::Scalar { column: column.to_owned(), is_logarithmic };
    match name {
        TIME | PHASE | SHAPE => Kind::View,
        "period" => scalar(PERIOD, true),
        "amplitude" => scalar(AMPLITUDE, true),
        column => scalar(column, false),
    }
}

/// As worked best on labelled variable stars; see `benches/exploring`.
fn defaults(has_grid: bool) -> [(&'static str, f32); 5] {
    // The time view follows the number of points, so it counts only when there is no other.
    [(TIME, if has_grid { 0.0 } else { 1.0 }), (PHASE, 1.0), (SHAPE, 1.0), ("period", 4.0), ("amplitude", 1.0)]
}

impl Weights {
    /// What counts in this table: the defaults for whatever it has, changed by these weights.
    pub(crate) fn parts(&self, table: &Source) -> Result<Vec<Part>, Error> {
        let check = |name: &str| match kind_of(name) {
            Kind::View if table.view(name).is_empty() => {
                Err(Error::NoView { table: table.name().to_owned(), view: name.to_owned() })
            }
            Kind::View => Ok(()),
            Kind::Scalar { column, .. } => table.check_numbers(&column),
        };
        // If lcembed added periods, the embeddings may hold a phase view, which takes other weights. Only the recipe tells.
        let names_a_view = self.0.iter().any(|(name, _)| name == TIME);
        if !table.has_recipe() && table.column_type(PERIOD_POWER).is_ok() && !names_a_view {
            return Err(Error::UnknownViews { table: table.name().to_owned() });
        }
        let mut weights = Vec::from(defaults(check(PHASE).is_ok() || check(SHAPE).is_ok()));
        weights.retain(|(name, _)| check(name).is_ok());
        for (name, weight) in &self.0 {
            match weights.iter_mut().find(|(known, _)| known == name) {
                Some(known) => known.1 = *weight,
                // Turning off what one table has must not fail on the next.
                None if *weight == 0.0 && defaults(true).iter().any(|(known, _)| known == name) => {}
                None => {
                    check(name)?;
                    weights.push((name, *weight));
                }
            }
        }
        weights.retain(|(_, weight)| *weight > 0.0);
        if weights.is_empty() {
            return Err(Error::NothingWeighed);
        }
        Ok(weights
            .into_iter()
            .map(|(name, weight)| Part { name: name.to_owned(), weight, kind: kind_of(name) })
            .collect())
    }
}
