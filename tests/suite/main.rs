//! Tests of the library and the command. They are one program, so they link once.

mod algorithms;
mod backends;
mod bad_input;
mod bodies;
mod cameras;
mod command;
mod consistency;
mod ct;
mod defaults;
mod faulty_bins;
mod formats;
mod fuzz;
mod honest;
mod maps;
mod ml_em;
mod monitor;
mod outputs;
mod parallel_beam;
mod pet;
mod priors;
mod spect;
mod statistics;
mod stored;
mod studies;
mod support;
mod theorems;
