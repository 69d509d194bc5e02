// Forward and backward through each chunk, from what is known at its two ends. It leaves each step's
// smoothed probabilities, and the totals are those of `Smooth`.

@group(0) @binding(2) var<storage, read> ends: array<f32>;
@group(0) @binding(3) var<storage, read_write> states: array<f32>;

fn store(chunk: u32, step: u32, pair: vec2f) {
    states[place(chunk, 2u * step, 2u * params.chunk)] = pair.x;
    states[place(chunk, 2u * step + 1u, 2u * params.chunk)] = pair.y;
}

fn item(i: u32) {
    var forward = vec2f(ends[place(i, 0u, 4u)], ends[place(i, 1u, 4u)]);
    for (var step = 0u; step < steps_in(i); step++) {
        store(i, step, forward);
        forward = advance(forward, step_of(i, step).weight);
        forward /= forward.x + forward.y;
    }

    var backward = vec2f(ends[place(i, 2u, 4u)], ends[place(i, 3u, 4u)]);
    var sums = mat4x4f();
    for (var left = steps_in(i); left > 0u; left--) {
        let here = step_of(i, left - 1u);
        let ahead = here.weight * backward.xyxy;
        let at = place(i, 2u * left - 2u, 2u * params.chunk);
        var joint = vec2f(states[at], states[at + LANES]).xxyy * ahead;
        joint /= dot(joint, vec4f(1.0));
        store(i, left - 1u, joint.xy + joint.zw);
        backward = (ahead.xz + ahead.yw) / dot(ahead, vec4f(1.0));

        let residuals = joint * here.residual;
        let lags = joint * here.lag;
        let squares = vec4f(dot(residuals, here.residual), dot(residuals, here.lag), dot(lags, here.lag), 0.0);
        sums += mat4x4f(joint, residuals, lags, squares);
    }
    for (var total = 0u; total < TOTALS; total++) {
        add_to(total, sums[total / 4u][total % 4u]);
    }
}
