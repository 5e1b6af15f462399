use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fmt};

use lcembed_curves::{Brightness, Cleaning};
use serde::Serialize;

use crate::{BandGroup, Condition, Error, Survey, TimeUnit};

/// How to read light curves. The fields that change the result are the ones that serialise.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The preset; `None` recognises it from each file.
    pub survey: Option<Survey>,
    /// Which of the preset's kinds of curve to read.
    pub curve: Option<String>,
    /// Column names. `id`, `error` and `band` may be `none`.
    pub id: Option<String>,
    pub time: Option<String>,
    pub mag: Option<String>,
    pub flux: Option<String>,
    pub error: Option<String>,
    pub band: Option<String>,
    /// Keep ids as text even where all are integers.
    pub text_ids: bool,
    pub time_unit: Option<TimeUnit>,
    /// Days to add to get MJD.
    pub time_offset: Option<f64>,
    pub zero_point: Option<f64>,
    /// Turn flux into magnitudes.
    pub magnitudes: bool,
    pub sentinel: f64,
    /// Skip the preset's quality cuts.
    pub no_cuts: bool,
    /// Keep only the observations that meet all of these.
    #[serde(rename = "where")]
    pub conditions: Vec<Condition>,
    pub min_points: usize,
    pub bands: Vec<String>,
    pub band_groups: Vec<BandGroup>,
    /// Object columns to carry to the output.
    pub keep: Vec<String>,
    /// The period column, in days.
    pub fold: Option<String>,
    pub seed: u64,
    /// Fail on the first dropped observation.
    #[serde(skip)]
    pub strict: bool,
    /// Read only this share of the objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    #[serde(skip)]
    pub model: ModelNeeds,
    #[serde(skip)]
    pub limits: Limits,
    /// Raise it to stop with [`Error::Cancelled`].
    #[serde(skip)]
    pub cancel: Arc<AtomicBool>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            survey: None,
            curve: None,
            id: None,
            time: None,
            mag: None,
            flux: None,
            error: None,
            band: None,
            text_ids: false,
            time_unit: None,
            time_offset: None,
            zero_point: None,
            magnitudes: false,
            sentinel: Cleaning::DEFAULT_SENTINEL,
            no_cuts: false,
            conditions: Vec::new(),
            min_points: 0,
            bands: Vec::new(),
            band_groups: Vec::new(),
            keep: Vec::new(),
            fold: None,
            seed: 0,
            strict: false,
            shard: None,
            model: ModelNeeds::default(),
            limits: Limits::default(),
            cancel: Arc::default(),
        }
    }
}

impl ReadOptions {
    /// Fails once the cancel flag is raised.
    pub fn check_cancel(&self) -> Result<(), Error> {
        if self.cancel.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// What the model asks of its curves.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ModelNeeds {
    /// Empty for a model that takes one band at a time.
    pub bands: Vec<String>,
    pub errors: bool,
    /// `None` for a model that takes magnitudes or flux as they are.
    pub brightness: Option<Brightness>,
}

/// Sizes above which an input is refused, and the memory for grouping.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    pub points: usize,
    pub line_bytes: usize,
    pub columns: usize,
    pub memory: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { points: 100_000_000, line_bytes: 64 << 20, columns: 100_000, memory: 1 << 30 }
    }
}

/// One of several equal shares of the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    /// Whether item `number` belongs to this share.
    pub fn owns(self, number: u64) -> bool {
        number % self.count == self.index
    }

    /// Whether the share is all of the work.
    pub fn is_whole(self) -> bool {
        self.count == 1
    }

    /// This task's share of a SLURM job array, if it runs in one.
    pub fn from_slurm() -> Result<Option<Self>, Error> {
        let read = |name: &str| env::var(format!("SLURM_ARRAY_TASK_{name}")).ok().map(|text| text.parse::<u64>().ok());
        let Some(id) = read("ID") else { return Ok(None) };
        let shard = || {
            let (first, count, step) =
                (read("MIN").unwrap_or(Some(0))?, read("COUNT")??, read("STEP").unwrap_or(Some(1))?);
            let last = first.checked_add(count.checked_sub(1)?.checked_mul(step)?)?;
            let offset = id?.checked_sub(first)?;
            let index = offset.checked_div(step)?;
            let is_even = read("MAX").is_none_or(|max| max == Some(last)) && index * step == offset;
            (is_even && index < count).then_some(Self { index, count })
        };
        shard().map(Some).ok_or_else(|| {
            let problem =
                "the SLURM_ARRAY_TASK variables describe no evenly spaced array, so they cannot split the work";
            Error::Options(format!("{problem}; pass --shard $SLURM_ARRAY_TASK_ID/N"))
        })
    }
}

impl FromStr for Shard {
    type Err = String;

    /// `N/N` is `0/N`, so that counting from 0 and counting from 1 both cover the work.
    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').map(|(index, count)| (index.parse::<u64>(), count.parse::<u64>()));
        match numbers {
            Some((Ok(index), Ok(count))) if count > 0 && index <= count => Ok(Self { index: index % count, count }),
            _ => Err("write I/N, with I from 0 to N-1 or from 1 to N".to_owned()),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
