// Products of each column of one array with each of another, summed over a part of the units.

struct Params { items: u32, units: u32, left_columns: u32, right_columns: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> left: array<f32>;
@group(0) @binding(2) var<storage, read> right: array<f32>;
@group(0) @binding(3) var<storage, read_write> sums: array<f32>;

fn item(i: u32) {
    // Neighbouring threads take neighbouring units, so a part here is every `parts`-th of them.
    let pairs = params.left_columns * params.right_columns;
    let parts = params.items / pairs;
    let pair = i / parts;
    let a = pair % params.left_columns * params.units;
    let b = pair / params.left_columns * params.units;
    var sum = 0.0;
    for (var unit = i % parts; unit < params.units; unit += parts) {
        sum += left[a + unit] * right[b + unit];
    }
    sums[i % parts * pairs + pair] = sum;
}
