// Moves along a direction, by the line search's length.

struct Params { items: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> direction: array<f32>;
@group(0) @binding(2) var<storage, read> state: array<f32>;
@group(0) @binding(3) var<storage, read_write> values: array<f32>;

fn item(i: u32) {
    let next = values[i] + state[LENGTH] * direction[i];
    values[i] = select(next, 0.0, next < VANISHING);
}
