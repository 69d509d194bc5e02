// Censoring points and how many values each stands for, with a quadrature over [0, 1].

const NODES = 64u;

@group(0) @binding(1) var<storage, read> points: array<f32>;
@group(0) @binding(2) var<storage, read> repeats: array<f32>;
// The nodes, then their weights.
@group(0) @binding(3) var<storage, read> rule: array<f32>;
