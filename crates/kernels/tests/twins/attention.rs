use lcembed_kernels::{Attention, Isa, Matrix, MatrixMut, ScoreBias, Split};

use crate::{assert_close, bits, naive_softmax, noise, on_three_threads};

#[test]
fn attention_matches_the_naive_sum() {
    let (sequences, heads, scale) = (7, 3, 0.4);
    let shapes = [
        [1, 1, 1, 1],
        [5, 5, 64, 64],
        [1, 8, 7, 9],
        [19, 8, 48, 80],
        [9, 9, 48, 48],
        [25, 17, 20, 70],
        [53, 131, 64, 64],
    ];
    for shape @ [query_count, key_count, key_width, value_width] in shapes {
        let queries = noise(1, sequences * query_count * heads * key_width, 2.0);
        let keys = noise(2, sequences * key_count * heads * key_width, 2.0);
        let values = noise(3, sequences * key_count * heads * value_width, 1.0);
        let relative = noise(4, heads * query_count * key_count, 3.0);
        let mask: Vec<f32> = (0..sequences * key_count).map(|key| if key % 4 == 2 { f32::MIN } else { 0.0 }).collect();

        let mut expected = Vec::new();
        for (token, head) in (0..sequences * query_count).flat_map(|token| (0..heads).map(move |head| (token, head))) {
            let first_key = token / query_count * key_count;
            let score = |key: usize| {
                let query = &queries[(token * heads + head) * key_width..][..key_width];
                let pairs = query.iter().zip(&keys[((first_key + key) * heads + head) * key_width..]);
                let dot: f64 = pairs.map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
                let position = relative[(head * query_count + token % query_count) * key_count + key];
                dot * f64::from(scale) + f64::from(position) + f64::from(mask[first_key + key])
            };
            let weights = naive_softmax(&(0..key_count).map(score).collect::<Vec<_>>());
            expected.extend((0..value_width).map(|column| {
                let value = |key: usize| f64::from(values[((first_key + key) * heads + head) * value_width + column]);
                (0..key_count).map(|key| weights[key] * value(key)).sum::<f64>()
            }));
        }

        let attention = Attention {
            sequences,
            heads,
            scale,
            queries: Matrix::new(&queries, heads * key_width),
            keys: Matrix::new(&keys, heads * key_width),
            values: Matrix::new(&values, heads * value_width),
            biases: &[
                ScoreBias { values: &relative, strides: [0, query_count * key_count, key_count] },
                ScoreBias { values: &mask, strides: [key_count, 0, 0] },
            ],
        };
        for isa in Isa::available() {
            let run = |split| {
                let mut output = vec![f32::NAN; expected.len()];
                attention.apply(isa, MatrixMut::new(&mut output, heads * value_width), split);
                output
            };
            let whole = run(Split::No);
            assert_close(&whole, &expected, 1e-5, (isa, shape));
            assert_eq!(bits(&on_three_threads(|| run(Split::AcrossPool))), bits(&whole), "{isa:?} {shape:?}");
        }
    }
}
