//! Inputs and comparisons, which the unit tests share.

/// Values spread over `-reach..reach`, the same for the same seed.
pub fn noise(seed: u32, len: usize, reach: f32) -> Vec<f32> {
    let mut state = seed.wrapping_mul(2_654_435_761) | 1;
    let mut next = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        ((state >> 8) as f32 / (1 << 23) as f32 - 1.0) * reach
    };
    (0..len).map(|_| next()).collect()
}

/// The tolerance is absolute below 1 and relative above.
#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f64], tolerance: f64, case: impl std::fmt::Debug) {
    assert_eq!(found.len(), expected.len(), "{case:?}");
    for (index, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        let error = (f64::from(found) - expected).abs() / expected.abs().max(1.0);
        assert!(error <= tolerance, "{case:?}: entry {index} is {found}, not {expected}");
    }
}

pub fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

pub fn on_three_threads<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap().install(work)
}

pub fn dot<T: Copy + Into<f64>>(a: &[T], b: &[T]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| a.into() * b.into()).sum()
}

/// The relative L2 error must be within `tolerance`.
#[track_caller]
#[allow(dead_code)]
pub fn assert_near(found: &[f32], expected: &[f64], tolerance: f64, case: impl std::fmt::Debug) {
    assert_eq!(found.len(), expected.len());
    let errors: Vec<f64> = found.iter().zip(expected).map(|(&found, expected)| f64::from(found) - expected).collect();
    let (error, size) = (dot(&errors, &errors).sqrt(), dot(expected, expected).sqrt());
    assert!(error <= tolerance * size, "{case:?}: off by {error:e} in {size:e}");
}
