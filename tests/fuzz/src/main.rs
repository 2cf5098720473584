#![no_main]

use std::sync::LazyLock;

static CHECK: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
        Ok("config") => tidemark_fuzz::config::check,
        Ok("json") => tidemark_fuzz::json::check,
        Ok("unwrap") => tidemark_fuzz::unwrap::check,
        Ok("values") => tidemark_fuzz::values::check,
        _ => panic!("set FUZZ_TARGET to config, json, unwrap or values"),
    });

libfuzzer_sys::fuzz_target!(|input: &[u8]| CHECK(input));
