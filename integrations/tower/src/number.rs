//! Whole numbers as header values.

use http::HeaderValue;

const WIDTH: usize = 4;
const COUNT: usize = 10_usize.pow(WIDTH as u32);

/// `0000`, `0001` and so on to `9999`, end to end.
static PADDED: &str = match str::from_utf8(&padded()) {
    Ok(text) => text,
    Err(_) => unreachable!(),
};

const fn padded() -> [u8; COUNT * WIDTH] {
    let mut digits = [0; COUNT * WIDTH];
    let mut at = 0;
    while at < digits.len() {
        let place = 10_usize.pow((WIDTH - 1 - at % WIDTH) as u32);
        digits[at] = b'0' + (at / WIDTH / place % 10) as u8;
        at += 1;
    }
    digits
}

/// `HeaderValue::from` allocates. Most limits and waits are small enough to borrow their text.
#[inline]
pub(crate) fn header_value(number: u64) -> HeaderValue {
    // With its length known, checking that the text is fit for a header takes no loop.
    #[inline(always)]
    fn digits(number: u64, len: usize) -> HeaderValue {
        let end = (number as usize + 1) * WIDTH;
        HeaderValue::from_static(&PADDED[end - len..end])
    }
    match number {
        0..10 => digits(number, 1),
        10..100 => digits(number, 2),
        100..1_000 => digits(number, 3),
        1_000..10_000 => digits(number, 4),
        _ => number.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_reads_as_it_prints() {
        for number in (0..=COUNT as u64).chain([u64::MAX]) {
            assert_eq!(header_value(number), number.to_string());
        }
    }
}
