//! Small sums and functions in plain Rust, which a caller inlines into its own loops.

/// The squared Euclidean distance.
#[inline(always)]
pub fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    const RUN: usize = 16;
    // Separate sums let the compiler use vectors.
    let mut sums = [0.0; RUN];
    let ((a_runs, a_rest), (b_runs, b_rest)) = (a.as_chunks::<RUN>(), b.as_chunks::<RUN>());
    for (a, b) in a_runs.iter().zip(b_runs) {
        for lane in 0..RUN {
            sums[lane] += (a[lane] - b[lane]) * (a[lane] - b[lane]);
        }
    }
    let rest: f32 = a_rest.iter().zip(b_rest).map(|(a, b)| (a - b) * (a - b)).sum();
    // If the compiler saw how these are added, it would take narrower vectors for the loop above.
    let halves: [f32; RUN / 2] = std::hint::black_box(std::array::from_fn(|lane| sums[lane] + sums[lane + RUN / 2]));
    halves.iter().sum::<f32>() + rest
}

/// About the value that this share of a normal distribution lies below, by Tukey's lambda distribution.
pub fn normal_deviate(share: f64) -> f64 {
    4.91 * (share.powf(0.14) - (1.0 - share).powf(0.14))
}
