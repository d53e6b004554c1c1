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
    if number >= COUNT as u64 {
        return number.into();
    }
    let end = (number as usize + 1) * WIDTH;
    let len = number.max(1).ilog10() as usize + 1;
    HeaderValue::from_static(&PADDED[end - len..end])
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
