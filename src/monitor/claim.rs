//! A statement that was put to the test.

/// How a [`Claim`] fared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It was measured, and holds.
    Pass,
    /// It was measured, and does not hold.
    Fail,
    /// Its premises do not hold for this problem.
    DoesNotApply,
    /// The precision or the work at hand cannot decide it.
    OutOfReach,
    /// A figure, with nothing to hold it against.
    Estimate,
}

/// A row of the table that a verification prints.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Claim {
    /// A short name for programs.
    pub name: &'static str,
    /// What is claimed.
    pub claim: &'static str,
    /// What was measured, in words.
    pub measured: String,
    /// Its main figure.
    pub value: Option<f64>,
    /// The outcome.
    pub verdict: Verdict,
}

impl Claim {
    /// A claim that has not been tested yet.
    pub(super) fn new(name: &'static str, claim: &'static str) -> Self {
        Self { name, claim, measured: String::new(), value: None, verdict: Verdict::Estimate }
    }

    pub(super) fn showing(self, value: f64, measured: String) -> Self {
        Self { value: Some(value), measured, ..self }
    }

    pub(super) fn holds_if(self, holds: bool) -> Self {
        Self { verdict: if holds { Verdict::Pass } else { Verdict::Fail }, ..self }
    }

    /// Holds if `value ≤ limit`, and so never for NaN.
    pub(super) fn at_most(self, what: &str, value: f64, limit: f64) -> Self {
        self.showing(value, format!("{what} {value:.1e} (limit {limit:.0e})"))
            .holds_if(value <= limit)
    }

    pub(super) fn undecided(self, verdict: Verdict, why: &str) -> Self {
        Self { verdict, measured: why.into(), ..self }
    }

    /// The claim, what was measured, and the verdict.
    pub(crate) fn cells(&self) -> Vec<String> {
        let verdict = match self.verdict {
            Verdict::Pass => "pass",
            Verdict::Fail => "FAIL",
            Verdict::DoesNotApply => "does not apply",
            Verdict::OutOfReach => "out of reach",
            Verdict::Estimate => "estimate",
        };
        vec![self.claim.into(), self.measured.clone(), verdict.into()]
    }
}
