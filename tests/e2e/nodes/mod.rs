//! What takes a real kubelet: the images, the charts, and pods that really run or crash.

mod add_ons;
mod install;
mod pods;
mod replicated;
mod rights;
mod tunnel;
