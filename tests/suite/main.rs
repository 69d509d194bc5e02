//! Tests of the library and the command. They are one program, so they link once.

mod algorithms;
mod backends;
mod bad_input;
mod cameras;
mod command;
mod consistency;
mod ct;
mod formats;
mod fuzz;
mod ml_em;
mod monitor;
mod parallel_beam;
mod pet;
mod spect;
mod statistics;
mod studies;
mod support;
mod theorems;
