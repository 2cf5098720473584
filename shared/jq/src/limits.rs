//! What one run of a program on one record may use.

/// Steps that any run may take. A step is about the work of evaluating one term.
pub const BASE_STEPS: usize = 4_000_000;
/// Further steps for each byte of the record.
pub const STEPS_PER_INPUT_BYTE: usize = 4;
/// Stack that a run may use, beyond its caller's.
pub const MAX_STACK_BYTES: usize = 1 << 20;
/// Memory that the values of a run may hold at one time, the parsed record included.
pub const MAX_MEMORY_BYTES: usize = 256 << 20;
/// How deep arrays and objects may nest.
pub const MAX_DEPTH: usize = 128;
/// Outputs for one record.
pub const MAX_OUTPUTS: usize = 10_000;
/// Bytes of all outputs for one record.
pub const MAX_OUTPUT_BYTES: usize = 64 << 20;
/// Length of a [`Failure`](crate::Failure)'s text.
pub const MAX_FAILURE_BYTES: usize = 300;
