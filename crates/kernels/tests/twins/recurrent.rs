use lcembed_kernels::{Cell, Function, Isa, Matrix, Recurrence, Sequences, Split};

use super::{assert_close, bits, dot, noise, on_three_threads};

const STEPS: usize = 53;
const FEATURES: usize = 5;
const WIDTH: usize = 19;

/// The next hidden and cell states. `input` and `feedback` give a gate's two shares.
fn advance(
    cell: Cell,
    input: impl Fn(usize) -> f64,
    feedback: impl Fn(usize, &[f64]) -> f64,
    states: &[Vec<f64>; 2],
) -> [Vec<f64>; 2] {
    let [hidden, memory] = states;
    let sum = |gate: usize, unit: usize| input(gate * WIDTH + unit) + feedback(gate * WIDTH + unit, hidden);
    let open = |gate: usize, unit: usize| 1.0 / (1.0 + (-sum(gate, unit)).exp());
    let reset = || Vec::from_iter((0..WIDTH).map(|unit| open(1, unit) * hidden[unit]));
    let next = (0..WIDTH).map(|unit| match cell {
        Cell::Plain(_) => (sum(0, unit).tanh(), 0.0),
        Cell::Gru { late_reset } => {
            let row = 2 * WIDTH + unit;
            let share = if late_reset { open(1, unit) * feedback(row, hidden) } else { feedback(row, &reset()) };
            ((1.0 - open(0, unit)) * (input(row) + share).tanh() + open(0, unit) * hidden[unit], 0.0)
        }
        Cell::Lstm => {
            let memory = open(2, unit) * memory[unit] + open(0, unit) * sum(3, unit).tanh();
            (open(1, unit) * memory.tanh(), memory)
        }
    });
    <(Vec<f64>, Vec<f64>)>::from_iter(next).into()
}

#[test]
fn every_cell_matches_in_both_directions_with_uneven_lengths() {
    let cells =
        [Cell::Plain(Function::Tanh), Cell::Gru { late_reset: true }, Cell::Gru { late_reset: false }, Cell::Lstm];
    for (cell, (count, backwards)) in
        cells.into_iter().flat_map(|cell| [(1, true), (8, false), (25, true)].map(|batch| (cell, batch)))
    {
        let (all, row) = (cell.gates() * WIDTH, count * WIDTH);
        let (weights, feedback, biases) =
            (noise(1, all * FEATURES, 0.5), noise(2, all * WIDTH, 0.3), noise(3, 2 * all, 0.5));
        let (values, first) = (noise(4, STEPS * count * FEATURES, 1.0), noise(5, (STEPS + cell.states()) * row, 1.0));
        let lengths = Vec::from_iter((0..count).map(|sequence| (STEPS - 2 - 7 * (sequence % 8)) as i64));
        let wide = |values: &[f32]| Vec::from_iter(values.iter().copied().map(f64::from));
        let mut expected = vec![0.0; first.len()];
        for sequence in 0..count {
            let place = |time: usize| time * row + sequence * WIDTH..time * row + (sequence + 1) * WIDTH;
            let (mut states, length) =
                ([0, cell.states() - 1].map(|state| wide(&first[place(STEPS + state)])), lengths[sequence] as usize);
            for time in (0..length).map(|turn| if backwards { length - 1 - turn } else { turn }) {
                let x = &values[(time * count + sequence) * FEATURES..][..FEATURES];
                let input = |gate: usize| dot(x, &weights[gate * FEATURES..]) + f64::from(biases[gate]);
                let share = |gate: usize, state: &[f64]| {
                    dot(state, &wide(&feedback[gate * WIDTH..][..WIDTH])) + f64::from(biases[all + gate])
                };
                states = advance(cell, input, share, &states);
                expected[place(time)].copy_from_slice(&states[0]);
            }
            (0..cell.states()).for_each(|state| expected[place(STEPS + state)].copy_from_slice(&states[state]));
        }
        for isa in Isa::available() {
            let layer = Recurrence::new(
                isa,
                cell,
                Matrix::new(&weights, FEATURES),
                Matrix::new(&feedback, WIDTH),
                Some(&biases),
            );
            let run = |split| {
                let mut output = first.clone();
                layer.run(Sequences { values: &values, count, lengths: Some(&lengths), backwards }, &mut output, split);
                output
            };
            assert_close(&run(Split::No), &expected, 5e-6, (isa, cell, count));
            assert_eq!(bits(&on_three_threads(|| run(Split::AcrossPool))), bits(&run(Split::No)));
        }
    }
}
