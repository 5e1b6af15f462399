//! RNN, GRU and LSTM. On the `cpu` device a layer with the usual activations is one kernel. Otherwise it is unrolled
//! over time, and the inputs of all time steps are projected in one product.

use lcembed_kernels::Function;

use super::product::project;
use super::{Definition, op, several};
use crate::builder::{Binary, Builder, RecurrentWeights, Unary, Value};
use crate::error::{Result, ensure};
use crate::format::DType;
use crate::graph::{Attributes, Inputs, Operator};

pub const OPERATORS: &[Definition] = &[
    op("RNN", 3..=6, |node| recurrent(node, Cell::Plain)),
    op("GRU", 3..=6, |node| {
        node.flag("linear_before_reset", false).and_then(|late| recurrent(node, Cell::Gru { late_reset: late }))
    }),
    op("LSTM", 3..=8, |node| recurrent(node, Cell::Lstm)),
];

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Plain,
    Gru { late_reset: bool },
    Lstm,
}

impl Cell {
    /// The number of gates, the number of states, and the default activations.
    fn parts(self) -> (usize, usize, &'static [Unary]) {
        match self {
            Self::Plain => (1, 1, &[Unary::Tanh]),
            Self::Gru { .. } => (3, 1, &[Unary::Sigmoid, Unary::Tanh]),
            Self::Lstm => (4, 2, &[Unary::Sigmoid, Unary::Tanh, Unary::Tanh]),
        }
    }
}

/// One direction of a layer.
struct Pass<'a> {
    cell: Cell,
    activations: &'a [Unary],
    clip: Option<f64>,
    width: usize,
    recurrence: Value,
    recurrent_bias: Option<Value>,
    peepholes: Option<Value>,
}

impl Pass<'_> {
    fn gate(&self, b: &mut Builder, gates: &Value, index: usize) -> Result<Value> {
        b.narrow(gates, gates.rank() - 1, index * self.width, self.width)
    }

    fn activate(&self, b: &mut Builder, which: usize, x: &Value) -> Result<Value> {
        let Some(clip) = self.clip else { return b.unary(self.activations[which], x) };
        let x = b.with_number(Binary::Max, x, -clip)?;
        let x = b.with_number(Binary::Min, &x, clip)?;
        b.unary(self.activations[which], &x)
    }

    /// All gates' shares of `state`.
    fn recur(&self, b: &mut Builder, state: &Value) -> Result<Value> {
        let product = project(b, state, &self.recurrence)?;
        self.recurrent_bias.as_ref().map_or(Ok(product.clone()), |bias| b.add(&product, bias))
    }

    /// The next states, from the projected input.
    fn step(&self, b: &mut Builder, input: &Value, states: &[Value]) -> Result<Vec<Value>> {
        let recurrent = self.recur(b, &states[0])?;
        let gates = b.add(input, &recurrent)?;
        match self.cell {
            Cell::Plain => Ok(vec![self.activate(b, 0, &gates)?]),
            Cell::Lstm => self.lstm(b, &gates, &states[1]),
            Cell::Gru { late_reset } => {
                let [update, reset] =
                    [0, 1].map(|index| self.gate(b, &gates, index).and_then(|x| self.activate(b, 0, &x)));
                let (update, reset) = (update?, reset?);
                let memory = if late_reset {
                    self.gate(b, &recurrent, 2).and_then(|memory| b.mul(&reset, &memory))?
                } else {
                    let recurrent = b.mul(&reset, &states[0]).and_then(|state| self.recur(b, &state))?;
                    self.gate(b, &recurrent, 2)?
                };
                let fresh = self.gate(b, input, 2).and_then(|input| b.add(&input, &memory))?;
                let (fresh, opened) = (self.activate(b, 1, &fresh)?, b.sub(&update.scalar(1.0), &update)?);
                let (fresh, kept) = (b.mul(&opened, &fresh)?, b.mul(&update, &states[0])?);
                Ok(vec![b.add(&fresh, &kept)?])
            }
        }
    }

    /// The gates are stored as input, output, forget, cell.
    fn lstm(&self, b: &mut Builder, gates: &Value, cell: &Value) -> Result<Vec<Value>> {
        let open = |b: &mut Builder, index: usize, cell: &Value| {
            let mut gate = self.gate(b, gates, index)?;
            if let Some(peepholes) = &self.peepholes {
                let seen = self.gate(b, peepholes, index).and_then(|weights| b.mul(&weights, cell))?;
                gate = b.add(&gate, &seen)?;
            }
            self.activate(b, 0, &gate)
        };
        let (admit, forget) = (open(b, 0, cell)?, open(b, 2, cell)?);
        let fresh = self.gate(b, gates, 3).and_then(|gate| self.activate(b, 1, &gate))?;
        let (kept, fresh) = (b.mul(&forget, cell)?, b.mul(&admit, &fresh)?);
        let cell = b.add(&kept, &fresh)?;
        let (show, shown) = (open(b, 1, &cell)?, b.unary(self.activations[2], &cell)?);
        Ok(vec![b.mul(&show, &shown)?, cell])
    }
}

struct Layer {
    cell: Cell,
    /// For each direction, whether it runs backwards.
    directions: &'static [bool],
    activations: Vec<Unary>,
    clip: Option<f64>,
    width: Option<usize>,
    batch_first: bool,
}

fn recurrent(node: &mut Attributes, cell: Cell) -> Result<Operator> {
    let directions: [(_, &[bool]); 3] =
        [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let directions = node.choice("direction", &directions)?;
    let mut activations = cell.parts().2.repeat(directions.len());
    if let Some(names) = node.texts("activations")? {
        ensure!(
            names.len() >= activations.len(),
            "it needs {} activations, but has {}",
            activations.len(),
            names.len()
        );
        for (activation, name) in activations.iter_mut().zip(names) {
            *activation = match name.to_ascii_lowercase().as_str() {
                "sigmoid" => Unary::Sigmoid,
                "tanh" => Unary::Tanh,
                "relu" => Unary::Relu,
                _ => return Err(node.unsupported(format!("the activation {name}"))),
            };
        }
    }
    if node.flag("input_forget", false)? {
        return Err(node.unsupported("input_forget"));
    }
    let (clip, width, batch_first) = (node.float("clip")?, node.size("hidden_size")?, node.flag("layout", false)?);
    let layer = Layer { cell, directions, activations, clip, width, batch_first };
    several(move |b, inputs| layer.lower(b, inputs))
}

impl Layer {
    fn time_first(&self, b: &mut Builder, x: &Value) -> Result<Value> {
        x.dims::<3>("a sequence or a state")?;
        if self.batch_first { b.swap_axes(x, 0, 1) } else { Ok(x.clone()) }
    }

    fn lower(&self, b: &mut Builder, inputs: &Inputs) -> Result<Vec<Value>> {
        let x = self.time_first(b, inputs.required(0)?.expect_float()?)?;
        ensure!(x.shape[0] > 0, "the sequence is empty");
        let passes = (0..self.directions.len()).map(|direction| self.pass(b, inputs, &x, direction));
        let passes = passes.collect::<Result<Vec<_>>>()?;
        let mut outputs = Vec::new();
        for output in 0..passes[0].len() {
            let stacked = b.stack(&passes.iter().map(|pass| pass[output].clone()).collect::<Vec<_>>())?;
            outputs.push(match output {
                0 => b.permute(&stacked, if self.batch_first { &[2, 1, 0, 3] } else { &[1, 0, 2, 3] })?,
                _ => self.time_first(b, &stacked)?,
            });
        }
        Ok(outputs)
    }

    /// The kernel's cell, if it has one that computes this.
    fn kernel_cell(&self, activations: &[Unary]) -> Option<lcembed_kernels::Cell> {
        match (self.cell, activations) {
            _ if self.clip.is_some() => None,
            (Cell::Plain, [Unary::Relu]) => Some(lcembed_kernels::Cell::Plain(Function::Relu)),
            _ if activations != self.cell.parts().2 => None,
            (Cell::Plain, _) => Some(lcembed_kernels::Cell::Plain(Function::Tanh)),
            (Cell::Gru { late_reset }, _) => Some(lcembed_kernels::Cell::Gru { late_reset }),
            (Cell::Lstm, _) => Some(lcembed_kernels::Cell::Lstm),
        }
    }

    /// The outputs of all time steps, and then the last states.
    fn pass(&self, b: &mut Builder, inputs: &Inputs, x: &Value, direction: usize) -> Result<Vec<Value>> {
        let ([steps, batch, features], (gates, state_count, defaults)) = (x.dims("X")?, self.cell.parts());
        let width = self.width.unwrap_or(inputs.required(2)?.dims::<3>("R")?[2]);
        let part = |b: &mut Builder, value: &Value, shape: &[usize], name| {
            b.pick(value.expect_shape(&[&[self.directions.len()], shape].concat(), name)?, 0, direction)
        };
        let initial = (0..state_count).map(|index| match inputs.optional(5 + index) {
            Some(state) => self.time_first(b, state).and_then(|state| part(b, &state, &[batch, width], "a state")),
            None => b.fill(x, &[batch, width], 0.0),
        });
        let mut states = initial.collect::<Result<Vec<_>>>()?;
        let lengths =
            inputs.optional(4).map(|lengths| b.cast(&lengths.reshape(&[batch, 1])?, DType::I64)).transpose()?;
        let (all, activations) = (gates * width, &self.activations[direction * defaults.len()..][..defaults.len()]);
        let stored = [(1, &[all, features][..], "W"), (2, &[all, width], "R"), (3, &[2 * all], "B")];
        for (value, shape, name) in
            stored.iter().filter_map(|&(input, shape, name)| Some((inputs.optional(input)?, shape, name)))
        {
            value.expect_shape(&[&[self.directions.len()], shape].concat(), name)?;
        }
        let (projection, feedback, biases) = (inputs.required(1)?, inputs.required(2)?, inputs.optional(3));
        let has_one_type =
            [projection, feedback].into_iter().chain(biases).chain(&states).all(|own| own.dtype == x.dtype);
        let cell = self.kernel_cell(activations).filter(|_| has_one_type && inputs.optional(7).is_none());
        let (weights, way) = (
            cell.map(|cell| RecurrentWeights { cell, projection, feedback, biases }),
            (direction, self.directions[direction]),
        );
        if let Some(weights) = weights
            && let Some(results) = b.try_recurrence(x, weights, way, &states, lengths.as_ref())?
        {
            let outputs = b.narrow(&results, 0, 0, steps);
            return [outputs]
                .into_iter()
                .chain((0..state_count).map(|index| b.pick(&results, 0, steps + index)))
                .collect();
        }

        let weights = b.pick(inputs.required(1)?, 0, direction)?;
        let mut projected = project(b, x, &weights)?;
        let mut recurrent_bias = None;
        if let Some(biases) = inputs.optional(3) {
            let biases = b.pick(biases, 0, direction)?.reshape(&[2, all])?;
            projected = b.pick(&biases, 0, 0).and_then(|bias| b.add(&projected, &bias))?;
            recurrent_bias = Some(b.pick(&biases, 0, 1)?);
        }
        let pass = Pass {
            cell: self.cell,
            activations,
            clip: self.clip,
            width,
            recurrence: b.pick(inputs.required(2)?, 0, direction)?,
            recurrent_bias,
            peepholes: inputs.optional(7).map(|peepholes| part(b, peepholes, &[3 * width], "P")).transpose()?,
        };

        let mut outputs = Vec::new();
        for turn in 0..steps {
            b.iterate()?;
            let time = if self.directions[direction] { steps - 1 - turn } else { turn };
            let input = b.pick(&projected, 0, time)?;
            let next = pass.step(b, &input, &states)?;
            let Some(lengths) = &lengths else {
                outputs.push(next[0].clone());
                states = next;
                continue;
            };
            // Past its length, a sequence keeps its state and gives zeros.
            let running = b.binary(Binary::Less, &lengths.scalar(time as f64), lengths)?;
            outputs.push(b.select(&running, &next[0], &x.scalar(0.0))?);
            states =
                next.iter().zip(&states).map(|(next, old)| b.select(&running, next, old)).collect::<Result<_>>()?;
        }
        if self.directions[direction] {
            outputs.reverse();
        }
        Ok([b.stack(&outputs)?].into_iter().chain(states).collect())
    }
}
