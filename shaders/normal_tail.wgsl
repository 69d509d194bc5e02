// The E-step of a normal law censored from above. The totals are those of `NormalTail`.

struct Params { items: u32, mean: f32, deviation: f32 }

@group(0) @binding(0) var<uniform> params: Params;

fn item(i: u32) {
    let score = (points[i] - params.mean) / params.deviation;
    let size = abs(score);
    let span = 80.0 / (sqrt(size * size + 80.0) + size);
    var mills = 0.0;
    for (var node = 0u; node < NODES; node++) {
        let t = span * rule[node];
        mills += span * rule[NODES + node] * exp(-t * (size + 0.5 * t));
    }
    let log_density = -0.5 * score * score - 0.91893853;
    var hazard = 1.0 / mills;
    var log_tail = log_density + log_positive(mills);
    if score < 0.0 {
        let tail = 1.0 - exp(log_density) * mills;
        hazard = exp(log_density) / tail;
        log_tail = log_positive(tail);
    }
    add_to(0u, repeats[i] * hazard);
    add_to(1u, repeats[i] * hazard * score);
    add_to(2u, repeats[i] * log_tail);
}
