// The total of an array's items.

struct Params { items: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> terms: array<f32>;

fn item(i: u32) {
    add_to(0u, terms[i]);
}
