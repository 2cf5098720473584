//! BERT and its near kin as an ONNX graph, since a safetensors file holds weights alone.

use safetensors::SafeTensors;
use serde::Deserialize;
use serde_json::Value;

use super::network::{MASK, TOKEN_TYPES, TOKENS};
use super::onnx_graph::Attribute::{Float, Int, Ints};
use super::onnx_graph::{FLOAT, Graph};

/// MPNet tells no greater distances between tokens apart.
const FARTHEST: i32 = 128;

/// From `config.json`.
#[derive(Deserialize)]
pub(super) struct Transformer {
    model_type: Kind,
    hidden_size: u16,
    num_hidden_layers: u8,
    num_attention_heads: u8,
    layer_norm_eps: Option<f32>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Bert,
    #[serde(alias = "xlm-roberta")]
    Roberta,
    Mpnet,
}

struct Builder<'a> {
    config: &'a Transformer,
    graph: Graph,
    /// Of the weights' names, in a file that also has a head for some task.
    prefix: &'a str,
}

impl Transformer {
    /// The error says why it is none of those that are known here.
    pub(super) fn new(config: &Value) -> Result<Self, String> {
        if config.is_null() {
            return Err("it has no config.json".to_owned());
        }
        if Kind::deserialize(&config["model_type"]).is_err() {
            return Err(format!("its model_type is {}", config["model_type"]));
        }
        for (key, known) in [("hidden_act", "gelu"), ("position_embedding_type", "absolute")] {
            if !config[key].is_null() && config[key] != known {
                return Err(format!("its {key} is {}", config[key]));
            }
        }
        Self::deserialize(config).map_err(|error| format!("its config.json has {error}"))
    }

    /// Leaves in `file` only the tensors, which the graph refers to.
    pub(super) fn to_onnx(&self, file: &mut Vec<u8>) -> Result<Vec<u8>, String> {
        let (header, tensors) = SafeTensors::read_metadata(file)
            .map_err(|error| format!("model.safetensors is damaged: {error}"))?;
        file.drain(..size_of::<u64>() + header);
        let graph = Graph::new(tensors);
        let has = |prefix: &&str| graph.has_weight(&format!("{prefix}embeddings.LayerNorm.weight"));
        let prefix = ["bert.", "roberta.", "mpnet."].into_iter().find(has).unwrap_or_default();
        let builder = Builder { config: self, graph, prefix };
        let states = builder.states()?;
        Ok(builder.graph.finish(states))
    }
}

impl Builder<'_> {
    fn states(&self) -> Result<String, String> {
        let (graph, kind) = (&self.graph, self.config.model_type);
        let (tokens, mask) = (graph.input(TOKENS), graph.input(MASK));
        let from_one = graph.op("CumSum", &[&mask, &graph.int(1)]);
        // BERT counts from 0, and the others from after their padding token.
        let shift = if kind == Kind::Bert { -1 } else { 1 };
        let positions = graph.op("Add", &[&from_one, &graph.int(shift)]);

        let mut states = self.look_up("embeddings.word_embeddings", &tokens)?;
        if kind != Kind::Mpnet {
            let types = graph.input(TOKEN_TYPES);
            let types = self.look_up("embeddings.token_type_embeddings", &types)?;
            states = graph.op("Add", &[&states, &types]);
        }
        let places = self.look_up("embeddings.position_embeddings", &positions)?;
        states = self.normalized_sum("embeddings.LayerNorm", &states, &places)?;

        let mask = graph.op("Unsqueeze", &[&mask, &graph.ints(&[1, 2])]);
        let mask = graph.op_with("Cast", &[&mask], Int("to", FLOAT));
        let is_padding = graph.op("Sub", &[&graph.float(1.0), &mask]);
        let mut bias = graph.op("Mul", &[&is_padding, &graph.float(-1e9)]);
        if kind == Kind::Mpnet {
            bias = graph.op("Add", &[&self.distance_bias(&positions)?, &bias]);
        }
        for number in 0..self.config.num_hidden_layers {
            states = self.layer(&format!("encoder.layer.{number}"), &states, &bias)?;
        }
        Ok(states)
    }

    fn layer(&self, layer: &str, input: &str, bias: &str) -> Result<String, String> {
        let graph = &self.graph;
        let [query, key, value, output, norm] = match self.config.model_type {
            Kind::Mpnet => ["attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm"],
            _ => ["self.query", "self.key", "self.value", "output.dense", "output.LayerNorm"],
        }
        .map(|part| format!("{layer}.attention.{part}"));
        let heads = self.config.num_attention_heads;
        let by_head = |name: &str, order: &[i64]| {
            let shape = graph.ints(&[0, 0, heads.into(), -1]);
            let split = graph.op("Reshape", &[&self.linear(name, input)?, &shape]);
            Ok::<_, String>(graph.op_with("Transpose", &[&split], Ints("perm", order)))
        };
        let (query, key) = (by_head(&query, &[0, 2, 1, 3])?, by_head(&key, &[0, 2, 3, 1])?);
        let scale = graph.float((f32::from(heads) / f32::from(self.config.hidden_size)).sqrt());
        let scores = graph.op("Mul", &[&graph.op("MatMul", &[&query, &key]), &scale]);
        let attention = graph.op("Softmax", &[&graph.op("Add", &[&scores, bias])]);
        let read = graph.op("MatMul", &[&attention, &by_head(&value, &[0, 2, 1, 3])?]);
        let read = graph.op_with("Transpose", &[&read], Ints("perm", &[0, 2, 1, 3]));
        let read = graph.op("Reshape", &[&read, &graph.ints(&[0, 0, -1])]);
        let attended = self.normalized_sum(&norm, &self.linear(&output, &read)?, input)?;

        let wide = self.linear(&format!("{layer}.intermediate.dense"), &attended)?;
        let narrow = self.linear(&format!("{layer}.output.dense"), &graph.op("Gelu", &[&wide]))?;
        self.normalized_sum(&format!("{layer}.output.LayerNorm"), &narrow, &attended)
    }

    /// What MPNet adds to the attention between two tokens, for how far apart they are.
    fn distance_bias(&self, positions: &str) -> Result<String, String> {
        let graph = &self.graph;
        let [from, to] = [2, 1].map(|at| graph.op("Unsqueeze", &[positions, &graph.ints(&[at])]));
        let distances = graph.op("Sub", &[&to, &from]);
        let near = graph.op("Clip", &[&distances, &graph.int(-FARTHEST), &graph.int(FARTHEST)]);
        let buckets = graph.ints(&Vec::from_iter((-FARTHEST..=FARTHEST).map(bucket)));
        let places = graph.op("Add", &[&near, &graph.int(FARTHEST)]);
        let buckets = graph.op("Gather", &[&buckets, &places]);
        let bias = self.look_up("encoder.relative_attention_bias", &buckets)?;
        Ok(graph.op_with("Transpose", &[&bias], Ints("perm", &[0, 3, 1, 2])))
    }

    fn look_up(&self, table: &str, ids: &str) -> Result<String, String> {
        Ok(self.graph.op("Gather", &[&self.weight(table, "weight")?, ids]))
    }

    fn linear(&self, name: &str, input: &str) -> Result<String, String> {
        let weights = self.graph.op("Transpose", &[&self.weight(name, "weight")?]);
        let product = self.graph.op("MatMul", &[input, &weights]);
        Ok(self.graph.op("Add", &[&product, &self.weight(name, "bias")?]))
    }

    fn normalized_sum(&self, name: &str, a: &str, b: &str) -> Result<String, String> {
        let sum = self.graph.op("Add", &[a, b]);
        let (scale, bias) = (self.weight(name, "weight")?, self.weight(name, "bias")?);
        let epsilon = Float("epsilon", self.config.layer_norm_eps.unwrap_or(1e-12));
        Ok(self.graph.op_with("LayerNormalization", &[&sum, &scale, &bias], epsilon))
    }

    fn weight(&self, name: &str, part: &str) -> Result<String, String> {
        self.graph.weight(&format!("{}{name}.{part}", self.prefix))
    }
}

/// Sixteen for each direction: one for each distance below 8, and then two for each doubling.
fn bucket(distance: i32) -> i32 {
    let size = distance.abs();
    let step = if size < 8 { size } else { 8 + (size * size / 64).ilog2().cast_signed() };
    step.min(15) + if distance > 0 { 16 } else { 0 }
}
