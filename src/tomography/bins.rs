//! One subset's data on the device, as kernels see it. The twin of `shaders/shared/poisson.wgsl`.

use std::ops::Range;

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

    /// A CPU task's share of the arrays of [`Data::with`].
    #[inline(always)]
    pub fn bins<T>(
        self,
        [counts, factors, background, projection]: [&[T]; 4],
        items: Range<usize>,
    ) -> Bins<'_, T> {
        let share = |array| &<[T]>::as_ref(array)[items.start..][..items.len()];
        Bins {
            terms: self,
            counts: share(counts),
            factors: share(factors),
            background: share(background),
            projection: share(projection),
        }
    }
}

pub(crate) struct Bins<'a, T> {
    terms: Terms,
    pub counts: &'a [T],
    factors: &'a [T],
    background: &'a [T],
    projection: &'a [T],
}

impl<T: Real> Bins<'_, T> {
    #[inline(always)]
    pub fn factor(&self, i: usize) -> T {
        let factor = self.factors[i];
        if self.terms.factors { factor } else { T::one() }
    }

    #[inline(always)]
    pub fn additive(&self, i: usize) -> T {
        let background = self.background[i];
        if self.terms.background { background } else { T::zero() }
    }

    #[inline(always)]
    pub fn mean(&self, i: usize) -> T {
        self.factor(i) * self.projection[i] + self.additive(i)
    }
}
