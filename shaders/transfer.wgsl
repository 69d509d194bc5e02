// Multiplies the steps of each chunk into one 2 x 2 matrix that sums to 1, and the log of its scale.

@group(0) @binding(2) var<storage, read_write> transfers: array<f32>;

fn item(i: u32) {
    var product = vec4f(1.0, 0.0, 0.0, 1.0);
    var log_scale = 0.0;
    for (var step = 0u; step < steps_in(i); step++) {
        let here = step_of(i, step);
        product = vec4f(advance(product.xy, here.weight), advance(product.zw, here.weight));
        let sum = dot(product, vec4f(1.0));
        product /= sum;
        log_scale += log_positive(sum) - here.exponent;
    }
    for (var entry = 0u; entry < 4u; entry++) {
        transfers[place(i, entry, 5u)] = product[entry];
    }
    transfers[place(i, 4u, 5u)] = log_scale;
}
