-- A store of format 1, taken while its scheduler was running. It is never edited.
BEGIN TRANSACTION;
CREATE TABLE tickwork_format (version INTEGER NOT NULL) STRICT;
INSERT INTO "tickwork_format" VALUES(1);
CREATE TABLE tickwork_history (
            id INTEGER PRIMARY KEY,
            job_id INTEGER NOT NULL,
            number INTEGER NOT NULL,
            scheduled_for INTEGER NOT NULL,
            started_at INTEGER NOT NULL,
            finished_at INTEGER NOT NULL,
            attempt INTEGER NOT NULL,
            outcome TEXT NOT NULL,
            node TEXT NOT NULL,
            serial INTEGER NOT NULL,
            count INTEGER NOT NULL,
            error TEXT
        ) STRICT;
INSERT INTO "tickwork_history" VALUES(1,5,1,1798761610000000,1798761610000000,1798761610000000,1,'ok','web-1:29119',1,1,NULL);
INSERT INTO "tickwork_history" VALUES(2,3,1,1798761660000000,1798761660000000,1798761660000000,1,'error','web-1:29119',1,1,'ValueError: it''s broken');
INSERT INTO "tickwork_history" VALUES(3,10,1,1798761660000000,1798761660000000,1798761660000000,1,'error','web-1:29119',1,1,'ConnectionError: no route');
INSERT INTO "tickwork_history" VALUES(4,3,2,1798761720000000,1798761720000000,1798761720000000,1,'error','web-1:29119',2,1,'ValueError: it''s broken');
CREATE TABLE tickwork_jobs (
            id INTEGER PRIMARY KEY,
            name TEXT NOT NULL,
            lane TEXT NOT NULL,
            due_at INTEGER,
            standing TEXT NOT NULL,
            owner TEXT,
            flags INTEGER NOT NULL,
            anchor INTEGER NOT NULL,
            cursor INTEGER NOT NULL,
            next_run INTEGER,
            hold INTEGER NOT NULL,
            scheduled_for INTEGER,
            started_at INTEGER,
            runs INTEGER NOT NULL CHECK (runs < 1 << 62),
            fail_count INTEGER NOT NULL CHECK (fail_count < 1 << 62),
            last_success INTEGER,
            last_outcome TEXT,
            task TEXT,
            schedule TEXT NOT NULL,
            holders TEXT,
            tags TEXT,
            problem TEXT,
            detail TEXT,
            kwargs TEXT
        ) STRICT;
INSERT INTO "tickwork_jobs" VALUES(1,'weekly','@ac561d2b9ae4',1799366400000000,'scheduled',NULL,0,1798761600000000,1798761600000000,1799366400000000,0,NULL,NULL,0,0,NULL,NULL,NULL,'{"kind":"every","period":"7d"}','{"37f43969": {"ac561d2b9ae4": 1798761600000000}}',NULL,NULL,NULL,NULL);
INSERT INTO "tickwork_jobs" VALUES(2,'paused','@ac561d2b9ae4',NULL,'paused',NULL,1,1798761600000000,1798761600000000,1799067600000000,0,NULL,NULL,0,0,NULL,NULL,NULL,'{"expr":"0 14 * * MON","kind":"cron","tz":"Europe/Oslo"}','{"bb277791": {"ac561d2b9ae4": 1798761600000000}}',NULL,NULL,NULL,NULL);
INSERT INTO "tickwork_jobs" VALUES(3,'failing','@ac561d2b9ae4',1798761840000000,'failed',NULL,0,1798761600000000,1798761720000000,1798761840000000,0,1798761720000000,1798761720000000,2,2,NULL,'error',NULL,'{"kind":"every","period":"1m"}','{"b2b66127": {"ac561d2b9ae4": 1798761600000000}}',NULL,NULL,'{"first_failure_at":1798761660000000}',NULL);
INSERT INTO "tickwork_jobs" VALUES(4,'remind ''Zoë'' 🕰','["send", ["to"]]',1798880400000000,'scheduled',NULL,0,1798761600000000,1798761600000000,1798880400000000,0,NULL,NULL,0,0,NULL,NULL,'send','{"instant":"2027-01-02T09:00:00Z","kind":"at"}',NULL,'["mail","\u5831\u544a"]',NULL,NULL,'{"to":"zo\u00eb@example.com"}');
INSERT INTO "tickwork_jobs" VALUES(5,'finished','~["send", []]',1799366410000000,'finished',NULL,0,1798761600000000,1798761610000000,NULL,1799366410000000,1798761610000000,1798761610000000,1,0,1798761610000000,'ok','send','{"delay":"10s","kind":"after"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tickwork_jobs" VALUES(6,'fortnightly','["send", []]',1799139600000000,'scheduled',NULL,0,1798761600000000,1798761600000000,1799139600000000,0,NULL,NULL,0,0,NULL,NULL,'send','{"kind":"rrule","rule":"FREQ=WEEKLY;INTERVAL=2;BYDAY=TU;BYHOUR=9","start":"2027-01-05T09:00:00","tz":"UTC"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tickwork_jobs" VALUES(7,'combined','["send", []]',1799031600000000,'scheduled',NULL,0,1798761600000000,1798761600000000,1799031600000000,0,NULL,NULL,0,0,NULL,NULL,'send','{"kind":"union","parts":[{"dates":["2027-01-03"],"kind":"excluding","schedule":{"end":"2028-01-01T00:00:00Z","kind":"between","schedule":{"expr":"0 8 * * *","kind":"cron","tz":"UTC"},"start":"2027-01-03T00:00:00Z"},"tz":"UTC"},{"dates":["2027-01-03"],"kind":"excluding","schedule":{"end":"2028-01-01T00:00:00Z","kind":"between","schedule":{"kind":"every","period":"5h","start":"2027-01-01T05:00:00Z"},"start":"2027-01-03T00:00:00Z"},"tz":"UTC"}]}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tickwork_jobs" VALUES(8,'stopped','["send", []]',NULL,'stopped',NULL,2,1798761600000000,1798761600000000,NULL,0,NULL,NULL,0,0,NULL,NULL,'send','{"from_finish":true,"kind":"every","period":"1h"}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tickwork_jobs" VALUES(9,'crashed','["import", []]',NULL,'scheduled','ac561d2b9ae4',0,1798761600000000,1798761660000000,NULL,0,1798761660000000,1798761660000000,1,0,NULL,NULL,'import','{"delay":"1m","kind":"after"}',NULL,NULL,NULL,'{"current":{"kind":"regular","scheduled_for":1798761660000000,"serial":1,"not_before":0,"failures":0,"crashes":0,"interrupted":false,"cancelled":false,"checkpoint":"{\"page\":3}"},"notifications":[[1798761660000000,"checkpoint {\"page\":3}"]]}',NULL);
INSERT INTO "tickwork_jobs" VALUES(10,'retrying','["retried", []]',1798765260000000,'scheduled',NULL,0,1798761600000000,1798761660000000,NULL,1799366460000000,1798761660000000,1798761660000000,1,0,NULL,'error','retried','{"delay":"1m","kind":"after"}',NULL,NULL,NULL,'{"waiting":[{"kind":"regular","scheduled_for":1798761660000000,"serial":1,"not_before":1798765260000000,"failures":1,"crashes":0,"interrupted":false,"cancelled":false,"checkpoint":null}]}',NULL);
CREATE TABLE tickwork_nodes (
            id TEXT PRIMARY KEY,
            label TEXT NOT NULL,
            tasks TEXT NOT NULL
        ) STRICT;
INSERT INTO "tickwork_nodes" VALUES('ac561d2b9ae4','web-1:29119','{"send": [[], ["to"], false], "import": [[], [], false], "retried": [[], [], false]}');
CREATE TABLE tickwork_tags (
            tag TEXT NOT NULL,
            name TEXT NOT NULL,
            PRIMARY KEY (tag, name)
        ) STRICT, WITHOUT ROWID;
INSERT INTO "tickwork_tags" VALUES('mail','remind ''Zoë'' 🕰');
INSERT INTO "tickwork_tags" VALUES('報告','remind ''Zoë'' 🕰');
CREATE UNIQUE INDEX tickwork_jobs_name ON tickwork_jobs (name);
CREATE INDEX tickwork_jobs_due ON tickwork_jobs (lane, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX tickwork_jobs_standing ON tickwork_jobs (standing, name);
CREATE INDEX tickwork_jobs_owned ON tickwork_jobs (owner) WHERE owner IS NOT NULL;
CREATE INDEX tickwork_jobs_held ON tickwork_jobs (name) WHERE holders IS NOT NULL;
CREATE INDEX tickwork_history_job ON tickwork_history (job_id, number);
CREATE TRIGGER tickwork_jobs_added AFTER INSERT ON tickwork_jobs
        WHEN new.tags IS NOT NULL BEGIN 
    INSERT OR IGNORE INTO tickwork_tags
    SELECT CAST(value AS TEXT), new.name FROM json_each(iif(json_valid(new.tags), new.tags, '[]'));
 END;
CREATE TRIGGER tickwork_jobs_retagged AFTER UPDATE OF name, tags ON tickwork_jobs
        BEGIN 
    DELETE FROM tickwork_tags WHERE name = old.name AND tag IN (
        SELECT CAST(value AS TEXT) FROM json_each(iif(json_valid(old.tags), old.tags, '[]')));
 
    INSERT OR IGNORE INTO tickwork_tags
    SELECT CAST(value AS TEXT), new.name FROM json_each(iif(json_valid(new.tags), new.tags, '[]'));
 END;
CREATE TRIGGER tickwork_jobs_deleted AFTER DELETE ON tickwork_jobs
        BEGIN 
    DELETE FROM tickwork_tags WHERE name = old.name AND tag IN (
        SELECT CAST(value AS TEXT) FROM json_each(iif(json_valid(old.tags), old.tags, '[]')));
 DELETE FROM tickwork_history WHERE job_id = old.id; END;
COMMIT;
