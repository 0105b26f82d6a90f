//! What a condition on a meta value means.

use std::cmp::Ordering;

use crate::{Folded, text};

/// How a meta value is compared with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// The texts are equal, in any letter case.
    Eq,
    /// Two numbers differ in value, or anything else differs in text.
    Ne,
    /// Both are numbers, and the value is greater.
    Gt,
    /// Both are numbers, and the value is greater or equal.
    Ge,
    /// Both are numbers, and the value is less.
    Lt,
    /// Both are numbers, and the value is less or equal.
    Le,
    /// The text contains the operand, in any letter case.
    Contains,
    /// `Eq` holds for one member of the comma-separated operand.
    In,
}

impl Operator {
    const ALL: [Self; 8] =
        [Self::Eq, Self::Ne, Self::Gt, Self::Ge, Self::Lt, Self::Le, Self::Contains, Self::In];

    /// The operator that a URL calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|operator| operator.name() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Eq => "eq",
            Self::Ne => "ne",
            Self::Gt => "gt",
            Self::Ge => "ge",
            Self::Lt => "lt",
            Self::Le => "le",
            Self::Contains => "contains",
            Self::In => "in",
        }
    }
}

/// All that conditions and orders need to know of a meta value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparable<'a> {
    /// The value's text, case-folded.
    pub folded: &'a str,
    /// What that text is worth, if it is a number. Never `-0`.
    pub number: Option<f64>,
    /// Whether it is a JSON number written with a point or an exponent.
    pub is_float: bool,
}

impl<'a> Comparable<'a> {
    /// The value whose case-folded text is `folded`.
    pub fn new(folded: &'a str, is_float: bool) -> Self {
        Self { folded, number: text::decimal(folded), is_float }
    }
}

/// One `meta.KEY[OP]=OPERAND`.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    key: String,
    operator: Operator,
    operand: Folded,
    number: Option<f64>,
    equal_texts: Vec<String>,
    equal_floats: Vec<f64>,
}

impl Condition {
    /// The condition that `key` compares with `operand` by `operator`.
    pub fn new(key: &str, operator: Operator, operand: &str) -> Self {
        let operand = Folded::new(operand);
        let mut equal_texts: Vec<String> = match operator {
            Operator::Eq => vec![operand.to_string()],
            Operator::In => super::members(&operand).map(str::to_owned).collect(),
            _ => Vec::new(),
        };
        equal_texts.sort_unstable();
        equal_texts.dedup();
        let mut equal_floats: Vec<f64> =
            equal_texts.iter().filter_map(|text| as_javascript_prints(text)).collect();
        equal_floats.sort_unstable_by(f64::total_cmp);
        let number = text::decimal(&operand);
        Self { key: key.to_owned(), operator, operand, number, equal_texts, equal_floats }
    }

    /// Whether a server with `value` under our key matches. One with no comparable value never does.
    #[inline]
    pub fn holds(&self, value: Comparable<'_>) -> bool {
        let numeric = || value.number?.partial_cmp(&self.number?);
        match self.operator {
            Operator::Eq | Operator::In => self.equals(value),
            Operator::Ne => {
                numeric().map_or_else(|| value.folded != &*self.operand, Ordering::is_ne)
            }
            Operator::Gt => numeric().is_some_and(Ordering::is_gt),
            Operator::Ge => numeric().is_some_and(Ordering::is_ge),
            Operator::Lt => numeric().is_some_and(Ordering::is_lt),
            Operator::Le => numeric().is_some_and(Ordering::is_le),
            Operator::Contains => value.folded.contains(&*self.operand),
        }
    }

    fn equals(&self, value: Comparable<'_>) -> bool {
        self.equal_texts.binary_search_by(|text| text.as_str().cmp(value.folded)).is_ok()
            || value.number.filter(|_| value.is_float).is_some_and(|number| {
                self.equal_floats.binary_search_by(|float| float.total_cmp(&number)).is_ok()
            })
    }

    /// The meta key.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The operator.
    pub fn operator(&self) -> Operator {
        self.operator
    }

    /// The operand, case-folded.
    pub fn operand(&self) -> &str {
        &self.operand
    }

    /// For `eq` and `in`: the folded texts that match, sorted. Each may also match a float of its
    /// value, since C# and Godot write the double 2 as `2.0` in JSON but as `2` in a query.
    pub fn equal_texts(&self) -> &[String] {
        &self.equal_texts
    }

    pub(super) fn parameter(&self) -> String {
        match self.operator {
            Operator::Eq if !self.key.ends_with(']') => format!("meta.{}", self.key),
            operator => format!("meta.{}[{}]", self.key, operator.name()),
        }
    }
}

/// The number for which JavaScript prints exactly `text`.
fn as_javascript_prints(text: &str) -> Option<f64> {
    text::decimal(text).filter(|&number| ryu_js::Buffer::new().format(number) == text)
}
