// The penalty's slope along a direction.

struct Params { items: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> direction: array<f32>;
@group(0) @binding(2) var<storage, read> cost: array<f32>;
@group(0) @binding(3) var<storage, read> sensitivity: array<f32>;

fn item(i: u32) {
    add_to(0u, direction[i] * (cost[i] - sensitivity[i]));
}
