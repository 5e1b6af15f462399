//! Reads damaged copies of some files, to show that none ends the process. Run it under a cap on memory:
//!
//! ```sh
//! (ulimit -v 2097152; cargo run --release --example mutate -- SEED ROUNDS FILE...)
//! ```
//!
//! Each copy is first written to `lcembed-mutant` in the temporary folder, so the one to blame is left there.

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;
use std::{env, fs, panic};

use lcembed_catalog::{Input, Reader, is_decoding};
use lcembed_curves::SplitMix64;

/// Large counts as little-endian and big-endian integers, as variable-length ones, and as text; then separators.
const TELLING: [&[u8]; 12] = [
    b"\xff\xff\xff\x7f",
    b"\x7f\xff\xff\xff",
    b"\xff\xff\xff\xff\xff\xff\xff\x7f",
    b"\x00\x00\x00\x40",
    b"\xfe\xff\xff\xff\x0f",
    b"\xfe\xff\xff\xff\x07",
    b"\xfe\xff\xff\xff\xff\xff\x7f",
    b"2147483647",
    b"99999999999999",
    b"\"",
    b"\n",
    b"\0",
];

fn damage(bytes: &mut Vec<u8>, random: &mut SplitMix64) {
    let mut below = |bound: usize| (random.next_u64() % bound.max(1) as u64) as usize;
    // Headers and footers decide the most.
    let at = match below(3) {
        0 => below(bytes.len().min(600)),
        1 => bytes.len() - below(bytes.len().min(1500)),
        _ => below(bytes.len()),
    };
    let telling = TELLING[below(TELLING.len())];
    let (length, replacement) = match below(8) {
        0 => (bytes.len(), Vec::new()),
        1 => (1, telling.to_vec()),
        2..=4 => (telling.len(), telling.to_vec()),
        _ => (1, vec![below(256) as u8]),
    };
    bytes.splice(at..bytes.len().min(at + length), replacement);
}

/// Overwrites a number that is written as text, and moves nothing: FITS keeps its sizes in fixed columns.
fn change_number(bytes: &mut [u8], random: &mut SplitMix64) {
    const NUMBERS: [&str; 8] = [" 0", "-1", "1", "7", "999", "65537", "2147483647", "9223372036854775807"];
    let is_end = |&end: &usize| bytes[end - 1].is_ascii_digit() && !bytes[end].is_ascii_digit();
    let ends: Vec<_> = (20..bytes.len().min(20_000)).filter(is_end).collect();
    let number = NUMBERS[random.next_u64() as usize % NUMBERS.len()];
    if let Some(&end) = ends.get(random.next_u64() as usize % ends.len().max(1)) {
        bytes[end - number.len()..end].copy_from_slice(number.as_bytes());
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [seed, rounds, files @ ..] = &arguments[..] else { return Err("usage: mutate SEED ROUNDS FILE...".into()) };
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !is_decoding() {
            report(panic);
        }
    }));
    let (options, rounds) = (Arc::default(), rounds.parse::<usize>()?);
    for file in files {
        let (original, mut random) = (fs::read(file)?, SplitMix64::keyed(seed.as_bytes()));
        let (mut refused, mut slowest) = (0, 0.0f64);
        for _ in 0..rounds {
            let mut bytes = original.clone();
            for _ in 0..=random.next_u64() % 3 {
                match random.next_u64() % 3 {
                    0 => change_number(&mut bytes, &mut random),
                    _ => damage(&mut bytes, &mut random),
                }
            }
            fs::write(env::temp_dir().join("lcembed-mutant"), &bytes)?;
            let start = Instant::now();
            refused += usize::from(Reader::inspect(&[Input::from_bytes(file, bytes)], &options).is_err());
            slowest = slowest.max(start.elapsed().as_secs_f64());
        }
        println!("{file}: {refused} of {rounds} refused; the slowest took {slowest:.2} s");
    }
    Ok(())
}
