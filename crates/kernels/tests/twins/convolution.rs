use lcembed_kernels::{Filters, Finish, Images, Isa, Pooling, Split, WindowAxis, pool};

use super::{assert_close, bits, noise, on_three_threads};

const IMAGES: usize = 2;

fn axis([size, kernel, stride, dilation, padding]: [usize; 5]) -> WindowAxis {
    let windows = (size + 2 * padding - (kernel - 1) * dilation - 1) / stride + 1;
    WindowAxis { size, kernel, stride, dilation, padding, windows }
}

/// For each window of each image, the taps that are not padding, with the pixel that each reads.
fn windows([rows, columns]: [WindowAxis; 2]) -> impl Iterator<Item = Vec<(usize, usize)>> {
    let position = |axis: WindowAxis, window: usize, tap: usize| {
        (window * axis.stride + tap * axis.dilation).checked_sub(axis.padding).filter(|&at| at < axis.size)
    };
    (0..IMAGES * rows.windows * columns.windows).map(move |window| {
        let (line, column) = (window / columns.windows, window % columns.windows);
        let pixel = |tap: usize| {
            let row = line / rows.windows * rows.size + position(rows, line % rows.windows, tap / columns.kernel)?;
            Some((tap, row * columns.size + position(columns, column, tap % columns.kernel)?))
        };
        (0..rows.kernel * columns.kernel).filter_map(pixel).collect()
    })
}

#[test]
fn convolutions_match_on_any_number_of_threads() {
    const SERIES: [usize; 5] = [1, 1, 1, 1, 0];
    let cases = [
        // Winograd's transform, on images and on series.
        (32, 48, 1, [[13, 3, 1, 1, 1], [18, 3, 1, 1, 0]]),
        (16, 16, 1, [SERIES, [411, 7, 1, 1, 3]]),
        // Gathered patches: several blocks of entries, short runs, groups, and none to gather.
        (70, 21, 1, [[9, 3, 2, 1, 1], [8, 3, 1, 1, 1]]),
        (3, 80, 1, [[20, 7, 2, 1, 3], [23, 7, 2, 1, 3]]),
        (6, 9, 3, [SERIES, [20, 4, 3, 2, 9]]),
        (24, 40, 2, [[5, 1, 1, 1, 0], [7, 1, 1, 1, 0]]),
        // Depthwise.
        (83, 83, 83, [[6, 3, 1, 2, 2], [19, 5, 2, 1, 2]]),
        (3, 3, 3, [SERIES, [9, 2, 1, 1, 3]]),
    ];
    for (isa, case) in Isa::available().flat_map(|isa| cases.map(|case| (isa, case))) {
        let (channels, count, groups, axes) = (case.0, case.1, case.2, case.3.map(axis));
        let (own, taps) = (channels / groups, axes[0].kernel * axes[1].kernel);
        let values = noise(1, IMAGES * axes[0].size * axes[1].size * channels, 1.0);
        let weights = noise(2, count * own * taps, 1.0 / ((own * taps) as f32).sqrt());
        let (scale, shift, length) = (noise(3, count, 2.0), noise(4, count, 1.0), windows(axes).count() * count);
        let residual = noise(5, length, 1.0);
        let mut expected = Vec::new();
        for (window, filter) in windows(axes).flat_map(|window| (0..count).map(move |filter| (window.clone(), filter)))
        {
            let first = filter / (count / groups) * own;
            let terms = window.iter().flat_map(|&(tap, pixel)| (0..own).map(move |channel| (tap, pixel, channel)));
            let product = |(tap, pixel, channel): (usize, usize, usize)| {
                f64::from(values[pixel * channels + first + channel] * weights[(filter * own + channel) * taps + tap])
            };
            let sum = terms.map(product).sum::<f64>() * f64::from(scale[filter]);
            expected.push((sum + f64::from(shift[filter] + residual[expected.len()])).clamp(-1.0, 1.5));
        }
        let filters = Filters::new(isa, &weights, [count, own, taps], groups);
        let finish = Finish { scale: &scale, shift: &shift, residual: Some(&residual), bounds: [-1.0, 1.5] };
        let convolve = |split| {
            let mut output = vec![f32::NAN; length];
            filters.convolve(Images { values: &values, channels, axes }, finish, &mut output, split);
            output
        };
        assert_close(&convolve(Split::No), &expected, 2e-5, (isa, case));
        assert_eq!(bits(&on_three_threads(|| convolve(Split::AcrossPool))), bits(&convolve(Split::No)), "{case:?}");
    }
}

#[test]
fn pooling_leaves_out_the_padding_and_keeps_nan() {
    let (channels, axes) = (37, [[7, 3, 2, 1, 1], [21, 2, 1, 2, 1]].map(axis));
    let mut values = noise(1, IMAGES * 7 * 21 * channels, 1.0);
    values[50 * channels] = f32::NAN;
    for (isa, pooling) in Isa::available().flat_map(|isa| [(isa, Pooling::Max), (isa, Pooling::Sum)]) {
        let combine = |a: f32, b: f32| if pooling == Pooling::Sum || (a + b).is_nan() { a + b } else { a.max(b) };
        let mut expected = Vec::new();
        for window in windows(axes) {
            let of_channel =
                |channel| window.iter().map(|(_, pixel)| values[pixel * channels + channel]).reduce(combine);
            expected.extend((0..channels).filter_map(of_channel));
        }
        let mut found = vec![0.0; expected.len()];
        pool(isa, pooling, Images { values: &values, channels, axes }, &mut found, Split::No);
        assert!(expected.iter().any(|value| value.is_nan()));
        assert!(found.iter().zip(&expected).all(|(a, b)| a == b || a.is_nan() && b.is_nan()), "{isa:?} {pooling:?}");
    }
}
