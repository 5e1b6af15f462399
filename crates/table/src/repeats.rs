//! Finds a key that occurs twice among any number of keys, in a few megabytes of memory.
//!
//! A first pass gives every key to a [`RepeatFinder`], which keeps only hashes and spills them to a temporary file.
//! Two keys can share a hash, so if any hash repeats, a second pass gives the keys to the [`Suspects`].

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use twox_hash::XxHash64;

use crate::Error;

/// The number of hashes that are sorted in memory and spilled as one run.
const RUN_HASHES: usize = 1 << 19;
/// The runs are compared one range of hashes at a time. Hashes are uniform, so each range has an equal share.
const RANGE_BITS: u32 = 8;
const RANGES: usize = 1 << RANGE_BITS;
/// One real repeat is all that is wanted, and chance alone gives far fewer equal hashes than this.
const MAX_SUSPECTS: usize = 1000;

/// Takes a key, and its place.
type Visit<'a> = &'a mut dyn FnMut(&[u8], usize) -> Result<(), Error>;

/// A key, and its two places.
type Repeat = (Vec<u8>, [usize; 2]);

/// The first key that `pass` comes back to after another. `pass` may be called again, and must then do the same.
pub fn first_repeat<E: From<Error>>(mut pass: impl FnMut(Visit<'_>) -> Result<(), E>) -> Result<Option<Repeat>, E> {
    let (mut finder, mut repeat) = (RepeatFinder::default(), None);
    let mut pass_over_runs = |visit: Visit<'_>| {
        let mut last = None::<Vec<u8>>;
        pass(&mut |key, place| {
            if last.as_deref() == Some(key) {
                return Ok(());
            }
            key.clone_into(last.get_or_insert_default());
            visit(key, place)
        })
    };
    pass_over_runs(&mut |key, _| finder.add(RepeatFinder::hash(key)))?;
    if let Some(mut suspects) = finder.finish()? {
        pass_over_runs(&mut |key, place| {
            repeat = repeat.take().or_else(|| Some((key.to_vec(), [suspects.earlier_place(key, place)?, place])));
            Ok(())
        })?;
    }
    Ok(repeat)
}

/// The first pass.
#[derive(Default)]
pub struct RepeatFinder {
    hashes: Vec<u64>,
    file: Option<File>,
    /// For each run in the file, where each range starts, and where the last one ends. Counted in hashes.
    runs: Vec<[u64; RANGES + 1]>,
}

impl RepeatFinder {
    /// The hash that [`add`](Self::add) takes.
    pub fn hash(key: &[u8]) -> u64 {
        XxHash64::oneshot(0, key)
    }

    /// Adds the hash of one key.
    pub fn add(&mut self, hash: u64) -> Result<(), Error> {
        if self.hashes.len() == RUN_HASHES {
            self.spill().map_err(Error::Spill)?;
        }
        self.hashes.push(hash);
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        self.hashes.sort_unstable();
        file.write_all(bytemuck::cast_slice(&self.hashes))?;
        let start = self.runs.last().map_or(0, |run| run[RANGES]);
        let before = |range| self.hashes.partition_point(|hash| hash >> (u64::BITS - RANGE_BITS) < range as u64);
        self.runs.push(std::array::from_fn(|range| start + before(range) as u64));
        self.hashes.clear();
        Ok(())
    }

    /// `None` if all keys differ.
    pub fn finish(mut self) -> Result<Option<Suspects>, Error> {
        let mut suspects = Suspects::default();
        if self.file.is_none() {
            suspects.add_repeats_in(&mut self.hashes);
        } else {
            self.compare_runs(&mut suspects).map_err(Error::Spill)?;
        }
        Ok((!suspects.hashes.is_empty()).then_some(suspects))
    }

    fn compare_runs(&mut self, suspects: &mut Suspects) -> io::Result<()> {
        self.spill()?;
        let mut file = self.file.as_ref().expect("spilling creates the file");
        for range in 0..RANGES {
            self.hashes.clear();
            for run in &self.runs {
                let filled = self.hashes.len();
                self.hashes.resize(filled + (run[range + 1] - run[range]) as usize, 0);
                file.seek(SeekFrom::Start(run[range] * size_of::<u64>() as u64))?;
                file.read_exact(bytemuck::cast_slice_mut(&mut self.hashes[filled..]))?;
            }
            suspects.add_repeats_in(&mut self.hashes);
        }
        Ok(())
    }
}

/// The second pass, which compares the keys whose hashes repeat.
#[derive(Default)]
pub struct Suspects {
    hashes: HashSet<u64>,
    places: HashMap<Vec<u8>, usize>,
}

impl Suspects {
    fn add_repeats_in(&mut self, hashes: &mut [u64]) {
        hashes.sort_unstable();
        let repeats = hashes.chunk_by(|a, b| a == b).filter(|equal| equal.len() > 1).map(|equal| equal[0]);
        self.hashes.extend(repeats.take(MAX_SUSPECTS - self.hashes.len()));
    }

    /// Notes that `key` is at `place`. Returns the place where it was last seen.
    pub fn earlier_place(&mut self, key: &[u8], place: usize) -> Option<usize> {
        if !self.hashes.contains(&RepeatFinder::hash(key)) {
            return None;
        }
        self.places.insert(key.to_vec(), place)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places_of_repeat(keys: impl Iterator<Item = usize> + Clone) -> Option<[usize; 2]> {
        let repeat =
            first_repeat(|visit| keys.clone().zip(0..).try_for_each(|(key, at)| visit(&key.to_le_bytes(), at)));
        repeat.unwrap().map(|(_, places)| places)
    }

    #[test]
    fn a_repeat_is_found_in_memory_and_across_runs() {
        for count in [10, RUN_HASHES + 10] {
            assert_eq!(places_of_repeat(0..count), None);
            assert_eq!(places_of_repeat((0..count).chain([3])), Some([3, count]));
        }
        assert_eq!(places_of_repeat([1, 1, 2, 2].into_iter()), None);
    }

    #[test]
    fn only_one_run_of_hashes_is_held_in_memory() {
        let mut finder = RepeatFinder::default();
        (0..2 * RUN_HASHES as u64 + 1).for_each(|hash| finder.add(hash).unwrap());
        assert!(finder.hashes.capacity() <= RUN_HASHES);
    }

    #[test]
    fn equal_hashes_of_different_keys_are_no_repeat() {
        let mut finder = RepeatFinder::default();
        (0..2).for_each(|_| finder.add(RepeatFinder::hash(b"a")).unwrap());
        let mut suspects = finder.finish().unwrap().unwrap();
        assert_eq!([suspects.earlier_place(b"a", 0), suspects.earlier_place(b"b", 1)], [None, None]);
    }
}
