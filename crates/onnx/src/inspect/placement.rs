//! Where each node runs, read off a real plan.

use std::collections::{BTreeSet, HashMap};

use crate::builder::Builder;
use crate::compute::{Primitive, Step};
use crate::error::{Result, ensure};
use crate::format::Model;
use crate::plan::{Feed, Plan};
use crate::tensor::{Placement, Value};
use crate::{Device, OnnxRuntime};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// Computed once, while planning.
    Constant,
    /// Integers and float64.
    Host,
    Device,
    /// After the planned nodes, since shapes or control flow depend on data.
    RunTime,
}

pub struct Placed {
    pub label: String,
    pub place: Place,
    /// `None` for a constant.
    pub subgraph: Option<usize>,
}

/// A transfer between the host and the device, in every run.
pub struct Copy {
    pub to_device: bool,
    pub at: String,
    pub cause: String,
}

pub struct Partition<'a> {
    pub device: Device,
    /// The shapes of the inputs that it was planned for.
    pub shapes: Vec<Vec<usize>>,
    /// The nodes of the main graph.
    pub nodes: Vec<Placed>,
    /// The largest groups of nodes that can run one after another in one place.
    pub subgraphs: Vec<Place>,
    pub copies: Vec<Copy>,
    pub(super) model: &'a Model,
    pub(super) runtime: &'a OnnxRuntime,
    /// By id; `None` where the shape depends on data.
    pub(super) values: Vec<Option<Value>>,
}

impl<'a> Partition<'a> {
    pub(super) fn new(model: &'a Model, runtime: &'a OnnxRuntime, sizes: &[(String, usize)]) -> Result<Self> {
        let shapes = input_shapes(runtime, sizes)?;
        let feeds: Vec<Feed> = runtime.feeds(&shapes).collect();
        let plan = Plan::lower(&runtime.graph, Builder::new(&runtime.engine, false, 0, None), &feeds)?;
        let places = places(runtime, &plan);
        let (subgraphs, membership) = partition(runtime, &places);
        let nodes = runtime.graph.nodes.iter().zip(places).zip(membership);
        let nodes =
            nodes.map(|((node, place), subgraph)| Placed { label: node.label.clone(), place, subgraph }).collect();
        let copies = copies(runtime, &plan);
        Ok(Self { device: runtime.device(), shapes, nodes, subgraphs, copies, model, runtime, values: plan.values })
    }
}

fn input_shapes(runtime: &OnnxRuntime, sizes: &[(String, usize)]) -> Result<Vec<Vec<usize>>> {
    let symbols: BTreeSet<&str> = runtime.inputs().iter().flat_map(|input| input.symbols()).collect();
    for (name, _) in sizes {
        ensure!(
            symbols.contains(name.as_str()),
            "no input has a dimension '{name}'; the symbolic ones are {symbols:?}"
        );
    }
    let size = |axis: usize, symbol: &str| {
        sizes.iter().find(|(name, _)| name == symbol).map_or(if axis == 0 { 2 } else { 16 }, |(_, size)| *size)
    };
    runtime.inputs().iter().map(|input| input.resolve(size)).collect()
}

/// A node counts as on the device if any of its results is.
fn places(runtime: &OnnxRuntime, plan: &Plan) -> Vec<Place> {
    let place = |value: &Value| match value.placement {
        _ if value.known().is_some() => Place::Constant,
        Placement::Device => Place::Device,
        Placement::Integer | Placement::Double => Place::Host,
    };
    let mut places: Vec<Place> = (runtime.graph.nodes.iter())
        .map(|node| node.outputs.iter().flatten().flat_map(|&id| &plan.values[id]).map(place).max())
        .map(|place| place.unwrap_or(Place::Constant))
        .collect();
    plan.deferred.iter().for_each(|deferred| places[deferred.node] = Place::RunTime);
    places
}

/// Each node goes in the earliest stage of its place that follows the stages of all that it reads.
fn partition(runtime: &OnnxRuntime, places: &[Place]) -> (Vec<Place>, Vec<Option<usize>>) {
    let (mut makers, mut stages) = (HashMap::<usize, (usize, Place)>::new(), Vec::new());
    for (node, &place) in runtime.graph.nodes.iter().zip(places) {
        let sources = node.inputs.iter().flatten().filter_map(|id| makers.get(id));
        let earliest = sources.map(|&(stage, from)| stage + usize::from(from != place)).max().unwrap_or(0);
        // Host stages are even and device stages odd, so that work of one kind gathers.
        let stage = match place {
            Place::Constant => None,
            Place::RunTime => Some(usize::MAX - 1),
            _ => Some(earliest + usize::from((earliest % 2 == 0) != (place == Place::Host))),
        };
        makers.extend(node.outputs.iter().flatten().filter_map(|&id| Some((id, (stage?, place)))));
        stages.push(stage.map(|stage| (stage, place)));
    }
    let distinct: Vec<_> = stages.iter().flatten().copied().collect::<BTreeSet<_>>().into_iter().collect();
    let membership = stages.iter().map(|stage| distinct.binary_search(stage.as_ref()?).ok()).collect();
    (distinct.into_iter().map(|(_, place)| place).collect(), membership)
}

fn copies(runtime: &OnnxRuntime, plan: &Plan) -> Vec<Copy> {
    let graph = &runtime.graph;
    let value = |id: &usize| plan.values[*id].as_ref();
    let on_device =
        |id: &&usize| value(id).is_some_and(|value| value.placement == Placement::Device && value.known().is_none());
    let copy = |to_device, at: String, cause: &str| Copy { to_device, at, cause: cause.to_owned() };
    let mut copies = Vec::new();
    for &id in graph.inputs.iter().filter(on_device) {
        copies.push(copy(true, format!("input '{}'", graph.names[id]), "the caller's array"));
    }
    let late_inputs = plan.deferred.iter().flat_map(|deferred| graph.nodes[deferred.node].inputs.iter().flatten());
    let readers = plan.readers(graph.outputs.iter().chain(late_inputs).filter_map(value));
    for (step, _) in plan.steps.iter().zip(readers).filter(|(_, readers)| *readers > 0) {
        copies.extend(
            transfer(step).map(|(to_device, cause)| copy(to_device, graph.nodes[step.node].label.clone(), cause)),
        );
    }
    for deferred in &plan.deferred {
        let node = &graph.nodes[deferred.node];
        if let Some(cause) = deferred.cause.as_ref().filter(|_| node.inputs.iter().flatten().any(|id| on_device(&id))) {
            copies.push(copy(false, node.label.clone(), &format!("the host must read {cause} from the data")));
        }
    }
    for (info, id) in runtime.outputs().iter().zip(&graph.outputs) {
        if on_device(&id)
            || value(id).is_none() && info.dtype().is_some_and(|dtype| Placement::of(dtype) == Placement::Device)
        {
            copies.push(copy(false, format!("output '{}'", info.name()), "the caller's array"));
        }
    }
    copies
}

/// Whether the step's copy goes to the device, and why it is made.
fn transfer(step: &Step) -> Option<(bool, &'static str)> {
    let on_device = |value: &Value| value.placement == Placement::Device && value.known().is_none();
    if matches!(step.primitive, Primitive::Host(_)) && step.operands.iter().any(on_device) {
        return Some((false, "this operator runs on the host"));
    }
    let source = step.operands.last().filter(|source| source.known().is_none())?;
    Some(match (&step.primitive, source.placement, step.placement) {
        (Primitive::Take(_), _, Placement::Device) => (true, "indices are checked on the host"),
        (Primitive::Convert, Placement::Integer, Placement::Device) => {
            (true, "integers and their masks live on the host")
        }
        (Primitive::Convert, Placement::Device, Placement::Integer) => {
            (false, "integers and their masks live on the host")
        }
        (Primitive::Convert, Placement::Double, Placement::Device) => {
            (true, "float64 and remainders are computed on the host")
        }
        (Primitive::Convert, Placement::Device, Placement::Double) => {
            (false, "sorting, float64 and remainders run on the host")
        }
        _ => return None,
    })
}
