//! What people run and look at: the command line, the console, what the charts render, the metrics and the sandbox.

mod console;
mod members;
mod monitoring;
mod operating;
mod previews;
mod rendering;
mod sandbox;
mod showing;
mod team_view;
