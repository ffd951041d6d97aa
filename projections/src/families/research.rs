//! Sources, passages, citations and notebooks.

use docket_contracts::Id;
use docket_contracts::log::Family;
use docket_contracts::research::{Citation, Notebook, Passage, Source};

use super::kept::{Holder, Kind, Label};

impl Kind for Source {
    const FAMILY: Family = Family::Research;
    const TYPE: &str = "source.changed";

    fn holder<'a>(&'a self, _: &'a Id) -> Holder<'a> {
        Holder::Owner
    }
}

impl Kind for Passage {
    const FAMILY: Family = Family::Research;
    const TYPE: &str = "passage.changed";

    fn holder<'a>(&'a self, _: &'a Id) -> Holder<'a> {
        Holder::Owner
    }

    fn labels(&self) -> impl Iterator<Item = Label<'_>> {
        [Label::From(&self.source_id)].into_iter()
    }
}

impl Kind for Citation {
    const FAMILY: Family = Family::Research;
    const TYPE: &str = "citation.changed";

    fn holder<'a>(&'a self, _: &'a Id) -> Holder<'a> {
        Holder::Conversation(&self.conversation_id)
    }

    fn labels(&self) -> impl Iterator<Item = Label<'_>> {
        [Label::Conversation(&self.conversation_id)].into_iter()
    }
}

impl Kind for Notebook {
    const FAMILY: Family = Family::Research;
    const TYPE: &str = "notebook.changed";

    fn holder<'a>(&'a self, _: &'a Id) -> Holder<'a> {
        self.conversation_id.as_ref().map_or(Holder::Owner, Holder::Conversation)
    }

    fn labels(&self) -> impl Iterator<Item = Label<'_>> {
        self.conversation_id.as_deref().map(Label::Conversation).into_iter()
    }
}
