//! What people run and look at: the command line, the console, what the charts render, the metrics and the sandbox.

mod charts;
mod console;
mod join;
mod members;
mod monitoring;
mod operating;
mod previews;
mod sandbox;
mod showing;
mod team_view;
