//! Cards: the feature flags of the HUX contract.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde::Deserialize;

vocabulary! {
    Card {
        Activity = "HUX-01",
        Memory = "HUX-02",
        Projects = "HUX-03",
        Artifacts = "HUX-04",
        Autonomy = "HUX-05",
        Reserved06 = "HUX-06",
        Reserved07 = "HUX-07",
        Research = "HUX-08",
        Reserved09 = "HUX-09",
        Privacy = "HUX-10",
        Foundation = "HUX-11",
        Reserved12 = "HUX-12",
    }
}

impl Card {
    pub const fn requires(self) -> &'static [Card] {
        match self {
            Self::Activity | Self::Privacy | Self::Projects => &[Self::Foundation],
            Self::Memory => &[Self::Privacy],
            Self::Artifacts => &[Self::Projects],
            Self::Autonomy | Self::Research => &[Self::Activity],
            _ => &[],
        }
    }

    /// Declared by the contract, with no routes.
    pub const fn is_reserved(self) -> bool {
        matches!(self, Self::Reserved06 | Self::Reserved07 | Self::Reserved09 | Self::Reserved12)
    }
}

/// The cards that an operator has named: `all`, or a list with commas.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Written")]
pub struct Cards(BTreeSet<Card>);

impl Cards {
    pub fn all() -> Self {
        Self(Card::ALL.iter().copied().collect())
    }

    pub fn is_on(&self, card: Card) -> bool {
        !card.is_reserved() && self.first_missing(card).is_none()
    }

    /// The card itself or the one beneath it that keeps it off.
    pub fn first_missing(&self, card: Card) -> Option<Card> {
        if !self.0.contains(&card) {
            return Some(card);
        }
        card.requires().iter().find_map(|needed| self.first_missing(*needed))
    }
}

impl FromStr for Cards {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut cards = BTreeSet::new();
        for name in list.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            match name.to_ascii_uppercase().as_str() {
                "ALL" => cards.extend(Card::ALL),
                upper => cards.extend([upper
                    .parse::<Card>()
                    .map_err(|rule| format!("card {name:?} {rule}, or all"))?]),
            }
        }
        Ok(Self(cards))
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "cards must be \"all\" or a list such as [\"HUX-11\", \"HUX-01\"]")]
enum Written {
    Text(String),
    List(Vec<String>),
}

impl TryFrom<Written> for Cards {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        match written {
            Written::Text(list) => list.parse(),
            Written::List(names) => names.join(",").parse(),
        }
    }
}
