//! One task's share of a job that is split over a cluster.

use std::str::FromStr;
use std::{env, fmt};

use lcembed_catalog::Share;
use lcembed_table::ArrayTask;

use crate::Fault;

/// A share of a folder's parts, or of a file's objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard(pub(crate) Share);

impl Shard {
    /// Whether item `number` belongs to this share.
    pub fn owns(self, number: u64) -> bool {
        self.0.owns(number)
    }

    /// This task and its share, if the process runs in a SLURM job array of several tasks.
    pub(crate) fn from_slurm() -> Result<Option<(Self, ArrayTask)>, Fault> {
        let variable = |name: &str| env::var(format!("SLURM_ARRAY_{name}")).ok();
        if variable("TASK_ID").is_none() {
            return Ok(None);
        }
        let number = |name: &str, default: Option<u64>| {
            variable(&format!("TASK_{name}")).map_or(default, |text| text.parse().ok())
        };
        let shard = Self(share_of_array(number).ok_or(Fault::UnevenSlurmArray)?);
        if shard.0.count == 1 {
            return Ok(None);
        }
        log::info!("shard {shard}, from the SLURM array");
        let array = variable("JOB_ID").and_then(|text| text.parse().ok()).unwrap_or(0);
        Ok(Some((shard, ArrayTask { array, index: shard.0.index })))
    }
}

/// `number` gives a variable's value, or the default if it is not set.
fn share_of_array(number: impl Fn(&str, Option<u64>) -> Option<u64>) -> Option<Share> {
    let (first, count, step) = (number("MIN", Some(0))?, number("COUNT", None)?, number("STEP", Some(1))?);
    let last = first.checked_add(count.checked_sub(1)?.checked_mul(step)?)?;
    let offset = number("ID", None)?.checked_sub(first)?;
    let index = offset.checked_div(step)?;
    let is_even = number("MAX", Some(last))? == last && index * step == offset;
    (is_even && index < count).then_some(Share { index, count })
}

impl FromStr for Shard {
    type Err = &'static str;

    /// `N/N` is `0/N`, so that counting from 0 and counting from 1 both cover the work.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('/').map(|(index, count)| (index.parse::<u64>(), count.parse::<u64>())) {
            Some((Ok(index), Ok(count))) if count > 0 && index <= count => {
                Ok(Self(Share { index: index % count, count }))
            }
            _ => Err("write I/N, with I from 0 to N-1 or from 1 to N"),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.0.index, self.0.count)
    }
}
