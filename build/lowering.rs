//! Changes to a graph before burn-import sees it. The files stay as they are, and so do their digests.

use std::collections::HashMap;

use onnx_ir::{AttributeProto, AttributeType, ModelProto, NodeProto};

pub const DOMAIN: &str = "lcembed";
/// An attribute that names each input that is left.
pub const ARGUMENT_ROLES: &str = "argument_roles";
/// An attribute with one `role=index` for each weight, the index counting through the graph's weights.
pub const WEIGHT_ROLES: &str = "weight_roles";

fn strings(name: &str, values: Vec<String>) -> AttributeProto {
    let strings = values.into_iter().map(Into::into).collect();
    AttributeProto { name: name.to_owned(), type_: AttributeType::STRINGS.into(), strings, ..Default::default() }
}

/// Turns each `Mul` that makes a pair bias into a call of a layer, which on a GPU leaves the factors apart. Call it
/// after [`move_weights_into_attributes`].
pub fn mark_factored_biases(model: &mut ModelProto) {
    let Some(graph) = model.graph.as_mut() else { return };
    let pair_bias = |node: &NodeProto| {
        let roles = node.attribute.iter().find(|attribute| attribute.name == ARGUMENT_ROLES)?;
        Some(node.input[roles.strings.iter().position(|role| role[..] == *b"pair_bias")?].clone())
    };
    let biases: Vec<String> = graph.node.iter().filter_map(pair_bias).collect();
    for node in graph.node.iter_mut().filter(|node| node.op_type == "Mul" && biases.contains(&node.output[0])) {
        (node.domain, node.op_type) = (DOMAIN.to_owned(), "FactoredBias".to_owned());
        node.attribute.push(strings(ARGUMENT_ROLES, vec!["of_queries".to_owned(), "of_keys".to_owned()]));
    }
}

/// Hides the weights from burn-import, which would write a file of their full size for every model.
///
/// Returns the name and shape of each weight. A role is the name of the function's own input.
pub fn move_weights_into_attributes(model: &mut ModelProto) -> Result<Vec<(String, Vec<usize>)>, String> {
    let functions = std::mem::take(&mut model.functions);
    let graph = model.graph.as_mut().ok_or("the file has no graph")?;
    let weights: Vec<(String, Vec<usize>)> = std::mem::take(&mut graph.initializer)
        .into_iter()
        .map(|tensor| (tensor.name, tensor.dims.iter().map(|&size| size as usize).collect()))
        .collect();
    let indices: HashMap<&str, usize> =
        weights.iter().zip(0..).map(|((name, _), index)| (name.as_str(), index)).collect();

    for node in graph.node.iter_mut().filter(|node| node.domain == DOMAIN) {
        let function = functions.iter().find(|function| function.name == node.op_type);
        let roles = &function.ok_or_else(|| format!("function {} has no body", node.op_type))?.input;
        let (mut argument_roles, mut weight_roles) = (Vec::new(), Vec::new());
        for (input, role) in std::mem::take(&mut node.input).into_iter().zip(roles) {
            if let Some(index) = indices.get(input.as_str()) {
                weight_roles.push(format!("{role}={index}"));
            } else {
                argument_roles.push(role.clone());
                node.input.push(input);
            }
        }
        node.attribute.extend([strings(ARGUMENT_ROLES, argument_roles), strings(WEIGHT_ROLES, weight_roles)]);
    }
    Ok(weights)
}
