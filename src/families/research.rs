//! HUX-08: the rules of sources, passages, citations and notebooks. Their operations are those of `kept`.

use docket_contracts::activity::ServerKind;
use docket_contracts::cards::Card;
use docket_contracts::kept::Kept;
use docket_contracts::research::*;
use docket_contracts::{Code, Error, Id};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::json;

use super::activity;
use super::kept::records::check_reference;
use super::kept::{Document, Shelf};
use crate::operation::{Access, Decision, Descriptor, Method, Reach};

const MOST_REFERENCES: usize = 1000;

const fn route(action: &'static str, method: Method, path: &'static str, help: &'static str) -> Descriptor {
    Descriptor::new(action, method, path, Access::TrustedHop(Reach::Owner)).card(Card::Research).help(help)
}

const fn create(action: &'static str, path: &'static str, reach: Reach, help: &'static str) -> Descriptor {
    Descriptor { access: Access::AnyHop(reach), ..route(action, Method::Post, path, help) }
}

/// Those that it had before may stay, though they have been erased since.
fn check_references<K: Shelf>(
    field: &str,
    ids: &[Id],
    before: Option<&Vec<Id>>,
    decision: &Decision,
) -> Result<(), Error> {
    if ids.len() > MOST_REFERENCES {
        let problem = format!("it is over the limit of {MOST_REFERENCES} ids");
        return Err(Code::Unprocessable.at(field, problem).with("limit", MOST_REFERENCES));
    }
    let before: foldhash::HashSet<_> = before.into_iter().flatten().collect();
    ids.iter().filter(|id| !before.contains(id)).try_for_each(|id| check_reference::<K>(field, id, decision))
}

/// Without what does not tell two pages apart: an anchor, tracking parameters, a last slash.
fn normalised(url: &str) -> String {
    let (url, fragment) = url.trim().split_once('#').unwrap_or((url.trim(), ""));
    let route = if fragment.starts_with(['/', '!']) { fragment } else { "" };
    // Browsers show these as they are, though after its host a URL may have them only escaped.
    const LOOSE: &AsciiSet =
        &CONTROLS.add(b' ').add(b'"').add(b'[').add(b']').add(b'^').add(b'{').add(b'|').add(b'}');
    let (origin, rest) = url.split_at(url.match_indices(['/', '?']).nth(2).map_or(url.len(), |(at, _)| at));
    let url = format!("{origin}{}", utf8_percent_encode(rest, LOOSE));
    let url = fluent_uri::Iri::parse(&*url).map_or(url.clone(), |parsed| parsed.normalize().into_string());
    let (page, query) = url.split_once('?').unwrap_or((&url, ""));
    let tracks = |pair: &str| ["utm_", "fbclid=", "gclid="].iter().any(|start| pair.starts_with(start));
    let mut pairs: Vec<_> = query.split('&').filter(|pair| !pair.is_empty() && !tracks(pair)).collect();
    pairs.sort_by_key(|pair| pair.split('=').next());
    format!("{}?{}#{route}", page.trim_end_matches('/'), pairs.join("&"))
}

impl Shelf for Source {
    type Text = SourceText;
    const NAME: &str = "source";
    const GET: Descriptor = route("sources.get", Method::Get, "/hux/v1/sources/{id}", "Gives a source.");
    const LIST: Descriptor =
        route("sources.list", Method::Get, "/hux/v1/sources", "Lists sources, oldest first.");
}

impl Document for Source {
    const ID_PREFIX: &str = "src";
    const CREATE: Descriptor = create(
        "sources.create",
        "/hux/v1/sources",
        Reach::Owner,
        "Adds a source, or gives the one with the same dedupe key.",
    );
    const PATCH: Descriptor =
        route("sources.patch", Method::Patch, "/hux/v1/sources/{id}", "Changes a source.");
    const FIXED: &[&str] = &["dedupe_key"];

    fn dedupe_key(&self, text: &SourceText) -> Option<String> {
        text.dedupe_key
            .as_ref()
            .map(|key| key.0.clone())
            .or_else(|| text.url.as_ref().map(|url| normalised(&url.0)))
    }
}

impl Shelf for Passage {
    type Text = PassageText;
    const NAME: &str = "passage";
    const GET: Descriptor = route("passages.get", Method::Get, "/hux/v1/passages/{id}", "Gives a passage.");
    const LIST: Descriptor =
        route("passages.list", Method::Get, "/hux/v1/passages", "Lists passages, oldest first.");
    const FILTERS: &[&str] = &["source_id"];
}

impl Document for Passage {
    const ID_PREFIX: &str = "psg";
    const CREATE: Descriptor = create(
        "passages.create",
        "/hux/v1/passages",
        Reach::Owner,
        "Adds a passage, or gives the one with the same dedupe key.",
    );
    const PATCH: Descriptor =
        route("passages.patch", Method::Patch, "/hux/v1/passages/{id}", "Changes a passage.");
    const FIXED: &[&str] = &["source_id", "dedupe_key"];

    fn check(&self, _: Option<&Self>, decision: &Decision) -> Result<(), Error> {
        check_reference::<Source>("source_id", &self.source_id, decision)
    }

    fn dedupe_key(&self, text: &PassageText) -> Option<String> {
        let by_text = || format!("{}\n{}", self.source_id, text.text.0);
        Some(text.dedupe_key.as_ref().map_or_else(by_text, |key| key.0.clone()))
    }
}

impl Shelf for Citation {
    type Text = CitationText;
    const NAME: &str = "citation";
    const GET: Descriptor =
        route("citations.get", Method::Get, "/hux/v1/citations/{id}", "Gives a citation.");
    const LIST: Descriptor =
        route("citations.list", Method::Get, "/hux/v1/citations", "Lists citations, oldest first.");
    const FILTERS: &[&str] = &["conversation_id"];
}

impl Document for Citation {
    const ID_PREFIX: &str = "cit";
    const CREATE: Descriptor = create(
        "citations.create",
        "/hux/v1/citations",
        Reach::Conversation,
        "Ties a message's claim to passages.",
    );
    const PATCH: Descriptor =
        route("citations.patch", Method::Patch, "/hux/v1/citations/{id}", "Changes a citation.");
    const FIXED: &[&str] = &["conversation_id", "message_id", "dedupe_key"];

    fn check(&self, before: Option<&Self>, decision: &Decision) -> Result<(), Error> {
        if self.passage_ids.is_empty() && self.support != Support::Unverified {
            return Err(Code::Unprocessable.at("passage_ids", "only an unverified claim may have none"));
        }
        check_references::<Passage>(
            "passage_ids",
            &self.passage_ids,
            before.map(|it| &it.passage_ids),
            decision,
        )
    }

    fn dedupe_key(&self, text: &CitationText) -> Option<String> {
        text.dedupe_key.as_ref().map(|key| key.0.clone())
    }

    fn created(Kept { id, facts, .. }: &Kept<Self>, decision: &mut Decision) -> Result<(), Error> {
        let detail = json!({"citation_id": id, "message_id": facts.message_id});
        let (author, about) = (&decision.caller.author, (&facts.conversation_id, None));
        activity::announce(decision.transaction, author, about, ServerKind::CitationAttached, detail)
    }
}

impl Shelf for Notebook {
    type Text = NotebookText;
    const NAME: &str = "notebook";
    const GET: Descriptor =
        route("notebooks.get", Method::Get, "/hux/v1/notebooks/{id}", "Gives a notebook.");
    const LIST: Descriptor =
        route("notebooks.list", Method::Get, "/hux/v1/notebooks", "Lists notebooks, oldest first.");
    const FILTERS: &[&str] = &["conversation_id"];
}

impl Document for Notebook {
    const ID_PREFIX: &str = "nb";
    const CREATE: Descriptor = create(
        "notebooks.create",
        "/hux/v1/notebooks",
        Reach::Conversation,
        "Opens a notebook on a question.",
    );
    const PATCH: Descriptor =
        route("notebooks.patch", Method::Patch, "/hux/v1/notebooks/{id}", "Changes a notebook.");
    const FIXED: &[&str] = &["conversation_id"];

    fn check(&self, before: Option<&Self>, decision: &Decision) -> Result<(), Error> {
        check_references::<Source>(
            "source_ids",
            &self.source_ids,
            before.map(|it| &it.source_ids),
            decision,
        )?;
        check_references::<Citation>(
            "citation_ids",
            &self.citation_ids,
            before.map(|it| &it.citation_ids),
            decision,
        )
    }
}
