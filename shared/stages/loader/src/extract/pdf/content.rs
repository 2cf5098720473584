//! Follows the operators that place text (ISO 32000-1, section 9), and ignores those that paint.

use std::sync::Arc;

use hayro_cmap::BfString;
use hayro_font::kurbo::{Affine, Point, Vec2};
use hayro_font::{
    CMapResolverFn, Font, FontCache, FontGlyph, FontQuery, FontResolverFn, StandardFont,
    UNITS_PER_EM,
};
use hayro_syntax::content::TypedIter;
use hayro_syntax::content::ops::TypedInstruction as Operator;
use hayro_syntax::object::dict::keys::{CONTENTS, FORM, MATRIX, RESOURCES, SUBTYPE};
use hayro_syntax::object::{self, Array, Dict, Name, Number, Object, Stream};
use hayro_syntax::page::{Page, Resources};
use tidemark_records::Cause;

use super::glyph::Glyph;
use super::text_string;

const MAX_FORM_DEPTH: usize = 32;
/// Forms can call one another, so a small file can ask for any amount of work.
const MAX_CONTENT_BYTES: usize = 512 << 20;
const MAX_PAGE_GLYPHS: usize = 2_000_000;
const LEAST_BYTES_OF_A_CALL: usize = 1024;

pub(crate) struct Reader<'a> {
    fonts: FontCache<'a>,
    standard_fonts: FontResolverFn,
    character_maps: CMapResolverFn,
    content_bytes: usize,
    glyphs: Vec<Glyph>,
    has_picture: bool,
    /// For each open marked span, the text that it says its glyphs stand for, until that is used.
    spans: Vec<Option<String>>,
    pub unknown_glyphs: usize,
}

pub(crate) struct PageText {
    pub glyphs: Vec<Glyph>,
    pub has_picture: bool,
}

#[derive(Clone, Default)]
struct State<'a> {
    transform: Affine,
    text: Affine,
    line: Affine,
    font: Option<Font<'a>>,
    size: f64,
    character_space: f64,
    word_space: f64,
    stretch: f64,
    leading: f64,
}

impl State<'_> {
    fn start_line(&mut self, line: Affine) {
        (self.line, self.text) = (line, line);
    }

    fn move_line(&mut self, x: f64, y: f64) {
        self.start_line(self.line * Affine::translate((x, y)));
    }

    /// `distance` is along the direction of writing.
    fn step(&self, distance: f64) -> Vec2 {
        match self.font.as_ref().is_none_or(Font::is_horizontal) {
            true => Vec2::new(distance * self.stretch, 0.0),
            false => Vec2::new(0.0, distance),
        }
    }

    fn advance(&mut self, distance: f64) {
        self.text *= Affine::translate(self.step(distance));
    }
}

impl<'a> Reader<'a> {
    pub(crate) fn new() -> Self {
        Self {
            fonts: FontCache::new(),
            standard_fonts: Arc::new(|query| match query {
                FontQuery::Standard(font) => Some(font.get_font_data()),
                FontQuery::Fallback(font) => Some(font.pick_standard_font().get_font_data()),
            }),
            character_maps: Arc::new(hayro_cmap::load_embedded),
            content_bytes: 0,
            glyphs: Vec::new(),
            has_picture: false,
            spans: Vec::new(),
            unknown_glyphs: 0,
        }
    }

    pub(crate) fn read(&mut self, page: &Page<'a>) -> Result<PageText, Cause> {
        let streams: Vec<Stream<'a>> = match page.raw().get::<Array<'a>>(CONTENTS) {
            Some(parts) => parts.iter().collect(),
            None => page.raw().get(CONTENTS).into_iter().collect(),
        };
        let parts: Vec<_> =
            streams.iter().map(|part| self.unpack(part)).collect::<Result<_, _>>()?;
        self.spans.clear();
        self.run(
            &parts.join(&b'\n'),
            page.resources(),
            State { stretch: 1.0, ..State::default() },
            0,
        )?;
        if self.glyphs.len() > MAX_PAGE_GLYPHS {
            let limit = MAX_PAGE_GLYPHS / 1_000_000;
            return Err(Cause::new(format!("a PDF page has more than {limit} million characters")));
        }
        Ok(PageText {
            glyphs: std::mem::take(&mut self.glyphs),
            has_picture: std::mem::take(&mut self.has_picture),
        })
    }

    fn unpack(&mut self, stream: &Stream<'a>) -> Result<Vec<u8>, Cause> {
        let content = stream
            .decoded()
            .map_err(|_| Cause::new("the PDF is damaged: a page cannot be read"))?;
        self.content_bytes += content.len().max(LEAST_BYTES_OF_A_CALL);
        if self.content_bytes > MAX_CONTENT_BYTES {
            let limit = MAX_CONTENT_BYTES >> 20;
            return Err(Cause::new(format!("the PDF's pages unpack to more than {limit} MiB")));
        }
        Ok(content.into_owned())
    }

    fn run(
        &mut self,
        content: &[u8],
        resources: &Resources<'a>,
        mut state: State<'a>,
        depth: usize,
    ) -> Result<(), Cause> {
        let matrix = |numbers: [Number; 6]| Affine::new(numbers.map(|number| number.as_f64()));
        let mut saved = Vec::new();
        let mut operators = TypedIter::new(content);
        while let Some(operator) = operators.next() {
            match operator {
                Operator::SaveState(_) => saved.push(state.clone()),
                Operator::RestoreState(_) => state = saved.pop().unwrap_or(state),
                Operator::Transform(m) => state.transform *= matrix([m.0, m.1, m.2, m.3, m.4, m.5]),
                Operator::BeginText(_) => state.start_line(Affine::IDENTITY),
                Operator::SetTextMatrix(m) => {
                    state.start_line(matrix([m.0, m.1, m.2, m.3, m.4, m.5]))
                }
                Operator::CharacterSpacing(space) => state.character_space = space.0.as_f64(),
                Operator::WordSpacing(space) => state.word_space = space.0.as_f64(),
                Operator::HorizontalScaling(percent) => state.stretch = percent.0.as_f64() / 100.0,
                Operator::TextLeading(leading) => state.leading = leading.0.as_f64(),
                Operator::TextFont(font) => {
                    (state.font, state.size) = (self.font(resources, font.0), font.1.as_f64());
                }
                Operator::NextLine(by) => state.move_line(by.0.as_f64(), by.1.as_f64()),
                Operator::NextLineAndSetLeading(by) => {
                    state.leading = -by.1.as_f64();
                    state.move_line(by.0.as_f64(), by.1.as_f64());
                }
                Operator::NextLineUsingLeading(_) => state.move_line(0.0, -state.leading),
                Operator::ShowText(text) => self.show(&mut state, text.0),
                Operator::NextLineAndShowText(text) => {
                    state.move_line(0.0, -state.leading);
                    self.show(&mut state, text.0);
                }
                Operator::ShowTextWithParameters(text) => {
                    (state.word_space, state.character_space) = (text.0.as_f64(), text.1.as_f64());
                    state.move_line(0.0, -state.leading);
                    self.show(&mut state, text.2);
                }
                Operator::ShowTexts(parts) => self.show_kerned(&mut state, parts.0),
                Operator::BeginMarkedContent(_) => self.spans.push(None),
                Operator::BeginMarkedContentWithProperties(span) => {
                    self.spans.push(actual_text(span.1))
                }
                Operator::EndMarkedContent(_) => _ = self.spans.pop(),
                Operator::InlineImage(_) => self.has_picture = true,
                Operator::XObject(name) => {
                    if let Some(stream) = resources.get_x_object(name.0) {
                        self.call(&stream, resources, state.clone(), depth + 1)?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn call(
        &mut self,
        stream: &Stream<'a>,
        outer: &Resources<'a>,
        mut state: State<'a>,
        depth: usize,
    ) -> Result<(), Cause> {
        let dictionary = stream.dict();
        if dictionary.get::<Name<'_>>(SUBTYPE).is_none_or(|kind| &*kind != FORM) {
            self.has_picture = true;
            return Ok(());
        } else if depth > MAX_FORM_DEPTH {
            return Err(Cause::new(format!("the PDF nests forms more than {MAX_FORM_DEPTH} deep")));
        }
        state.transform *= dictionary.get::<[f64; 6]>(MATRIX).map_or(Affine::IDENTITY, Affine::new);
        let own = dictionary.get::<Dict<'a>>(RESOURCES).map(Resources::new);
        let content = self.unpack(stream)?;
        self.run(&content, own.as_ref().unwrap_or(outer), state, depth)
    }

    fn font(&self, resources: &Resources<'a>, name: &Name<'_>) -> Option<Font<'a>> {
        match resources.get_font(name) {
            Some(font) => self.fonts.font(&font, &self.standard_fonts, &self.character_maps),
            // As viewers do.
            None => self.fonts.standard_font(StandardFont::Helvetica, &self.standard_fonts),
        }
    }

    fn show_kerned(&mut self, state: &mut State<'a>, parts: &Array<'_>) {
        for part in parts.iter::<Object<'_>>() {
            match part {
                Object::String(text) => self.show(state, &text),
                Object::Number(back) => {
                    state.advance(-back.as_f64() / f64::from(UNITS_PER_EM) * state.size);
                }
                _ => {}
            }
        }
    }

    fn show(&mut self, state: &mut State<'a>, text: &object::String<'_>) {
        let (bytes, mut offset) = (text.as_bytes(), 0);
        let Some(font) = state.font.clone() else { return self.unknown_glyphs += bytes.len() };
        while offset < bytes.len() && self.glyphs.len() <= MAX_PAGE_GLYPHS {
            let (code, length) = font.read_code(bytes, offset);
            offset += length.max(1);
            let advance = font.code_advance(code) / f64::from(UNITS_PER_EM) * state.size;
            let width = if font.is_horizontal() { advance.x } else { advance.y };
            let place = state.transform * state.text;
            let start = place * Point::ZERO;
            let forward = state.step(state.size.copysign(if font.is_horizontal() {
                state.size
            } else {
                -1.0
            }));
            let characters = self.characters(&font, code);
            self.glyphs.push(Glyph {
                characters,
                start,
                end: place * state.step(width + state.character_space.min(0.0)).to_point(),
                direction: (place * forward.to_point() - start).normalize(),
                size: (place * Point::new(0.0, state.size) - start).length(),
            });
            let word_space = if (code, length) == (32, 1) { state.word_space } else { 0.0 };
            state.advance(width + state.character_space + word_space);
        }
    }

    fn characters(&mut self, font: &Font<'a>, code: u32) -> String {
        if let Some(actual) = self.spans.last_mut().and_then(Option::as_mut) {
            return std::mem::take(actual);
        }
        let known = match font.glyph(font.map_code(code), code) {
            FontGlyph::Outline(glyph) => glyph.as_unicode(),
            FontGlyph::Type3(glyph) => glyph.as_unicode(),
        };
        match known {
            Some(BfString::String(characters)) => characters,
            Some(BfString::Char(character)) if character != '\0' => character.into(),
            _ => {
                self.unknown_glyphs += 1;
                char::REPLACEMENT_CHARACTER.into()
            }
        }
    }
}

fn actual_text(properties: &Object<'_>) -> Option<String> {
    let Object::Dict(properties) = properties else { return None };
    Some(text_string(properties.get::<object::String<'_>>("ActualText")?.as_bytes()))
}
