-- The same durable work as one Docket command, in one call: the idempotency key, the version
-- check, the event, the conversation's projection and the audit row.
create table claims (
    owner text collate "C", key text collate "C", fingerprint bytea not null, seq bigint not null,
    primary key (owner, key)
);
create table conversations (
    owner text collate "C", id text collate "C", head_seq bigint not null,
    primary key (owner, id)
) with (fillfactor = 50);
create table events (
    owner text collate "C", conversation text collate "C", seq bigint, at timestamptz not null, body text not null,
    primary key (owner, conversation, seq)
);
create table audit (
    position bigint generated always as identity primary key,
    at timestamptz not null, owner text not null, action text not null, resource text not null, outcome text not null
);

create function append(_owner text, _conversation text, _key text, _body text, _expected bigint default null)
returns bigint language plpgsql as $$
declare
    _fingerprint bytea := sha256(convert_to(_body, 'UTF8'));
    _first claims;
    _seq bigint;
begin
    select * into _first from claims where owner = _owner and key = _key;
    if found then
        if _first.fingerprint <> _fingerprint then raise 'another payload'; end if;
        return _first.seq;
    end if;
    insert into conversations values (_owner, _conversation, 1)
        on conflict (owner, id) do update set head_seq = conversations.head_seq + 1
        returning head_seq into _seq;
    if _expected <> _seq - 1 then raise 'stale version'; end if;
    insert into events values (_owner, _conversation, _seq, now(), _body);
    insert into claims values (_owner, _key, _fingerprint, _seq);
    insert into audit (at, owner, action, resource, outcome) values (now(), _owner, 'append', _conversation, 'allow');
    return _seq;
end $$;

-- The same for a batch, under one key and with one audit row.
create function append_all(_owner text, _conversation text, _key text, _bodies text[])
returns bigint language plpgsql as $$
declare
    _fingerprint bytea := sha256(convert_to(array_to_string(_bodies, ','), 'UTF8'));
    _first claims;
    _seq bigint;
begin
    select * into _first from claims where owner = _owner and key = _key;
    if found then
        if _first.fingerprint <> _fingerprint then raise 'another payload'; end if;
        return _first.seq;
    end if;
    insert into conversations values (_owner, _conversation, cardinality(_bodies))
        on conflict (owner, id) do update set head_seq = conversations.head_seq + excluded.head_seq
        returning head_seq into _seq;
    insert into events select _owner, _conversation, _seq - cardinality(_bodies) + n, now(), body
        from unnest(_bodies) with ordinality as batch (body, n);
    insert into claims values (_owner, _key, _fingerprint, _seq);
    insert into audit (at, owner, action, resource, outcome) values (now(), _owner, 'append', _conversation, 'allow');
    return _seq;
end $$;
