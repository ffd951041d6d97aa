create schema docket;

-- One row, which is missing until a restore has finished.
create table docket.store (manifest text not null, signing_key text not null);

-- One row: where the log ends, and who may append. Every write is fenced by it.
create table docket.head (
    position bigint not null, root bytea not null,
    term bigint not null, holder text not null, url text not null, expires_at timestamptz not null
);
insert into docket.head values (0, sha256(''), 0, '', '', '-infinity');

-- A family's part of the stretch of the log that ends at `last`.
create table docket.records (last bigint, family text collate "C", frames bytea not null, primary key (last, family))
    with (toast_tuple_target = 8160);

-- A key that is destroyed keeps its row, so that its id is never used again.
create table docket.keys (id bigint primary key, slot bytea) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 0);

create table docket.blobs (id bigint primary key, sealed bytea not null);

-- Neither compresses any further.
alter table docket.records alter frames set storage external;
alter table docket.blobs alter sealed set storage external;
