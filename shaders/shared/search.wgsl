// The places of the line search's scalars, as in `conjugate/kernels.rs`.

const LENGTH = 0u;
const LOW = 1u;
const HIGH = 2u;
const LAST_LENGTH = 3u;
const LAST_SLOPE = 4u;
const GUESS = 5u;
const LAST_PRODUCT = 6u;
