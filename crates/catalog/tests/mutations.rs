//! Seeded damage to a sample of each declared layout: a result or an error, never a panic, and no row lost.
//! `LCEMBED_MUTATIONS` sets how many are tried on each.

use std::sync::Arc;

use lcembed_catalog::{Input, ReadOptions, Reader};
use lcembed_curves::SplitMix64;

const PIECES: [&str; 16] = [
    "|",
    " ",
    "\n",
    "\t",
    "-",
    "------\n",
    "99999999999999999999",
    "2147483647",
    "é",
    "#",
    "<",
    "&",
    "\"",
    "*",
    ":",
    "[",
];

fn mutate(bytes: &mut Vec<u8>, random: &mut SplitMix64) {
    let mut below = |limit: usize| random.next_u64() as usize % limit.max(1);
    let (at, from) = (below(bytes.len()), below(bytes.len()));
    let end = |start: usize, length: usize| (start + length).min(bytes.len());
    let (short, long) = (end(at, below(4)), end(from, below(80)));
    match below(8) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(from..long)),
        2 => drop(bytes.splice(at..at, bytes[from..long].to_vec())),
        3 | 4 => drop(bytes.splice(at..end(at, 1), [below(256) as u8])),
        5 => drop(bytes.splice(at..end(at, 1), [b'0' + below(10) as u8])),
        _ => drop(bytes.splice(at..short, PIECES[below(PIECES.len())].bytes())),
    }
}

#[test]
fn damaged_samples_never_panic() {
    let count = std::env::var("LCEMBED_MUTATIONS").map_or(200, |count| count.parse().unwrap());
    let options = Arc::new(ReadOptions::default());
    let inspect = |name: &str, bytes: Vec<u8>| Reader::inspect(&[Input::from_bytes(name, bytes)], &options);
    let mut samples = 0;
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples")).unwrap() {
        let path = entry.unwrap().path();
        let (name, whole) = (path.file_name().unwrap().to_str().unwrap(), std::fs::read(&path).unwrap());
        assert_eq!(inspect(name, whole.clone()).unwrap().kept(), 3, "{name}");
        let (mut random, mut refused) = (SplitMix64::keyed(name.as_bytes()), 0);
        for _ in 0..count {
            let mut bytes = whole.clone();
            (0..=random.next_u64() % 3).for_each(|_| mutate(&mut bytes, &mut random));
            let Ok(report) = inspect(name, bytes.clone()).inspect_err(|_| refused += 1) else { continue };
            let counted = report.kept() + report.dropped.values().sum::<u64>();
            assert_eq!(counted, report.observations(), "{}", String::from_utf8_lossy(&bytes));
        }
        assert!(0 < refused && refused < count, "{name}: {refused} of {count} were refused");
        samples += 1;
    }
    assert_eq!(samples, 10);
}
