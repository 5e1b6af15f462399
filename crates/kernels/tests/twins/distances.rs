use lcembed_kernels::{DistanceScreen, Matrix};

use crate::noise;

const QUERIES: usize = 21;
const ROWS: usize = 100;

fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

/// With each query's limit at its tenth nearest row, how many pairs are listed. None within a limit may be missing.
fn listed(queries: &[f32], rows: &[f32], width: usize) -> usize {
    let distances = |query| Vec::from_iter(rows.chunks(width).map(|row| squared_distance(query, row)));
    let distances = Vec::from_iter(queries.chunks(width).map(distances));
    let limits = Vec::from_iter(distances.iter().map(|all| *all.clone().select_nth_unstable_by(9, f32::total_cmp).1));
    let screen = DistanceScreen::new(Matrix::new(queries, width)).expect("this processor has no AVX2");
    let (rounded, mut pairs) = (screen.round(Matrix::new(rows, width)), Vec::new());
    for range in [0..DistanceScreen::ROW_STEP, DistanceScreen::ROW_STEP..ROWS] {
        screen.list_near(&rounded, range, &limits, &mut pairs);
    }
    for (query, distances) in distances.iter().enumerate() {
        let own = Vec::from_iter(pairs.iter().filter(|pair| pair.1 == query).map(|pair| pair.0));
        assert!(own.is_sorted_by(|a, b| a < b));
        for row in (0..ROWS).filter(|&row| distances[row] <= limits[query]) {
            assert!(own.contains(&row), "width {width}: query {query} lacks row {row}");
        }
    }
    pairs.len()
}

#[test]
fn the_screen_keeps_every_near_pair_and_few_others() {
    for width in [1, 2, 17, 128, 258, 1000] {
        let count = listed(&noise(1, QUERIES * width, 1.0), &noise(2, ROWS * width, 1.0), width);
        assert!(count < QUERIES * ROWS / 2, "width {width}: {count} pairs");
        let count = listed(&noise(1, width, 1.0), &noise(2, ROWS * width, 1.0), width);
        assert!(count < 3 * ROWS / 4, "width {width}: {count} rows for one query");
    }
}

#[test]
fn no_scale_offset_or_spike_hides_a_near_pair() {
    let changes: [fn(usize, f32) -> f32; 6] = [
        |_, value| value * 1e12,
        |_, value| value * 1e-22,
        |_, value| 5.0 + value * 1e-5,
        |at, value| if at % 130 == 7 { 300.0 * value } else { value },
        |_, value| value.signum(),
        |_, _| 0.0,
    ];
    for change in changes {
        let changed =
            |seed, count| Vec::from_iter((0..).zip(noise(seed, count * 130, 1.0)).map(|(at, value)| change(at, value)));
        assert!(listed(&changed(3, QUERIES), &changed(4, ROWS), 130) >= 10 * QUERIES);
        assert!(listed(&changed(3, 1), &changed(4, ROWS), 130) >= 10);
    }
}
