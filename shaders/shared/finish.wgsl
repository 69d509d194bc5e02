// Joins the partial results of a kernel with totals. It runs as a single workgroup.

struct Params { items: u32, first_total: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> parts: array<f32>;

fn item(i: u32) {
    first_partial = params.first_total;
    for (var total = 0u; total < TOTALS; total++) {
        running[total] = join(total, running[total], parts[i * TOTALS + total]);
    }
}
