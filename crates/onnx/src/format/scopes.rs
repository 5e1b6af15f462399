//! Checks that every name is defined once, before its use.

use std::collections::HashSet;

use super::proto::{FunctionProto, GraphProto, NodeProto};
use crate::error::{Result, ensure};

/// The names of each enclosing graph, outermost first.
type Scopes<'a> = Vec<HashSet<&'a str>>;

pub fn check_graph<'a>(graph: &'a GraphProto, scopes: &mut Scopes<'a>) -> Result<()> {
    let mut names = HashSet::new();
    let sparse = graph.sparse_initializer.iter().filter_map(|sparse| sparse.values.as_deref());
    for tensor in graph.initializer.iter().chain(sparse) {
        ensure!(names.insert(tensor.name.as_str()), "two initializers are named '{}'", tensor.name);
    }
    // An input may repeat an initializer, which is then its default.
    names.extend(distinct_inputs(graph.input.iter().map(|input| input.name.as_str()))?);
    check_body(names, &graph.node, graph.output.iter().map(|output| output.name.as_str()), scopes)
}

pub fn check_function(function: &FunctionProto) -> Result<()> {
    let names = distinct_inputs(function.input.iter().map(String::as_str))?;
    check_body(names, &function.node, function.output.iter().map(String::as_str), &mut Vec::new())
}

fn distinct_inputs<'a>(inputs: impl Iterator<Item = &'a str>) -> Result<HashSet<&'a str>> {
    let mut names = HashSet::new();
    for name in inputs {
        ensure!(!name.is_empty(), "an input has no name");
        ensure!(names.insert(name), "two inputs are named '{name}'");
    }
    Ok(names)
}

fn check_body<'a>(
    names: HashSet<&'a str>,
    nodes: &'a [NodeProto],
    outputs: impl Iterator<Item = &'a str>,
    scopes: &mut Scopes<'a>,
) -> Result<()> {
    let depth = scopes.len();
    scopes.push(names);
    let defined = |scopes: &Scopes, name: &str| scopes.iter().rev().any(|scope| scope.contains(name));
    for node in nodes {
        for name in node.input.iter().filter(|name| !name.is_empty()) {
            ensure!(
                defined(scopes, name),
                "{} reads '{name}', which nothing before it defines; nodes must be in order, without cycles",
                node.label()
            );
        }
        for subgraph in node.subgraphs() {
            check_graph(subgraph, scopes).map_err(|fault| fault.at(&node.label()))?;
        }
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            ensure!(scopes[depth].insert(name), "{} defines '{name}' a second time", node.label());
        }
    }
    for name in outputs {
        ensure!(!name.is_empty() && defined(scopes, name), "nothing defines the output '{name}'");
    }
    scopes.pop();
    Ok(())
}
