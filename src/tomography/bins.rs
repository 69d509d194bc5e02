//! One subset's data on the device, as kernels see it. The twin of `shaders/shared/poisson.wgsl`.

use crate::backend::{Real, Word};

/// The WGSL of a kernel that works bin by bin.
macro_rules! bin_shader {
    ($name:literal) => {
        concat!(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/shared/poisson.wgsl")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $name, ".wgsl"))
        )
    };
}
pub(crate) use bin_shader;

/// The measured side of one subset.
pub(crate) struct Data<A> {
    pub counts: A,
    pub factors: Option<A>,
    pub background: Option<A>,
}

impl<A> Data<A> {
    pub fn terms(&self) -> Terms {
        Terms { factors: self.factors.is_some(), background: self.background.is_some() }
    }

    /// The first inputs of a kernel. The counts stand in for an absent array, and are not read as it.
    pub fn with<'a>(&'a self, projection: &'a A) -> [&'a A; 4] {
        let [factors, background] =
            [&self.factors, &self.background].map(|array| array.as_ref().unwrap_or(&self.counts));
        [&self.counts, factors, background, projection]
    }
}

/// Which terms of `mean = factors · projection + background` are there.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    factors: bool,
    background: bool,
}

impl Terms {
    pub fn uniforms(self) -> Vec<Word> {
        vec![self.factors.into(), self.background.into()]
    }

    /// One bin, from its values in the arrays of [`Data::with`].
    #[inline(always)]
    pub fn bin<T: Real>(self, [counts, factor, background, projection]: [T; 4]) -> Bin<T> {
        let factor = if self.factors { factor } else { T::one() };
        let additive = if self.background { background } else { T::zero() };
        Bin { counts, factor, additive, mean: factor * projection + additive }
    }
}

pub(crate) struct Bin<T> {
    pub counts: T,
    pub factor: T,
    pub additive: T,
    pub mean: T,
}
