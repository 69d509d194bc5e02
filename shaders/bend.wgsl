// The next conjugate direction, bent so that no voxel loses too much. The totals are those of `Bend`.

struct Params { items: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> image: array<f32>;
@group(0) @binding(2) var<storage, read> gradient: array<f32>;
@group(0) @binding(3) var<storage, read> scaled: array<f32>;
@group(0) @binding(4) var<storage, read> products: array<f32>;
@group(0) @binding(5) var<storage, read> state: array<f32>;
@group(0) @binding(6) var<storage, read_write> direction: array<f32>;

fn item(i: u32) {
    let memory = max(over(products[1], state[LAST_PRODUCT]), 0.0);
    let bent = max(scaled[i] + memory * direction[i], -0.7 / max(state[GUESS], 1.0) * image[i]);
    direction[i] = bent;
    add_to(0u, bent * gradient[i]);
    keep_largest(1u, over(-bent, image[i]));
}
