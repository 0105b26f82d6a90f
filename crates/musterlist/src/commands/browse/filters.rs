//! The flags that make a query.

use musterlist_client::{Family, Operator, Query, Sort, SortField};

#[derive(clap::Args)]
#[command(next_help_heading = "Filters and order")]
pub(super) struct Filters {
    /// Only names with all these words, whatever their case and accents; or a server's id or address
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
    /// Only this version; on the LAN, its first two numbers
    #[arg(long, value_name = "VERSION")]
    game_version: Option<String>,
    /// Only servers with a free slot
    #[arg(long)]
    has_slots: bool,
    /// Only servers with room for a party of this many
    #[arg(long, value_name = "N")]
    min_free_slots: Option<u32>,
    /// Only servers that the operator has given this tag, such as official
    #[arg(long, value_name = "TAG")]
    tag: Option<String>,
    /// Only servers with an IPv4, or an IPv6, address
    #[arg(long, value_name = "4|6")]
    family: Option<Family>,
    /// A condition on meta: =, !=, <, <=, >, >=, ~ (contains) or 'KEY in A,B' (repeatable)
    #[arg(long = "where", value_name = "CONDITION", value_parser = condition)]
    conditions: Vec<(String, Operator, String)>,
    /// Only these servers, wherever they are now
    #[arg(long, value_name = "ID,...", value_delimiter = ',')]
    ids: Option<Vec<String>>,
    /// Only servers within this round trip, which is measured first
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    max_latency: Option<u32>,
    /// players, name, latency, updatedAt, serverId or meta.KEY; with - in front, descending
    #[arg(long, value_name = "FIELD", default_value = "-players", allow_hyphen_values = true)]
    sort: Sort,
    /// At most this many rows [default: 100 from the service, and all on the LAN]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Every match, however many pages that takes
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

impl Filters {
    pub(super) fn query(&self) -> Query {
        let mut query = Query::new()
            .q(self.search.as_deref().unwrap_or_default())
            .tag(self.tag.as_deref().unwrap_or_default())
            .min_free_slots(self.min_free_slots.unwrap_or_default())
            .version(self.game_version.as_deref().unwrap_or_default())
            .limit(self.limit.unwrap_or(Query::DEFAULT_LIMIT))
            .sort(self.sort.clone());
        if let Some(ids) = &self.ids {
            query = query.ids(ids);
        }
        query.has_slots = self.has_slots.then_some(true);
        query.family = self.family;
        query.max_latency_ms = self.max_latency;
        for (key, operator, operand) in &self.conditions {
            query = query.meta(key, *operator, operand);
        }
        query
    }

    pub(super) fn most_rows(&self) -> usize {
        self.limit.map_or(usize::MAX, |limit| limit as usize)
    }

    pub(super) fn needs_every_page(&self) -> bool {
        self.all || self.limit > Some(Query::MAX_LIMIT)
    }

    pub(super) fn needs_latency(&self) -> bool {
        self.max_latency.is_some() || self.sort.field == SortField::Latency
    }

    /// The meta keys that were asked about, which the table then shows.
    pub(super) fn meta_keys(&self) -> Vec<&str> {
        let mut keys: Vec<&str> = self.conditions.iter().map(|(key, ..)| key.as_str()).collect();
        if let SortField::Meta(key) = &self.sort.field {
            keys.push(key);
        }
        keys.sort_unstable();
        keys.dedup();
        keys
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
