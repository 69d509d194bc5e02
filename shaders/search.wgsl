// One round of the line search, in a single thread, so that no scalar leaves the device.

struct Params { items: u32, is_first: u32, is_last: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> products: array<f32>;
@group(0) @binding(2) var<storage, read> bend: array<f32>;
@group(0) @binding(3) var<storage, read> slopes: array<f32>;
@group(0) @binding(4) var<storage, read_write> state: array<f32>;

fn item(i: u32) {
    let longest = 0.99 / max(bend[1], 1e-3);
    if params.is_first != 0u {
        state[LENGTH] = min(select(1.0, state[GUESS], state[GUESS] > 0.0), longest);
        state[LOW] = 0.0;
        state[HIGH] = longest;
        state[LAST_LENGTH] = 0.0;
        state[LAST_SLOPE] = bend[0];
        return;
    }
    let tried = state[LENGTH];
    let slope = slopes[0] - slopes[1];
    state[select(HIGH, LOW, slope >= 0.0)] = tried;
    let low = state[LOW];
    let high = state[HIGH];
    if params.is_last != 0u {
        state[LENGTH] = low;
        state[GUESS] = select(max(0.25 * high, 1e-6), low, low > 0.0);
        state[LAST_PRODUCT] = select(0.0, products[0], low > 0.0);
        return;
    }
    let fall = (state[LAST_SLOPE] - slope) * sign(tried - state[LAST_LENGTH]);
    let secant = 0.995 * (tried + slope * over(abs(tried - state[LAST_LENGTH]), fall));
    let next = select(longest, min(secant, longest), fall > 0.0);
    let is_new = next > low && (next < high || (next == longest && high == longest && tried < longest));
    state[LENGTH] = select(0.5 * (low + high), next, is_new);
    state[LAST_LENGTH] = tried;
    state[LAST_SLOPE] = slope;
}
