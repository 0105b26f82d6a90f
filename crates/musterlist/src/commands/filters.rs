//! The filters that both a list and a quick-join take.

use musterlist_client::{Family, Operator, Query};

#[derive(clap::Args)]
pub(super) struct MatchFilters {
    /// Only this version; on the LAN, its first two numbers
    #[arg(long, value_name = "VERSION")]
    game_version: Option<String>,
    /// Only servers that the operator has given this tag, such as official
    #[arg(long, value_name = "TAG")]
    tag: Option<String>,
    /// Only servers with an IPv4, or an IPv6, address
    #[arg(long, value_name = "4|6")]
    family: Option<Family>,
    /// A condition on meta: =, !=, <, <=, >, >=, ~ (contains) or 'KEY in A,B' (repeatable)
    #[arg(long = "where", value_name = "CONDITION", value_parser = condition)]
    pub(super) conditions: Vec<(String, Operator, String)>,
    /// Only servers within this round trip, which is measured first
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub(super) max_latency: Option<u32>,
}

impl MatchFilters {
    pub(super) fn query(&self) -> Query {
        let mut query = Query::new()
            .tag(self.tag.as_deref().unwrap_or_default())
            .version(self.game_version.as_deref().unwrap_or_default());
        query.family = self.family;
        query.max_latency_ms = self.max_latency;
        for (key, operator, operand) in &self.conditions {
            query = query.meta(key, *operator, operand);
        }
        query
    }
}

fn condition(text: &str) -> Result<(String, Operator, String), &'static str> {
    use Operator::{Contains, Eq, Ge, Gt, In, Le, Lt, Ne};
    // Of two signs that start at one place, the longer comes first.
    let signs = [
        (">=", Ge),
        ("<=", Le),
        ("!=", Ne),
        ("==", Eq),
        ("~=", Contains),
        ("=", Eq),
        (">", Gt),
        ("<", Lt),
        ("~", Contains),
        (" in ", In),
    ];
    let splits =
        signs.iter().filter_map(|&(sign, operator)| Some((text.split_once(sign)?, operator)));
    let first = splits.min_by_key(|((key, _), _)| key.len());
    let ((key, operand), operator) = first
        .filter(|((key, _), _)| !key.trim().is_empty())
        .ok_or("expected a condition such as 'wave>=5', 'map~coast' or 'mode in duel,ctf'")?;
    let (key, operand) = (key.trim(), operand.trim());
    if matches!(key, "players" | "maxPlayers") {
        return Err("conditions are on meta: use --has-slots or --sort, or write meta.players");
    }
    if matches!(operator, Ge | Le | Gt | Lt) && !operand.parse().is_ok_and(f64::is_finite) {
        return Err("<, <=, > and >= compare numbers only");
    }
    Ok((key.strip_prefix("meta.").unwrap_or(key).to_owned(), operator, operand.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_splits_at_its_first_sign() {
        for (text, key, operator, operand) in [
            ("wave>=5", "wave", Operator::Ge, "5"),
            (" meta.wave < -1 ", "wave", Operator::Lt, "-1"),
            ("motd=a>=b in c", "motd", Operator::Eq, "a>=b in c"),
            ("map!=", "map", Operator::Ne, ""),
            ("mode in duel,a=b", "mode", Operator::In, "duel,a=b"),
        ] {
            assert_eq!(condition(text), Ok((key.into(), operator, operand.into())));
        }
        for text in ["wave", "=5", "wave>high", "players>0"] {
            assert!(condition(text).is_err(), "{text}");
        }
    }
}
