// The data of one subset, for kernels that work bin by bin. Their own arrays start at binding 5.
//
// `params.has_factors` and `params.has_background` say which of the two arrays are real.

@group(0) @binding(1) var<storage, read> counts: array<f32>;
@group(0) @binding(2) var<storage, read> factors: array<f32>;
@group(0) @binding(3) var<storage, read> background: array<f32>;
@group(0) @binding(4) var<storage, read> projection: array<f32>;

fn factor(i: u32) -> f32 {
    if params.has_factors != 0u {
        return factors[i];
    }
    return 1.0;
}

fn additive(i: u32) -> f32 {
    if params.has_background != 0u {
        return background[i];
    }
    return 0.0;
}

// The expected counts.
fn mean(i: u32) -> f32 {
    return factor(i) * projection[i] + additive(i);
}
