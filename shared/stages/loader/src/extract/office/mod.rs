//! Word, PowerPoint and Excel files (ECMA-376): ZIP archives of XML parts that name one another.

mod chart;
mod drawing;
mod number_format;
mod package;
mod prose;
pub(crate) mod sheets;
pub(crate) mod slides;
pub(crate) mod word;
mod xml;
