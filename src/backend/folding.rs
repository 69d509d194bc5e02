//! How a small matrix stands for a large one: gathers before and after it.

use std::sync::Arc;

/// `output = after(matrix · before(input))`.
///
/// Between the two gathers every row and column holds `copies` values side by side.
#[derive(Clone, Debug)]
pub struct Folding {
    /// How many copies of the input share the matrix.
    pub copies: usize,
    /// From the input to `columns × copies` values.
    pub before: Gather,
    /// From `rows × copies` values to the output.
    pub after: Gather,
}

impl Folding {
    /// The values in each row and column of a matrix that acts on `width` slices.
    pub(super) fn lanes(folding: Option<&Self>, width: usize) -> usize {
        width * folding.map_or(1, |folding| folding.copies)
    }
}

/// Makes each output the sum of a few inputs.
#[derive(Clone, Debug)]
pub enum Gather {
    /// With an index for each term.
    Table(Arc<Table>),
    /// With terms that are evenly spaced.
    Runs(Arc<Runs>),
}

impl Gather {
    /// The lengths of the output and of the input.
    pub(super) fn shape(&self) -> [usize; 2] {
        match self {
            Self::Table(table) => [table.outputs(), table.inputs],
            Self::Runs(runs) => [runs.outputs(), runs.inputs],
        }
    }
}

/// A gather in which each output has a fixed number of terms.
#[derive(Debug)]
pub struct Table {
    /// The length of the input.
    pub inputs: usize,
    /// Inputs for each output.
    pub terms: usize,
    /// `terms` indices for each output in turn. [`Table::NOTHING`] stands for zero.
    pub sources: Vec<u32>,
}

impl Table {
    /// The index of no input.
    pub const NOTHING: u32 = u32::MAX;

    /// The gather of some terms, each an output and an input.
    fn of(
        [outputs, inputs]: [usize; 2],
        pairs: impl Iterator<Item = (usize, usize)> + Clone,
    ) -> Self {
        let mut uses = vec![0u32; outputs];
        pairs.clone().for_each(|(output, _)| uses[output] += 1);
        let terms = uses.iter().max().map_or(1, |&most| most.max(1) as usize);
        let mut sources = vec![Self::NOTHING; outputs * terms];
        pairs.for_each(|(output, input)| {
            uses[output] -= 1;
            sources[output * terms + uses[output] as usize] = input as u32;
        });
        Self { inputs, terms, sources }
    }

    /// The length of the output.
    pub fn outputs(&self) -> usize {
        self.sources.len() / self.terms
    }

    /// The gather that is this one's transpose.
    pub fn transposed(&self) -> Self {
        let pairs = self.sources.chunks(self.terms).enumerate().flat_map(|(output, sources)| {
            let used = sources.iter().filter(|&&source| source != Self::NOTHING);
            used.map(move |&source| (source as usize, output))
        });
        Self::of([self.inputs, self.outputs()], pairs)
    }
}

/// A gather whose output is cut into lines, each the sum of some runs of the input.
#[derive(Debug)]
pub struct Runs {
    pub(crate) inputs: usize,
    pub(crate) lines: Vec<Line>,
}

#[derive(Debug)]
pub(crate) struct Line {
    pub outputs: usize,
    pub runs: Vec<Run>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub len: usize,
    /// Counted from the start of the line.
    pub output: Stride,
    pub input: Stride,
}

/// Evenly spaced indices.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stride {
    pub first: usize,
    pub step: isize,
}

impl Stride {
    #[inline(always)]
    pub fn at(self, place: usize) -> usize {
        self.first.wrapping_add_signed(place as isize * self.step)
    }

    pub fn moved(self, by: usize) -> Self {
        Self { first: self.first + by, ..self }
    }
}

impl Runs {
    fn outputs(&self) -> usize {
        self.lines.iter().map(|line| line.outputs).sum()
    }

    /// The same gather, spelled out.
    pub(super) fn to_table(&self) -> Table {
        let runs = self.lines.iter().scan(0, |end, line| {
            let start = std::mem::replace(end, *end + line.outputs);
            Some(line.runs.iter().map(move |run| Run { output: run.output.moved(start), ..*run }))
        });
        let pairs = |run: Run| (0..run.len).map(move |k| (run.output.at(k), run.input.at(k)));
        Table::of([self.outputs(), self.inputs], runs.flatten().flat_map(pairs))
    }
}
