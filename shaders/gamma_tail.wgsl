// The E-step of a gamma law censored from above. The totals are those of `GammaTail`.

struct Params { items: u32, scale: f32, shape: f32 }

@group(0) @binding(0) var<uniform> params: Params;

fn item(i: u32) {
    let shape = params.shape;
    let point = points[i] / params.scale;
    let peak = max(point, shape);
    let low = max(log_ratio(point, peak), -40.0 / shape - sqrt(80.0 / shape));
    let span = log_positive(1.0 + (40.0 + 10.0 * sqrt(shape)) / peak) - low;
    var sums = vec3f();
    for (var node = 0u; node < NODES; node++) {
        let u = low + span * rule[node];
        let growth = exp_less_one(u);
        sums += rule[NODES + node] * exp(shape * u - peak * growth) * vec3f(1.0, growth, u);
    }
    add_to(0u, repeats[i] * (peak - shape + peak * sums.y / sums.x));
    add_to(1u, repeats[i] * (log_ratio(peak, shape) + sums.z / sums.x));
    add_to(2u, repeats[i] * (log_positive(span * sums.x) - divergence(shape, peak)));
}
