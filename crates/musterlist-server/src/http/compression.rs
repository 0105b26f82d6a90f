//! Gzip, for those who ask for it.

use std::cell::RefCell;

use axum::http::{HeaderMap, header};
use libdeflater::{CompressionLvl, Compressor};

pub(super) fn accepts_gzip(headers: &HeaderMap) -> bool {
    let lines = headers.get_all(header::ACCEPT_ENCODING).into_iter();
    lines.flat_map(|line| line.to_str()).flat_map(|line| line.split(',')).any(|coding| {
        let (name, weight) = coding.split_once(';').unwrap_or((coding, ""));
        let weight = weight.split_once('=').and_then(|(_, q)| q.trim().parse::<f32>().ok());
        name.trim().eq_ignore_ascii_case("gzip") && weight != Some(0.0)
    })
}

pub(super) fn gzip(plain: &[u8]) -> Vec<u8> {
    thread_local! {
        static COMPRESSOR: RefCell<Compressor> =
            RefCell::new(Compressor::new(CompressionLvl::new(1).unwrap_or_default()));
    }
    COMPRESSOR.with_borrow_mut(|compressor| gzip_with(compressor, plain))
}

pub(super) fn gzip_with(compressor: &mut Compressor, plain: &[u8]) -> Vec<u8> {
    let mut zipped = vec![0; compressor.gzip_compress_bound(plain.len())];
    let length = compressor.gzip_compress(plain, &mut zipped).expect("the bound is enough");
    zipped.truncate(length);
    zipped
}
