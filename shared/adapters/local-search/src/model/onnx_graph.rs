//! Writes an ONNX graph whose weights are those of a safetensors file. The messages are the part
//! of `onnx.proto` that this needs.

use std::cell::RefCell;

use prost::Message;
use safetensors::Dtype;
use safetensors::tensor::Metadata;

/// What the graph calls the file's tensors.
pub(super) const WEIGHTS_FILE: &str = "weights.data";
pub(super) const FLOAT: i32 = 1;
const INT32: i32 = 6;
const FLOAT16: i32 = 10;

/// A value in the graph is its name.
pub(super) struct Graph {
    tensors: Metadata,
    proto: RefCell<GraphProto>,
}

pub(super) enum Attribute<'a> {
    Float(&'a str, f32),
    Int(&'a str, i32),
    Ints(&'a str, &'a [i64]),
}

impl Graph {
    pub(super) fn new(tensors: Metadata) -> Self {
        Self { tensors, proto: RefCell::default() }
    }

    pub(super) fn has_weight(&self, name: &str) -> bool {
        self.tensors.info(name).is_some()
    }

    pub(super) fn input(&self, name: &str) -> String {
        self.proto.borrow_mut().input.push(ValueInfoProto { name: name.to_owned() });
        name.to_owned()
    }

    pub(super) fn weight(&self, name: &str) -> Result<String, String> {
        let info = self.tensors.info(name).ok_or_else(|| format!("{name} is missing"))?;
        let data_type = match info.dtype {
            Dtype::F32 => FLOAT,
            Dtype::F16 => FLOAT16,
            other => return Err(format!("{name} is {other:?}; save the model as float32")),
        };
        let (start, end) = info.data_offsets;
        let place = [
            ("location", WEIGHTS_FILE.to_owned()),
            ("offset", start.to_string()),
            ("length", (end - start).to_string()),
        ];
        Ok(self.constant(TensorProto {
            dims: info.shape.iter().map(|size| *size as i64).collect(),
            data_type,
            external_data: place.map(|(key, value)| Entry { key: key.to_owned(), value }).into(),
            data_location: 1,
            ..TensorProto::default()
        }))
    }

    pub(super) fn float(&self, value: f32) -> String {
        let raw_data = value.to_le_bytes().into();
        self.constant(TensorProto { data_type: FLOAT, raw_data, ..TensorProto::default() })
    }

    pub(super) fn int(&self, value: i32) -> String {
        let raw_data = value.to_le_bytes().into();
        self.constant(TensorProto { data_type: INT32, raw_data, ..TensorProto::default() })
    }

    pub(super) fn ints(&self, values: &[i32]) -> String {
        let raw_data = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let dims = vec![values.len() as i64];
        self.constant(TensorProto { dims, data_type: INT32, raw_data, ..TensorProto::default() })
    }

    fn constant(&self, tensor: TensorProto) -> String {
        let constants = &mut self.proto.borrow_mut().initializer;
        let name = format!("constant{}", constants.len());
        constants.push(TensorProto { name: name.clone(), ..tensor });
        name
    }

    pub(super) fn op(&self, operator: &str, inputs: &[&str]) -> String {
        self.node(operator, inputs, Vec::new())
    }

    pub(super) fn op_with(&self, operator: &str, inputs: &[&str], with: Attribute) -> String {
        let named = |name: &str, kind| AttributeProto {
            name: name.to_owned(),
            kind,
            ..AttributeProto::default()
        };
        let attribute = match with {
            Attribute::Float(name, value) => AttributeProto { f: Some(value), ..named(name, 1) },
            Attribute::Int(name, value) => {
                AttributeProto { i: Some(value.into()), ..named(name, 2) }
            }
            Attribute::Ints(name, all) => AttributeProto { ints: all.to_vec(), ..named(name, 7) },
        };
        self.node(operator, inputs, vec![attribute])
    }

    fn node(&self, operator: &str, inputs: &[&str], attribute: Vec<AttributeProto>) -> String {
        let nodes = &mut self.proto.borrow_mut().node;
        let output = format!("value{}", nodes.len());
        let input = inputs.iter().map(|name| (*name).to_owned()).collect();
        let op_type = operator.to_owned();
        nodes.push(NodeProto { input, output: vec![output.clone()], op_type, attribute });
        output
    }

    pub(super) fn finish(self, output: String) -> Vec<u8> {
        let output = vec![ValueInfoProto { name: output }];
        let graph = Some(GraphProto { output, ..self.proto.into_inner() });
        let opset_import = vec![OperatorSetIdProto { version: 20 }];
        ModelProto { ir_version: 9, graph, opset_import }.encode_to_vec()
    }
}

#[derive(Message)]
struct ModelProto {
    #[prost(int64, tag = "1")]
    ir_version: i64,
    #[prost(message, optional, tag = "7")]
    graph: Option<GraphProto>,
    #[prost(message, repeated, tag = "8")]
    opset_import: Vec<OperatorSetIdProto>,
}

#[derive(Message)]
struct OperatorSetIdProto {
    #[prost(int64, tag = "2")]
    version: i64,
}

#[derive(Message)]
struct GraphProto {
    #[prost(message, repeated, tag = "1")]
    node: Vec<NodeProto>,
    #[prost(message, repeated, tag = "5")]
    initializer: Vec<TensorProto>,
    #[prost(message, repeated, tag = "11")]
    input: Vec<ValueInfoProto>,
    #[prost(message, repeated, tag = "12")]
    output: Vec<ValueInfoProto>,
}

#[derive(Message)]
struct NodeProto {
    #[prost(string, repeated, tag = "1")]
    input: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    output: Vec<String>,
    #[prost(string, tag = "4")]
    op_type: String,
    #[prost(message, repeated, tag = "5")]
    attribute: Vec<AttributeProto>,
}

#[derive(Message)]
struct AttributeProto {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(float, optional, tag = "2")]
    f: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    i: Option<i64>,
    #[prost(int64, repeated, packed = "false", tag = "8")]
    ints: Vec<i64>,
    #[prost(int32, tag = "20")]
    kind: i32,
}

#[derive(Message)]
struct TensorProto {
    #[prost(int64, repeated, packed = "false", tag = "1")]
    dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    data_type: i32,
    #[prost(string, tag = "8")]
    name: String,
    #[prost(bytes = "vec", tag = "9")]
    raw_data: Vec<u8>,
    #[prost(message, repeated, tag = "13")]
    external_data: Vec<Entry>,
    #[prost(int32, tag = "14")]
    data_location: i32,
}

#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct ValueInfoProto {
    #[prost(string, tag = "1")]
    name: String,
}
