// Products of each column of one array with each of another, summed over a part of the units.

struct Params { items: u32, units: u32, left_columns: u32, right_columns: u32, part: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> left: array<f32>;
@group(0) @binding(2) var<storage, read> right: array<f32>;
@group(0) @binding(3) var<storage, read_write> sums: array<f32>;

fn item(i: u32) {
    let a = i % params.left_columns * params.units;
    let b = i / params.left_columns % params.right_columns * params.units;
    let first = i / (params.left_columns * params.right_columns) * params.part;
    var sum = 0.0;
    for (var unit = first; unit < min(first + params.part, params.units); unit++) {
        sum += left[a + unit] * right[b + unit];
    }
    sums[i] = sum;
}
