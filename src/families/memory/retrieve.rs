use docket_contracts::autonomy::PolicyScope;
use docket_contracts::kept::Shown;
use docket_contracts::log::Family;
use docket_contracts::memory::{Memory, MemoryText, RetrieveQuery};
use docket_contracts::page::Page;
use docket_contracts::{Error, Id};
use docket_projections::conversations::project_of;

use super::rules;
use crate::families::kept::page_of;
use crate::operation::*;
use crate::search::Within;

pub struct RetrieveMemories {
    query: RetrieveQuery,
    found: Result<Vec<Id>, Error>,
}

impl Operation for RetrieveMemories {
    const DESCRIPTOR: Descriptor =
        rules::route("memory.retrieve", Method::Get, "/hux/v1/memory/retrieve", Access::AnyHop(Reach::Owner))
            .help("Searches the active, retrievable memories, and gives the best matches first.");

    type Params = RetrieveQuery;
    type Body = ();
    /// The id and position of each.
    type Outcome = Page<(String, u64)>;
    type Reply = Rendered<Page<Shown<Memory, MemoryText>>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self { query: input.params, found: Ok(Vec::new()) })
    }

    async fn prepare(&mut self, caller: &Caller, reading: &Reading) {
        self.found = search(&self.query, caller, reading).await;
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        // The index only suggests. One may have been forgotten since it was asked.
        let now = decision.transaction.now();
        page_of(self.found?, (self.query.limit, None), decision, |it: &Memory| it.is_retrievable(now))
    }

    async fn present(page: Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshots(Family::Memory, page).await
    }
}

async fn search(
    RetrieveQuery { q, scope, limit }: &RetrieveQuery,
    caller: &Caller,
    reading: &Reading,
) -> Result<Vec<Id>, Error> {
    let (store, owner, now) = (reading.store(), caller.identity(), reading.store().now());
    let conversation = scope.as_ref().and_then(PolicyScope::conversation);
    let project =
        conversation.map(|id| store.peek(|views| project_of(owner, id, views))).transpose()?.flatten();
    let mut scopes = vec![scope.clone()];
    scopes.extend(project.map(|id| Some(PolicyScope::of_project(&id))));
    scopes.extend(scope.iter().map(|_| Some(PolicyScope::global())));
    scopes.dedup();
    let within = Within { scopes: &scopes, now };
    let found = reading.services.search.ask(store, owner, |index| {
        match q.as_deref().filter(|q| !q.trim().is_empty()) {
            Some(question) => index.search(question, &within, limit.get()),
            None => index.newest(&within, limit.get()),
        }
    });
    Ok(found.await?)
}
