//! Every operation that Docket has. Routing, `/capabilities` and `/openapi.json` are read off this.

use docket_contracts::artifacts::Artifact;
use docket_contracts::memory::Memory;
use docket_contracts::projects::Project;
use docket_contracts::research::{Citation, Notebook, Passage, Source};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::execute::{self, Execute};
use crate::families::kept::{Amend, Create, Document, Get, List, Patch};
use crate::families::{
    access, activity, artifacts, autonomy, foundation, log, memory, privacy, projects, repo,
};
use crate::operation::{Descriptor, Media, Method, Operation, Reply};

pub struct Catalog(pub Vec<Entry>);

impl Catalog {
    pub fn standard() -> Self {
        let documents = [
            Entry::of_document::<Project>(),
            Entry::of_document::<Source>(),
            Entry::of_document::<Passage>(),
            Entry::of_document::<Citation>(),
            Entry::of_document::<Notebook>(),
        ];
        let others = [
            Entry::query::<foundation::GetCapabilities>(),
            Entry::query::<foundation::GetManifest>(),
            Entry::query::<foundation::ListAudit>(),
            Entry::command::<activity::AppendEvent>(),
            Entry::command::<activity::AppendEvents>(),
            Entry::query::<activity::ListEvents>(),
            Entry::query::<activity::StreamConversation>(),
            Entry::query::<activity::StreamOwner>(),
            Entry::command::<autonomy::PutPolicy>(),
            Entry::query::<autonomy::GetPolicy>(),
            Entry::query::<autonomy::GetRules>(),
            Entry::command::<autonomy::RequestApproval>(),
            Entry::query::<autonomy::ListApprovals>(),
            Entry::query::<autonomy::GetApproval>(),
            Entry::query::<autonomy::StreamApprovals>(),
            Entry::command::<autonomy::DecideApproval>(),
            Entry::command::<autonomy::Gate>(),
            Entry::command::<autonomy::ReportUsage>(),
            Entry::query::<autonomy::GetBudget>(),
            Entry::command::<autonomy::StopRun>(),
            Entry::query::<autonomy::GetReceipt>(),
            Entry::query::<autonomy::ListRuns>(),
            Entry::query::<autonomy::GetRun>(),
            Entry::command::<autonomy::PutCeiling>(),
            Entry::query::<autonomy::GetCeiling>(),
            Entry::command::<memory::Remember>(),
            Entry::query::<memory::ListMemories>(),
            Entry::query::<Get<Memory>>(),
            Entry::query::<memory::RetrieveMemories>(),
            Entry::command::<Amend<memory::ApproveMemory>>(),
            Entry::command::<Amend<memory::RejectMemory>>(),
            Entry::command::<Amend<memory::PatchMemory>>(),
            Entry::command::<Amend<memory::ForgetMemory>>(),
            Entry::command::<projects::CreateConversation>(),
            Entry::query::<projects::ListConversations>(),
            Entry::query::<projects::GetConversation>(),
            Entry::command::<projects::PatchConversation>(),
            Entry::command::<projects::BranchConversation>(),
            Entry::query::<projects::GetLineage>(),
            Entry::command::<artifacts::CreateArtifact>(),
            Entry::command::<artifacts::AddVersion>(),
            Entry::query::<List<Artifact>>(),
            Entry::query::<Get<Artifact>>(),
            Entry::query::<artifacts::DownloadVersion>(),
            Entry::query::<artifacts::DiffVersions>(),
            Entry::command::<Amend<artifacts::PromoteArtifact>>(),
            Entry::command::<artifacts::PatchArtifact>(),
            Entry::command::<Amend<artifacts::ForgetArtifact>>(),
            Entry::query::<privacy::GetPrivacyPolicy>(),
            Entry::command::<privacy::PutPrivacyPolicy>(),
            Entry::command::<privacy::ForgetConversation>(),
            Entry::query::<privacy::ExportOwner>(),
            Entry::command::<privacy::EraseOwner>(),
            Entry::query::<privacy::ExportSubject>(),
            Entry::command::<privacy::EraseSubject>(),
            Entry::command::<repo::Submit>(),
            Entry::query::<repo::GetRepository>(),
            Entry::query::<repo::ListRepositories>(),
            Entry::query::<repo::ObserveRevision>(),
            Entry::query::<repo::ListWork>(),
            Entry::query::<repo::ListAllWork>(),
            Entry::query::<repo::GetWork>(),
            Entry::query::<repo::GetWorkByUuid>(),
            Entry::query::<repo::ListFindings>(),
            Entry::query::<repo::GetSignals>(),
            Entry::query::<repo::GetCommand>(),
            Entry::query::<repo::ListCommands>(),
            Entry::query::<repo::ListRepoEvents>(),
            Entry::query::<repo::StreamRepoEvents>(),
            Entry::query::<access::GetOwnKey>(),
            Entry::command::<access::AddKey>(),
            Entry::query::<access::ListKeys>(),
            Entry::command::<access::RevokeKey>(),
            Entry::command::<access::RotateKey>(),
            Entry::command::<access::OpenSession>(),
            Entry::command::<access::CloseSession>(),
            Entry::query::<log::GetVolume>(),
            Entry::query::<log::ListRecords>(),
            Entry::query::<log::StreamRecords>(),
            Entry::query::<log::GetCheckpoint>(),
            Entry::query::<log::ProveInclusion>(),
            Entry::query::<log::ProveConsistency>(),
            Entry::query::<log::GetStatus>(),
            Entry::query::<log::Export>(),
            Entry::command::<log::ReplayLog>(),
        ];
        Self(documents.into_iter().flatten().chain(others).collect())
    }
}

/// An operation with its types erased.
pub struct Entry {
    pub descriptor: Descriptor,
    pub media: Media,
    pub shapes: Shapes,
    pub(super) execute: Execute,
}

pub struct Shapes {
    pub params: fn(&mut SchemaGenerator) -> Schema,
    pub body: fn(&mut SchemaGenerator) -> Schema,
    pub reply: fn(&mut SchemaGenerator) -> Schema,
}

impl Entry {
    /// Whether a follower answers it from its own views.
    pub fn is_local(&self) -> bool {
        self.media == Media::Events || self.descriptor.action == log::ReplayLog::DESCRIPTOR.action
    }

    pub fn query<Op: Operation>() -> Self {
        const {
            assert!(
                matches!(Op::DESCRIPTOR.method, Method::Get),
                "what is not a GET takes an idempotency key"
            )
        };
        Self::of::<Op>(execute::query::<Op>)
    }

    pub fn command<Op: Operation<Outcome: Serialize + DeserializeOwned>>() -> Self {
        Self::of::<Op>(execute::command::<Op>)
    }

    fn of_document<D: Document>() -> [Self; 4] {
        [
            Self::command::<Create<D>>(),
            Self::query::<List<D>>(),
            Self::query::<Get<D>>(),
            Self::command::<Patch<D>>(),
        ]
    }

    fn of<Op: Operation>(execute: Execute) -> Self {
        let shapes = Shapes {
            params: Op::Params::json_schema,
            body: SchemaGenerator::subschema_for::<Op::Body>,
            reply: Op::Reply::schema,
        };
        Self { descriptor: Op::DESCRIPTOR, media: Op::Reply::MEDIA, shapes, execute }
    }
}
