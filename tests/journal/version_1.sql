-- A state.db of format 1, with a turn that was running. Never regenerate it.
BEGIN TRANSACTION;
CREATE TABLE chats (
        id TEXT PRIMARY KEY,
        channel TEXT NOT NULL, user_id TEXT NOT NULL, session_id TEXT NOT NULL,
        created_at REAL NOT NULL, updated_at REAL NOT NULL,
        name TEXT NOT NULL, last_finished_at REAL, archived_at REAL,
        pinned INTEGER NOT NULL, group_id TEXT NOT NULL, model TEXT,
        head INTEGER NOT NULL, since INTEGER NOT NULL, busy INTEGER NOT NULL,
        UNIQUE (session_id, user_id, channel)
    );
INSERT INTO "chats" VALUES('26ef4a2d-9840-4608-85a4-6234e2a7b1b4','console','default','s',1.79888735297373890875e+09,1.79888735410860323908e+09,'write it @@[{"reasoning": "hm", "calls": [["write_file", {"f',1.79888735410467958449e+09,NULL,0,'default','openai:other',13,0,1);
CREATE TABLE drafts (id INTEGER PRIMARY KEY, chat TEXT NOT NULL, pieces TEXT NOT NULL);
INSERT INTO "drafts" VALUES(1,'26ef4a2d-9840-4608-85a4-6234e2a7b1b4','[["1 ",false]]');
INSERT INTO "drafts" VALUES(2,'26ef4a2d-9840-4608-85a4-6234e2a7b1b4','[["2 ",false]]');
INSERT INTO "drafts" VALUES(3,'26ef4a2d-9840-4608-85a4-6234e2a7b1b4','[["3 ",false]]');
CREATE TABLE inbox (
        id INTEGER PRIMARY KEY, chat TEXT NOT NULL, message TEXT NOT NULL, waiting TEXT NOT NULL
    );
INSERT INTO "inbox" VALUES(1,'26ef4a2d-9840-4608-85a4-6234e2a7b1b4','ece07ea6f0b441d0b186c7041f2a3111','{"sender":"console:default","audience":"owner","at":1798887354.1086006,"said":{"kind":"said","id":"ece07ea6f0b441d0b186c7041f2a3111","parts":[{"kind":"text","text":"waiting"}],"local_time":"Saturday 2027-01-02 10:55:54 Etc/UTC"}}');
CREATE TABLE records (
        chat TEXT NOT NULL, seq INTEGER NOT NULL, parent INTEGER NOT NULL, turn INTEGER NOT NULL,
        sender TEXT NOT NULL, audience TEXT NOT NULL, at REAL NOT NULL,
        event TEXT NOT NULL,
        message TEXT,
        PRIMARY KEY (chat, turn, seq)
    );
INSERT INTO "records" VALUES('26ef4a2d-9840-4608-85a4-6234e2a7b1b4',1,0,1,'console:default','owner',1.79888735297541332239e+09,'{"kind":"said","id":"86b85dd10a784d5ba46506f087a89a2c","parts":[{"kind":"text","text":"write it @@[{\"reasoning\": \"hm\", \"calls\": [[\"write_file\", {\"file_path\": \"a\", \"content\": \"hi\"}]]}, \"Written.\"]"}],"local_time":"Saturday 2027-01-02 10:55:52 Etc/UTC"}','86b85dd10a784d5ba46506f087a89a2c');
INSERT INTO "records" VALUES('26ef4a2d-9840-4608-85a4-6234e2a7b1b4',2,1,1,'console:default','owner',1.79888735408873224261e+09,'{"kind":"notice","text":"This is your first conversation. Answer the message first. Then introduce yourself in a sentence and ask what to call the user. Keep what you learn about them in PROFILE.md."}',NULL);
INSERT INTO "records" VALUES('26ef4a2d-9840-4608-85a4-6234e2a7b1b4',3,2,1,'console:default','owner',1.79888735410099124905e+09,'{"kind":"epoch","since":0,"model":"openai:scripted","digest":"e092546f"}',NULL);
INSERT INTO "records" VALUES('26ef4a2d-9840-4608-85a4-6234e2a7b1b4',4,3,1,'console:default','owner',1.79888735410099124905e+09,'{"kind":"replied","reasoning":"hm","calls":[{"id":"call_1_0","name":"write_file","arguments":"{\"file_path\": \"a\", \"content\": \"hi\"}"}],"model":"openai:scripted","window":128000,"usage":{"input":1000,"output":4},"pieces":[-2]}',NULL);
INSERT INTO "records" VALUES('26ef4a2d-9840-4608-85a4-6234e2a7b1b4',5,4,1,'console:default','owner',1.79888735410184526447e+09,'{"kind":"started","call":"call_1_0"}',NULL);
INSERT INTO "records" VALUES('26ef4a2d-9840-4608-85a4-6234e2a7b1b4',6,5,1,'console:default','owner',1.79888735410278201103e+09,'{"kind":"returned","call":"call_1_0","output":"Wrote 2 bytes to a."}',NULL);
INSERT INTO "records" VALUES('26ef4a2d-9840-4608-85a4-6234e2a7b1b4',7,6,1,'console:default','owner',1.79888735410468125338e+09,'{"kind":"replied","text":"Written.","model":"openai:scripted","window":128000,"usage":{"input":1069,"output":1},"pieces":[8]}',NULL);
INSERT INTO "records" VALUES('26ef4a2d-9840-4608-85a4-6234e2a7b1b4',8,7,1,'console:default','owner',1.79888735410468125338e+09,'{"kind":"closed"}',NULL);
INSERT INTO "records" VALUES('26ef4a2d-9840-4608-85a4-6234e2a7b1b4',9,8,9,'console:default','owner',1.79888735410542082784e+09,'{"kind":"said","id":"9def8f5cacf94432b2cc83dfe5253a9c","parts":[{"kind":"text","text":"/model openai:other"}],"local_time":"Saturday 2027-01-02 10:55:54 Etc/UTC","command":true}','9def8f5cacf94432b2cc83dfe5253a9c');
INSERT INTO "records" VALUES('26ef4a2d-9840-4608-85a4-6234e2a7b1b4',10,9,9,'console:default','owner',1.79888735410597252846e+09,'{"kind":"answered","text":"This chat now uses openai:other."}',NULL);
INSERT INTO "records" VALUES('26ef4a2d-9840-4608-85a4-6234e2a7b1b4',11,10,9,'console:default','owner',1.79888735410597252846e+09,'{"kind":"modelchosen","model":"openai:other"}',NULL);
INSERT INTO "records" VALUES('26ef4a2d-9840-4608-85a4-6234e2a7b1b4',12,11,9,'console:default','owner',1.79888735410597252846e+09,'{"kind":"closed"}',NULL);
INSERT INTO "records" VALUES('26ef4a2d-9840-4608-85a4-6234e2a7b1b4',13,12,13,'console:default','owner',1.7988873541065554619e+09,'{"kind":"said","id":"b5234f30d22a4e5387664d60c587388c","parts":[{"kind":"text","text":"count @@[{\"text\": \"1 2 3 4 5 6 7\", \"delay\": 1}]"}],"local_time":"Saturday 2027-01-02 10:55:54 Etc/UTC"}','b5234f30d22a4e5387664d60c587388c');
CREATE UNIQUE INDEX records_by_message ON records (chat, message) WHERE message IS NOT NULL;
CREATE INDEX inbox_by_chat ON inbox (chat, message);
CREATE INDEX drafts_by_chat ON drafts (chat);
COMMIT;
PRAGMA user_version = 1;
