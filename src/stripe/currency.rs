//! Amounts as Stripe writes them: whole numbers of a currency's smallest unit.

const NO_DECIMALS: [&str; 15] =
    ["BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF", "VND", "VUV", "XAF", "XOF", "XPF"];
/// These have no decimals either, but Stripe still writes them with two zeros.
const TWO_ZEROS: [&str; 2] = ["ISK", "UGX"];
const THREE_DECIMALS: [&str; 5] = ["BHD", "JOD", "KWD", "OMR", "TND"];

/// `total` has two decimal places, as in a quote or a statement. A currency with none rounds it half up.
pub fn smallest_units(total: &str, currency: &str) -> Option<i64> {
    let hundredths: i64 = total.replace('.', "").parse().ok()?;
    let whole = hundredths.checked_add(50)? / 100;
    match decimals(currency) {
        0 => Some(whole),
        3 => hundredths.checked_mul(10),
        _ if is_among(&TWO_ZEROS, currency) => Some(whole * 100),
        _ => Some(hundredths),
    }
}

/// Like `7.50 USD`.
pub fn display(amount: i64, currency: &str) -> String {
    let (places, code) = (decimals(currency), currency.to_ascii_uppercase());
    let one = 10_i64.pow(places);
    match places as usize {
        0 => format!("{amount} {code}"),
        places => format!("{}.{:0places$} {code}", amount / one, amount % one),
    }
}

fn decimals(currency: &str) -> u32 {
    match currency {
        _ if is_among(&NO_DECIMALS, currency) => 0,
        _ if is_among(&THREE_DECIMALS, currency) => 3,
        _ => 2,
    }
}

fn is_among(codes: &[&str], currency: &str) -> bool {
    codes.iter().any(|code| code.eq_ignore_ascii_case(currency))
}
