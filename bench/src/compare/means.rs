//! What a table's rows come to, for each thread count by itself.

use std::io::{self, Write};

use super::row::Row;
use crate::contender::Contender;
use crate::workload::THREADS;

pub(super) fn write(out: &mut impl Write, peers: &[Contender], rows: &[Row]) -> io::Result<()> {
    for threads in THREADS {
        let rows = Vec::from_iter(rows.iter().filter(|row| row.mean_for == Some(threads)));
        let means = Vec::from_iter(peers.iter().filter_map(|&peer| {
            let leads: Vec<_> =
                rows.iter().map(|row| row.lead_over(peer)).collect::<Option<_>>()?;
            let least = leads.iter().copied().reduce(f64::min)?;
            let mean = (leads.iter().map(|lead| lead.ln()).sum::<f64>() / leads.len() as f64).exp();
            Some(format!("{mean:.2}x ({least:.2}x) {peer}"))
        }));
        if !means.is_empty() {
            let (count, means) = (rows.len(), means.join(", "));
            writeln!(
                out,
                "\nGeometric mean (and least) of {count} keyed `{threads}t` rows: {means}."
            )?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Contender::{Governor, RateNet, Ratecore};
    use super::*;

    #[test]
    fn thread_counts_are_never_blended() -> io::Result<()> {
        let rows = [(Some(1), 2.0), (Some(1), 8.0), (Some(2), 3.0), (None, 99.0)].map(
            |(mean_for, peer)| Row {
                name: String::new(),
                unit: "ns",
                mean_for,
                figures: [(Ratecore, 1.0), (Governor, peer)].into(),
            },
        );
        let mut out = Vec::new();
        write(&mut out, &[Governor, RateNet], &rows)?;
        let expected = "
Geometric mean (and least) of 2 keyed `1t` rows: 4.00x (2.00x) governor.

Geometric mean (and least) of 1 keyed `2t` rows: 3.00x (3.00x) governor.
";
        assert_eq!(String::from_utf8_lossy(&out), expected);
        Ok(())
    }
}
