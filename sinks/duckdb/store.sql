-- Format 1 of the DuckDB file. docs/reference/store.md describes it. Times are UTC.
-- There is no index: one on random keys would be rewritten at every checkpoint.

create table store (app varchar, format integer);
create table offsets (topic varchar, topic_id varchar, kafka_partition integer, next_offset bigint);

create table decisions (case_id varchar, id varchar, revision integer, decided_at timestamp, catalog varchar, head varchar);
create table answers (
    case_id varchar, id varchar, revision integer, decided_at timestamp, question varchar, value varchar, status varchar,
    answered_by varchar, confidence double, reasons varchar[], promise json, calibration varchar
);
create table labels (
    case_id varchar, id varchar, labelled_at timestamp, question varchar, kind varchar, value varchar,
    labelled_by varchar, answer varchar, revised boolean, audit double, wrong boolean, conflict varchar
);
create table dead_letters (
    letter varchar, kind varchar, failed_at timestamp, reason varchar, origin json, key_base64 varchar,
    value_base64 varchar, headers json, size bigint, cut boolean
);
create table windows (
    span varchar, starts_at timestamp, ends_at timestamp, closed_at timestamp, cases bigint, late bigint,
    answered_by json, answers json
);
create table drift (
    id varchar, kind varchar, name varchar, raised_at timestamp, starts_at timestamp, ends_at timestamp, what varchar,
    share_before double, share_after double, cases bigint, p_value double
);
create table calibration (
    version varchar, question varchar, per varchar, kind varchar, promised double, published_at timestamp,
    expires_at timestamp, starts_at timestamp, ends_at timestamp, state varchar, threshold double, supported double,
    cases bigint, coverage double, novel_share double, labels bigint, wrong bigint, error double, bound double,
    label_coverage double, label_delay double
);
create table catalogs (catalog varchar, manifest json);
-- `scrubbed` is true once the file has been replaced by a copy that has none of the erased bytes.
create table erasures (
    lot varchar, erasure varchar, erased_at timestamp, reference varchar, cases varchar[], letters varchar[], scrubbed boolean
);
create table unreadable (topic varchar, kafka_partition integer, kafka_offset bigint, problem varchar);

-- These two tables keep enough to rebuild each trace record's bytes, so that its hashes can be checked from here.
-- `tag` is a hash of the case's id, which is scanned many times faster than the id.
-- A tombstone leaves a row with no content, which tells erased from missing. Link -1 names an archive's file.
create table _links (
    tag bigint, case_id varchar, seq integer, stage varchar, catalog varchar, written_at timestamp, record blob
);
create table _values (
    tag bigint, case_id varchar, seq integer, topic_id varchar, id varchar, salt blob, payloads varchar[], record blob
);

create view payloads as
select case_id, (seq + place - 1)::integer as seq, try_cast(text as json) as payload
from (select case_id, seq, unnest(payloads) as text, generate_subscripts(payloads, 1) as place from _values);

create view trace as
select case_id, seq, stage, catalog, written_at, payload, sha256(record) as hash,
    lower(hex(record[-64:-33])) as previous, lower(hex(record[-32:])) as digest
from _links left join payloads using (case_id, seq) where stage is not null;

create view events as
select case_id, id, try_cast(found[1] as json) as event, try_cast(found[2] as json) as facts,
    try(epoch_ms(found[3]::bigint)) as event_time, found[4] as origin,
    try(epoch_ms(split_part(found[4], '@', 2)::bigint)) as received_at
from (
    select case_id, id, json_extract_string(try_cast(payloads[1] as json), ['event', 'facts', 'time', 'origin']) as found
    from _values where id is not null
);
