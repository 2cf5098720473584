//! Makes one vector of the states of a text's tokens.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Pooling {
    #[default]
    Mean,
    Max,
    First,
    Last,
}

impl Pooling {
    /// Of length one. `states` has at least one token's.
    pub(super) fn direction(self, states: &[f32], dimensions: usize) -> Vec<f32> {
        let combine = |start: f32, with: fn(f32, f32) -> f32| {
            let mut all = vec![start; dimensions];
            for state in states.chunks_exact(dimensions) {
                all.iter_mut().zip(state).for_each(|(all, value)| *all = with(*all, *value));
            }
            all
        };
        let pooled = match self {
            Self::Mean => combine(0.0, |sum, value| sum + value),
            Self::Max => combine(f32::MIN, f32::max),
            Self::First => states[..dimensions].to_vec(),
            Self::Last => states[states.len() - dimensions..].to_vec(),
        };
        let length = pooled.iter().map(|value| value * value).sum::<f32>().sqrt();
        pooled.into_iter().map(|value| value / length).collect()
    }
}
