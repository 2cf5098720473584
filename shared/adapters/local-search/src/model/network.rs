//! The neural network, which turns tokens into their states.

use std::error::Error as AnyError;

use rten::{Model, ModelOptions};
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;
use tidemark_ports::{Error, Result};

use super::onnx_graph::WEIGHTS_FILE;
use super::transformer::Transformer;

pub(super) const TOKENS: &str = "input_ids";
pub(super) const MASK: &str = "attention_mask";
pub(super) const TOKEN_TYPES: &str = "token_type_ids";

pub(super) enum Weights {
    Onnx(Vec<u8>),
    Safetensors(Vec<u8>, Transformer),
}

pub(super) struct Network(pub Model);

impl Network {
    pub(super) fn load(weights: Weights) -> Result<Self> {
        let unusable = |problem| Error::config(format!("cannot use its weights: {problem}"));
        let mut options = ModelOptions::with_all_ops();
        let onnx = match weights {
            Weights::Onnx(onnx) => onnx,
            Weights::Safetensors(mut file, transformer) => {
                let onnx = transformer.to_onnx(&mut file).map_err(unusable)?;
                options.external_data(WEIGHTS_FILE, file);
                onnx
            }
        };
        let model = options.prepack_weights(true).load(onnx);
        model.map(Self).map_err(|error| unusable(error.to_string()))
    }

    /// The state of each token, and their shape: rows, tokens of the longest row, and dimensions.
    pub(super) fn states(
        &self,
        rows: &[Vec<u32>],
    ) -> Result<(Vec<f32>, [usize; 3]), Box<dyn AnyError>> {
        let Self(model) = self;
        let shape = [rows.len(), rows.iter().map(Vec::len).fold(0, usize::max)];
        let token = |[row, place]: [usize; 2]| rows[row].get(place).map(|id| id.cast_signed());
        let mut inputs = vec![
            (model.node_id(TOKENS)?, NdTensor::from_fn(shape, |at| token(at).unwrap_or(0)).into()),
            (
                model.node_id(MASK)?,
                NdTensor::from_fn(shape, |at| i32::from(token(at).is_some())).into(),
            ),
        ];
        if let Some(types) = model.find_node(TOKEN_TYPES) {
            inputs.push((types, NdTensor::full(shape, 0).into()));
        }
        let output = *model.output_ids().first().ok_or("it has no output")?;
        let [states] = model.run_n(inputs, [output], None)?;
        let states = NdTensor::<f32, 3>::try_from(states)
            .map_err(|_| "its first output is not the state of each token")?;
        Ok((states.to_vec(), states.shape()))
    }
}
