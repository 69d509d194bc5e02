// Replaces the residuals that are missing by their expectation, given those that are not.

struct Params { items: u32, units: u32, components: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> residuals: array<f32>;
@group(0) @binding(2) var<storage, read> patterns: array<f32>;
@group(0) @binding(3) var<storage, read> fillers: array<f32>;
@group(0) @binding(4) var<storage, read_write> imputed: array<f32>;

fn item(i: u32) {
    let unit = i % params.units;
    let row = (u32(patterns[unit]) * params.components + i / params.units) * params.components;
    var sum = 0.0;
    for (var other = 0u; other < params.components; other++) {
        sum += fillers[row + other] * residuals[other * params.units + unit];
    }
    imputed[i] = sum;
}
