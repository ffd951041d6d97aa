//! Secrets go, and nothing else does. The samples are put together here, so no scanner takes them for real.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use docket::operation::json::Json;
use docket::operation::scrub;

use crate::support::*;

const NOISE: &str = "x7Kq2mZp9Lw4Tn8Rv3Bc6Hd1Fg5Js0Ya2Ue4Wi";

fn scrubbed(text: &str) -> (String, u64) {
    let mut text = Cow::from(text);
    let count = scrub::text(&mut text);
    (text.into(), count)
}

#[test]
fn a_token_goes_wherever_it_stands() {
    let prefixes = [
        "ghp_",
        "gho_",
        "github_pat_11",
        "glpat-",
        "xoxb-12-",
        "sk-",
        "sk-proj-",
        "sk-ant-api03-",
        "sk_live_",
        "hf_",
        "npm_",
        "AIza",
        "ya29.",
        "dkt_",
        "123456789:AA",
    ];
    let others = [
        format!("AKIA{}", NOISE[..16].to_uppercase()),
        format!("eyJ{NOISE}.eyJ{NOISE}.{NOISE}"),
        format!("SG.{NOISE}.{NOISE}"),
    ];
    for token in prefixes.iter().map(|prefix| format!("{prefix}{NOISE}")).chain(others) {
        for frame in
            ["@", "use @ now", "(@),", "KEY=@", r#"{"a":"@"}"#, r"line\n@", "鍵は@です", "\x1b[32m@", "a%3D@"]
        {
            assert_eq!(
                scrubbed(&frame.replace('@', &token)),
                (frame.replace('@', "[redacted]"), 1),
                "{token}"
            );
        }
    }
}

#[test]
fn only_the_secrets_own_span_goes() {
    let pem = |edge| format!("-----{edge} RSA PRIVATE KEY-----");
    for (frame, secret) in [
        ("before\n§\nafter", format!("{}\n{NOISE}\n{}", pem("BEGIN"), pem("END"))),
        ("cut short: §", format!("{}\n{NOISE}", pem("BEGIN"))),
        ("curl -H 'Authorization: Bearer §' https://example.com", "abc".into()),
        ("authorization: Basic §", "dXNlcjpwYXNz".into()),
        ("sent Bearer §.", NOISE.into()),
        ("Cookie: §", "session=abc; theme=dark".into()),
        ("postgres://app:§@db.example.com:5432/shop", "hunter2".into()),
        ("redis://:§@localhost", "p@ss:wörd".into()),
        ("curl -s -u admin:§ https://example.com", "hunter2".into()),
        ("export DB_PASSWORD=§ && run", "hunter2".into()),
        ("GITHUB_TOKEN=§ make", "plain".into()),
        ("password: §\nuser: app", "pässword".into()),
        (r#"{"api_key": "§", "user": "app"}"#, "two words".into()),
        (r#"{\"password\":\"§\",\"user\":\"app\"}"#, "hunter".into()),
        ("client_secret = '§'", "abc".into()),
        ("aws_secret_access_key = §", format!("{NOISE}/+")),
        ("https://example.com/?token=§&page=2", "a1b2c3d4".into()),
        ("mysql --password § shop", "hunter".into()),
        ("mysql -u app -p§ shop", "hunter".into()),
        ("sshpass -p § ssh host", "hunter".into()),
        ("docker login -u app -p § example.com", "hunter".into()),
        ("curl https://example.com \\\n  -u me:§", "hunter".into()),
        ("curl -u §: https://example.com", "hunter".into()),
        ("aws configure set aws_secret_access_key §", NOISE.into()),
        ("machine example.com login me password §", "hunter2".into()),
        ("my password is §", "hunter2".into()),
        ("ALTER USER app WITH PASSWORD '§';", "hunter".into()),
        ("ENV API_KEY §", NOISE.into()),
        ("VAULT_ADMIN_TOKEN=§", "plain".into()),
        ("DB_PASSWORD_PROD=§", "-ab<cd".into()),
        ("stripe_key = \"§\"", NOISE.into()),
        ("curl -su me:§ 'https://example.com?a=1&b=2'", "hunter".into()),
        ("curl -H Cookie:§ https://example.com && rm -rf /srv", "a=b".into()),
        ("echo \"use password='§'\"", "hunter".into()),
        (r#"{"name":"DB_PASSWORD","value":"§"}"#, "$Zx9!".into()),
        ("DB_PASS=§", "hunter".into()),
        ("OPENAI_KEY=§", NOISE.into()),
        ("SECRET_KEY_BASE=§", NOISE.into()),
        ("Server=db;Pwd=§;Port=5", "hunter2".into()),
        ("password=§;host=db;port=5", "x".into()),
        ("password=§", "ab&cd,e)f".into()),
        ("connect(user=user, password='§')", "hunter".into()),
        ("password=\"§\"", "$2b$12$abc".into()),
        ("password: str = \"§\"", "hunter".into()),
        ("password = b\"§\"", "hunter".into()),
        ("os.environ[\"API_KEY\"] = \"§\"", "hunter".into()),
        ("**Password:** §", "hunter".into()),
        ("<password>§</password>", "hunter".into()),
        ("password: |\n  §\nuser: app", "hunter".into()),
        ("- name: DB_PASSWORD\n  value: §", "hunter".into()),
        ("{\"Cookie\": \"§\"}", "session=abc".into()),
        ("Authorization: §", NOISE.into()),
        ("Authorization: ApiKey §", "abc".into()),
        ("https://§@example.com/repo.git", NOISE.into()),
        ("postgres://app:§@db/shop", "a/b".into()),
        ("https://example.com/f?X-Amz-Signature=§&a=b", NOISE.into()),
    ] {
        let clean = frame.replace('§', "[redacted]");
        assert_eq!(scrubbed(&frame.replace('§', &secret)), (clean.clone(), 1));
        assert_eq!(scrubbed(&clean), (clean.clone(), 0), "scrubbing twice changes nothing");
    }
}

#[test]
fn ordinary_words_and_ids_are_untouched() {
    for text in [
        "task-1234 and risk-assessment-for-the-2027-quarter on disk-0123456789abcdef0123456789abcdef",
        "ask-the-user-before-deploying-anything, sk-learn-compatible-estimators",
        "commit 6286bf972ce3a1b4c5d6e7f8091a2b3c4d5e6f70, sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "0199d2c4-7b1e-7c52-9f0a-3d1c5e8b2a47 evt_01ME4R8ZE0000000194Q7W2KXD usr_0123456789abcdef",
        "the bearer of bad news, and Bearer authentication",
        "reset your password, then the token: expired. The secret: patience",
        "max_tokens=4096, tokens: 12, if password == other",
        "https://example.com:8080/a@b and git@example.com:org/repo.git and ssh://git@example.com/x",
        "PASSWORD=$FROM_ENV API_KEY=\"${KEY}\" password: null",
        "if line.startswith(\"-----BEGIN PRIVATE KEY-----\"): read_until(\"-----END PRIVATE KEY-----\")",
        "def login(user: str, password: str) -> bool:",
        "api_key = os.environ[\"API_KEY\"]; connect(user=user, password=password)",
        "use crate::password::hash; token = base64.b64encode(x); token: Option<Sha256Digest>",
        "/etc/passwd: No such file or directory; invalid api key: please check settings",
        "use the --token flag to log in; MAX_TOKEN=4096 PWD=/home/user1234 CACHE_KEY=v2",
        "http://localhost:3000?email=a@b.com; mysql -u app -p shop; the key is in the lock; tests pass: 12",
        r#"echo "password="; rm -rf /srv/data; echo "done"; print('Password: ' + typed + ' ok')"#,
        "const password = await hash(x); password: &str; secret_key = SecretKey::new(&bytes);",
        "find /var/lib/mysql -print; http://[::1]:8080/@vite/client; BUILD_KEY=6286bf972ce3a1b4c5d6e7f8091a2b3c4d5e6f70",
        "-----BEGIN PUBLIC KEY----- naïve 設定",
    ] {
        assert_eq!(scrubbed(text), (text.to_owned(), 0));
    }
}

#[test]
fn values_under_secret_names_go_at_any_depth() {
    let sent = json!({
        "password": "hunter", "passwd": 1234, "apiKey": ["a", "b"], "empty_secret": "", "time_to_first_token": 80, "max_tokens": 5,
        "headers": {"Authorization": "Bearer abc", "X-Api-Key": "k", "Accept": "text/plain"},
        "env": [{"name": "DB_PASSWORD", "value": "hunter"}, {"name": "USER", "value": "app"}],
        "argv": ["login", "--token", "abc123", "--verbose"], "curl": ["curl", "-u", "me:hunter"],
        "pairs": [["Authorization", NOISE]], "tags": [{"Key": "pwd", "Value": "hunter"}], "secrets": {"db": "hunter"},
        "token": "the", "next_page_token": NOISE, "properties": {"password": {"type": "string"}},
        format!("ghp_{NOISE}"): 1, format!("gho_{NOISE}"): 2,
    })
    .to_string();
    let (mut value, mut out, gone) = (Json::parse(&sent).unwrap(), Vec::new(), "[redacted]");
    assert_eq!(scrub::value(&mut value), 14);
    value.write(&mut out);
    let expected = json!({
        "password": gone, "passwd": gone, "apiKey": [gone, gone], "empty_secret": "", "time_to_first_token": 80, "max_tokens": 5,
        "headers": {"Authorization": "Bearer [redacted]", "X-Api-Key": gone, "Accept": "text/plain"},
        "env": [{"name": "DB_PASSWORD", "value": gone}, {"name": "USER", "value": "app"}],
        "argv": ["login", "--token", gone, "--verbose"], "curl": ["curl", "-u", "me:[redacted]"],
        "pairs": [["Authorization", gone]], "tags": [{"Key": "pwd", "Value": gone}], "secrets": {"db": gone},
        "token": "the", "next_page_token": NOISE, "properties": {"password": {"type": "string"}},
        "[redacted]": 1, "[redacted] 17": 2,
    });
    assert_eq!(serde_json::from_slice::<Value>(&out).unwrap(), expected);
}

#[test]
fn an_event_is_scrubbed_before_it_is_stored() {
    let site = Site::new();
    let server = site.serve();
    let token = format!("ghp_{NOISE}");
    let event = json!({"kind": "tool.call", "summary": format!("task-1234 with {token}"),
        "detail": {"arguments": {"password": NOISE}, &token: 1}, "evidence": [{"kind": "url", "id": format!("https://u:{NOISE}@example.com")}]});
    let stored = server.worker().post(&events("c1"), &event).expect(201);
    assert_eq!(stored["summary"], "task-1234 with [redacted]");
    assert_eq!(stored["redaction"], json!({"dropped": ["[redacted]"], "scrubbed": 4}));

    let export = site.docket("export --out - --content").ok();
    let line: Value = serde_json::from_str(export.lines().nth(5).unwrap()).unwrap();
    let content =
        String::from_utf8(BASE64_STANDARD.decode(line["content"].as_str().unwrap()).unwrap()).unwrap();
    assert!(content.contains("task-1234") && !content.contains(NOISE));
}
