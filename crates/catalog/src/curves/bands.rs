//! Which row of the output each band goes to.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use crate::extract::Band;
use crate::{Error, ReadOptions};

/// The labels that a multi-band model embeds together, each with the model band that it stands for.
#[derive(Clone, Debug)]
pub struct BandGroup(pub Vec<(String, String)>);

impl FromStr for BandGroup {
    type Err = String;

    /// `zg=g,zr=r,i`: a label alone stands for the model band of that name.
    fn from_str(text: &str) -> Result<Self, String> {
        let pair = |entry: &str| {
            let (label, band) = entry.split_once('=').unwrap_or((entry, entry));
            let is_whole = !label.trim().is_empty() && !band.trim().is_empty();
            is_whole.then(|| (label.trim().to_owned(), band.trim().to_owned()))
        };
        let pairs = text.split(',').map(pair).collect::<Option<_>>();
        pairs.map(Self).ok_or_else(|| "write LABEL=BAND,..., such as zg=g,zr=r".to_owned())
    }
}

#[derive(Clone, Copy)]
pub(super) enum Route {
    /// To a row, and within it to a band of a multi-band model.
    To { row: usize, model_band: u8 },
    /// Left out. `is_suspect` if the user probably did not mean to leave it out.
    Out { is_suspect: bool },
}

#[derive(Clone)]
pub(super) struct Router {
    /// The `band` cell of each row.
    pub rows: Vec<Option<Arc<str>>>,
    /// The labels asked for, with their routes. Every object then has every row.
    listed: Vec<(String, Route)>,
    is_default: bool,
    /// The rows that were found in the data, by name.
    found: HashMap<Option<Arc<str>>, usize>,
}

impl Router {
    pub fn new(options: &ReadOptions) -> Result<Self, Error> {
        let fail = |problem: String| Err(Error::Options(problem));
        let model = &options.model.bands;
        let same = |labels: &[String]| BandGroup(labels.iter().map(|label| (label.clone(), label.clone())).collect());
        let groups = match (model.is_empty(), options.bands.is_empty(), options.band_groups.is_empty()) {
            (true, _, false) => {
                return fail("‹band_groups› is for multi-band models; pick bands with ‹bands›".to_owned());
            }
            (true, _, true) => options.bands.chunks(1).map(same).collect(),
            (false, false, false) => return fail("give ‹bands› or ‹band_groups›, not both".to_owned()),
            (false, true, false) => options.band_groups.clone(),
            (false, false, true) => vec![same(&options.bands)],
            (false, true, true) => vec![same(model)],
        };
        let is_default = options.bands.is_empty() && options.band_groups.is_empty();
        let mut router = Self { rows: Vec::new(), listed: Vec::new(), is_default, found: HashMap::new() };
        for (row, BandGroup(pairs)) in groups.iter().enumerate() {
            for (label, band) in pairs {
                let Some(model_band) = model.iter().position(|known| known == band).or(model.is_empty().then_some(0))
                else {
                    let known = model.join(", ");
                    return fail(format!(
                        "the model has no band `{band}`, only {known}; map labels with ‹band_groups={label}=BAND›"
                    ));
                };
                if router.listed.iter().any(|(known, _)| known == label) {
                    return fail(format!("the band `{label}` is listed twice; list it once"));
                }
                router.listed.push((label.clone(), Route::To { row, model_band: model_band as u8 }));
            }
            router.rows.push(Some(pairs.iter().map(|(label, _)| label.as_str()).collect::<Vec<_>>().join(",").into()));
        }
        Ok(router)
    }

    pub fn has_fixed_rows(&self) -> bool {
        !self.listed.is_empty()
    }

    pub fn listed(&self) -> String {
        self.listed.iter().map(|(label, _)| label.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Where `band` goes. If no bands were asked for, each new name adds a row.
    pub fn route(&mut self, band: &Band) -> Route {
        if !self.has_fixed_rows() {
            let row = *self.found.entry(band.name.clone()).or_insert(self.rows.len());
            if row == self.rows.len() {
                self.rows.push(band.name.clone());
            }
            return Route::To { row, model_band: 0 };
        }
        let mut names = [&band.name, &band.label, &band.model_name].into_iter().filter_map(Option::as_deref);
        let find = |name: &str| self.listed.iter().find(|(label, _)| label == name).map(|(_, route)| *route);
        let differs_in_case = |name: &str| self.listed.iter().any(|(label, _)| label.eq_ignore_ascii_case(name));
        names
            .clone()
            .find_map(find)
            .unwrap_or_else(|| Route::Out { is_suspect: self.is_default || names.any(differs_in_case) })
    }
}
