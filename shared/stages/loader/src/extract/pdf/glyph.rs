use hayro_font::kurbo::{Point, Vec2};

pub(crate) struct Glyph {
    pub characters: String,
    pub start: Point,
    pub end: Point,
    /// Of writing, with a length of one.
    pub direction: Vec2,
    pub size: f64,
}

impl Glyph {
    pub(crate) fn width(&self) -> f64 {
        (self.end - self.start).length()
    }

    /// How far a point is from the glyph's start: along its line, and off it to either side.
    pub(crate) fn offset_of(&self, point: Point) -> (f64, f64) {
        let offset = point - self.start;
        (offset.dot(self.direction), offset.cross(self.direction).abs())
    }
}
