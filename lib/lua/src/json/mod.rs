//! Converts between JSON and Lua, so that what a script does not touch comes back exactly.

mod origins;
mod reader;
mod shape;
mod size;
mod writer;

pub(crate) use origins::Origins;
pub(crate) use reader::Reader;
pub(crate) use shape::Shape;
pub(crate) use writer::Writer;
