// Each response less its regression. Arrays hold one column after another.

struct Params { items: u32, units: u32, covariates: u32, stride: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> responses: array<f32>;
@group(0) @binding(2) var<storage, read> covariates: array<f32>;
@group(0) @binding(3) var<storage, read> coefficients: array<f32>;
@group(0) @binding(4) var<storage, read_write> residuals: array<f32>;

fn item(i: u32) {
    let component = i / params.units;
    var residual = responses[i];
    for (var c = 0u; c < params.covariates; c++) {
        let covariate = covariates[(component * params.stride + c) * params.units + i % params.units];
        residual -= coefficients[component * params.covariates + c] * covariate;
    }
    residuals[i] = residual;
}
