//! The forms in which secrets turn up, and the texts that only look like them.
//!
//! A secret stands between `«` and `»`. `‹N›` is N random letters and digits, so that no key is in this file.

use fastrand::Rng;
use serde_json::json;
use tracing::info_span;

use crate::{REDACTED, common};

pub(crate) const SETTINGS: &[&str] = &[
    "HOME=/home/user\nLAB_API_KEY=«‹27›»\nGITHUB_TOKEN=«short»\nSTRIPE_KEY=«‹24›»\nPWD=/srv/app",
    "export DB_PASSWORD=«changeme» && ./run",
    "export DB_PASSWORD='«two words»'",
    "DB_PASS=«p@ss;w0rd&(x»\nAPI_KEY_2=«abc»\nSECRET_KEY_BASE=«‹40›»",
    "PGPASSWORD=«hunter» psql -h db",
    "ENV API_KEY «changeme»\nENV DB_PASSWORD=«changeme» PORT=80",
    "services:\n  db:\n    environment:\n      POSTGRES_PASSWORD: «password»\n      - MYSQL_PWD=«root»",
    "password: «hunter2»\nuser: ann",
    "db:\n  password: «changeme» # rotate\r\n  secret: \"«a b»\"",
    "DB_PASSWORD: ${DB_PASSWORD:-«changeme»}",
    "env:\n- name: DB_PASSWORD\n  value: «changeme»\n- name: PORT\n  value: \"80\"",
    "password: |\n  «changeme»\nuser: ann",
    "password:\n  value: «changeme»\nid_token: «abcd»\nsecret: >-\r\n  «abc»\r\n",
    "api_keys:\n  - «‹24›»\n  - «‹24›»\nport: 80",
    "    client-key-data: «‹80›==»\n    token: «‹32›»",
    "[db]\npassword = «99887766»\npasswd = «changeme»\nsecret = \"\"\"«abc»\"\"\"",
    "spring.datasource.password=«changeme»\naws_secret_access_key = «‹20›/‹19›»",
    "machine example.com\n  login ann\n  password «changeme»",
    "//registry.example.com/:_authToken=«‹20›»\n_auth=«‹20›==»",
    "requirepass «changeme»",
    "<db><password>«change me»</password><wsse:Password Type=\"x\">«abc»</wsse:Password></db>",
    "<add key=\"ApiKey\" value=\"«abc»\"/><user password=\"«abc»\"/>",
    "<name>db.password</name>\n<value>«changeme»</value>",
    "Server=db;User Id=sa;Pwd=«changeme»;Encrypt=true",
    "Server=db;Password=«changeme»;",
    "Driver={ODBC Driver 18};UID=sa;PWD={«ch;ange1»};Encrypt=yes",
    "AccountName=a;AccountKey=«‹40›+/‹40›==»;EndpointSuffix=core.example.net",
    "host=db password=«changeme» dbname=shop",
    "CREATE USER ann WITH PASSWORD '«changeme»'; ALTER USER bob IDENTIFIED BY '«changeme»';",
    "| password | «‹20›» |\npassword:\n  «‹20›»",
    "API_KEY=«é»",
    "pw: «hunter2»\nDB_PW=«changeme»\nadmin_pw = \"«‹13›»\" {'pw': '«hunter2»'} ?pw=«abc»&a=1",
    r#"{"pw": "«hunter2»", "Passwort": "«Sommer2024»", "dbSenha": "«‹13›»", "contraseña": "«hunter2»", "密码": "«abc123»"}"#,
    r#"{"\u5bc6\u7801": "«abc123»", "contrase\u00f1a": "«hunter2»", "\u043f\u0430\u0440\u043e\u043b\u044c": "«abc123»"}"#,
    "Kennwort: «Sommer2024»\nmot de passe : «hunter2»\nПароль: «hunter2»\n我的密码：«abc123»，请登录。\nパスワード=«abc123»",
    r#"{"\u5BC6\u7801": "«abc123»", "PW": "«hunter2»", "CONTRASEÑA": "«España2024»", "ПАРОЛЬ": "«Привет2024»"}"#,
    "| Passwort | «hunter2» |\n| Password | `«hunter2»` |\nPasswort:\n«hunter2»\nMein Passwort ist «hunter2».",
    "我的密码是«abc123»请保密 パスワードは«abc123»です <数据库密码>«abc123»</数据库密码>",
    "run --pw «hunter2» <pw>«hunter2»</pw>\nmot de passe\u{a0}: «hunter2»\npassword\u{202f}: «hunter2»",
    "MAPS_KEY=«X7K2M9QP4TZ8WB3»\nSTRIPE_KEY=«CYxFLQkidsTUYuYYCyRNx»\nLAB_KEY=«00aa11bb22»",
    "*:*:*:postgres:«changeme»\ndb:6432:shop:ann:«correct horse»\r\necho db:5433:shop:ann:«abc» >> .pgpass",
    "Password for ann: «hunter2»\nSenha do banco: «hunter2»\nПароль от базы: «abc123»\nA senha é «abc123». 비밀번호는 «abc123»입니다",
    "STRIPE_KEY=«‹12›»\nexport MAPS_KEY=\"«‹10›»\"",
    "db.example.com:5432:shop:ann:«changeme»\n*:5432:*:postgres:«p4ss!»",
    r#"{"password": "«$uperSecret»", "secret": "«/wJalrXUtnFEMI/KMDENG/bPxRfiCY»", "api_key": "«<Xk29!a>»"}"#,
    "https://example.com/x?password=«Summer(2024)»&a=1",
    "DB_PASSWORD_PROD=«hunter2»\nPASSWORD_DB=«‹13›»\nCLIENT_SECRET_PROD=«‹13›»\npassword_confirmation=«hunter2»",
    r#"{"passwordConfirm": "«hunter2»", "SecretString": "«‹13›»", "resetPassword": "«hunter2»"}"#,
    "\x1b[01;31m\x1b[KDB_PASSWORD\x1b[m\x1b[K=«hunter2»\n\x1b[3mpassword\x1b[0m\x1b[2m=\x1b[0m\"«abc»\"",
    "{\n  \x1b[34;1m\"password\"\x1b[0m\x1b[1;39m:\x1b[0m \x1b[0;32m\"«abc»\"\x1b[0m\n}",
    "tool failed: password: |\n  «changeme»\nbad line: requirepass «changeme»",
    "variable \"db_password\" {\n  description = \"The default one\"\n  default = \"«abc»\"\n}",
    "  ~ password = \"«old»\" -> \"«new»\"",
    "| user | ann |\n| password | «hunter2» |",
    "X-Auth-Key: «0123456789abcdef0123456789abcdef»",
    concat!("Access key ID,Secret access key\n«AKIA", "Q7X2M9R4V8N3Z6K5»,«‹20›/‹19›»\n"),
    "echo «hunter2» | docker login -u ann --password-stdin; echo -n '«a b»' | helm registry login --password-stdin",
    "jdbc:oracle:thin:scott/«tiger»@db:1521:shop",
    "The password for the staging db is «hunter2».",
    r##"{"selector": "#password", "text": "«abc»"}"##,
    "Password:\n«‹13›»\nEnter your password: \r\n«hunter2»\r\ndb:\n  secret:\n    «qWxTrbKZeLmnA»\n",
    r"\u{1b}[32mpassword\u{1b}[0m=«changeme» \x1b[1;3mtoken\x1b[0m: \x1b[2m«‹24›»\x1b[0m",
    r#"Output("\u{1b}[3mpassword\u{1b}[0m\u{1b}[2m=\u{1b}[0m«‹13›»\u{1b}[0m\n")"#,
];

pub(crate) const COMMANDS_AND_HTTP: &[&str] = &[
    "  512  tool --password=«changeme» --verbose\n  513  tool --api-key «changeme» --token «‹24›» run",
    "curl -s https://example.com \\\n  -u ann:«changeme» -H 'X-Api-Key: «abc»' -b 'sid=«abc»'",
    "curl --user \"ann:«change me»\" -H \"Authorization: Bearer «abc»\" -d 'password=«abc»&user=ann'",
    "mysql -u root -p«changeme» shop; docker login -u ann -p «changeme» example.com",
    "sshpass -p '«changeme»' ssh -p 22 host",
    "> GET / HTTP/1.1\r\n> authorization: token «abc»\r\n> x-goog-api-key: «abc»\r\n> Accept: */*",
    "Proxy-Authorization: Basic «dXNlcjpwYXNz»\nAuthorization: SSWS «‹20›»\nAuthorization: «‹20›»",
    "Authorization: Digest username=\"ann\", response=\"«6629fae4»\"",
    "Cookie: theme=dark; session=«abc»; x=«‹24›»\n< Set-Cookie: sid=«‹24›»; Path=/; Max-Age=3600; HttpOnly",
    "password=«changeme»&user=ann a&amp;secret=«abc»&amp;b=1",
    "Content-Disposition: form-data; name=\"password\"\r\n\r\n«‹20›»\r\n--end",
    "mysql -h mysql.example.com -p«changeme»",
    "error sending request for url (https://example.com/v1?alt=sse&key=«‹30›»)",
    "https://example.com/a?sv=2024&sig=«‹40›%3D»&X-Amz-Signature=«‹64›»#top",
    "jdbc:postgresql://db/shop?user=ann&password=«changeme»&ssl=true",
    "postgres://app:«p@ssw0rd»@db:5432/shop amqp://app:«a/b#c»@mq redis://:«abc»@cache",
    "https://x-access-token:«abc»@example.com/a.git https://«‹32›»@example.com/a.git",
    "app:«changeme»@tcp(db:3306)/shop",
    "https://hooks.slack.com/services/«T‹8›/B‹8›/‹24›»",
    "aws configure set aws_secret_access_key «‹13›» --profile dev; pulumi config set --secret dbPassword «changeme»",
    "npm config set //registry.example/:_authToken «‹13›»\ngit config -f .cfg github.token «hunter2»",
    "gh secret set API_KEY --body «‹13›»; gh secret set DB_PASSWORD -R ann/shop -b '«a b»'",
    "az keyvault secret set --name db-password --value=«changeme»",
    "setx /M API_KEY \"«abc»\"\nset -gx API_KEY «‹13›»\ndotnet user-secrets set \"Db:Password\" \"«abc»\"",
    r#"["curl","-u","ann:«abc»","https://example.com"] ['mysql', '-p«abc»'] ["/bin/redis-cli", "-a", "«a b»"]"#,
    "mysql -p'«a b»' shop; curl --user=ann:«abc» -uann:«abc»",
    r#"get(url, auth=("ann", "«hunter2»")) HTTPBasicAuth(user, '«‹13›»') .basic_auth("ann", Some("«‹13›»"))"#,
    "echo \"::add-mask::«‹13›»\"; echo 'ann:«changeme»' | sudo chpasswd",
    "https://example.com/weather?q=Oslo&appid=«0123456789abcdef0123456789abcdef»",
];

pub(crate) const DATA_AND_ERRORS: &[&str] = &[
    r#"{"id_token": "«abc»", "token": "«‹24›»", "auth": "«‹24›»", "n": 12345678901234567.890}"#,
    r#"{"password": {"value": "«abc»", "old": ["«a»", "«b»"], "set": true}}"#,
    r#"{"secret": {"name": "db", "key": "«abc»"}, "a_secret": {"name": "«‹13›»"}, "password": "«Password»"}"#,
    r#"{"password": {"type": "string", "value": "«abc»"}}"#,
    r#"{"pass\u0077ord": "«a\"b\u00e9»", "url": "postgres:\/\/app:«abc»@db", "q": "a\u0026secret\u003d«abc»"}"#,
    r#"[["Authorization","«Bearer abc»"],["x-api-key","«abc»"],["accept","*/*"]]"#,
    r#"[{"name": "DB_PASSWORD", "value": "«abc»"}, {"Name": "/a/secret", "Type": "SecureString", "Value": "«abc»"}]"#,
    r#"{"args": ["--password", "«abc»", "-v"], "cookie": "a=b; sid=«abc»"}"#,
    r#"data: {"text": "one\nAPI_KEY=«abc»\ntwo"}"#,
    r#"["https://hooks.slack.com\/services\/«T‹8›\/‹24›»", "?sig=«x‹24›»", "/?sig=«x‹24›»"]"#,
    r#"{"n": 1, "client_secret": "«cut off"#,
    r#"ut off","password":"«abc»"}"#,
    r#"{'headers': [(b'authorization', b'«Basic abc»')], 'text': 'a\npassword: «hunter2»\nb'}"#,
    r#"'{"arguments": "{\\"password\\": \\"«abc»\\"}"}'"#,
    "Settings(user='ann', password='«abc»', api_key=SecretStr('«abc»'))",
    "User(name=ann, password=«hunter2») {:password=>\"«abc»\"}",
    "get(url, auth=('ann', '«‹20›»')).bearer_auth(\"«‹20›»\").set_password(\"«‹20›»\")",
    r#"{"authorization": "«Bearer abc»", "cookie": Sensitive} Config { token: Some("«‹24›»"), secret: [«1», «2»] }"#,
    "const API_KEY: &str = \"«abc»\";\nos.environ[\"API_KEY\"] = \"«abc»\"\n'password' => '«abc»',",
    "  File \"db.py\", line 3, in <module>\n    connect(password=\"«abc»\")\nError: bad password: «hunter2»",
    "Incorrect API key provided: «‹32›». You can find your key in the console.",
    "Invalid token '«‹32›»' for Bearer «‹32›»",
    "My password is «hunter2», and **Password:** `«hunter2»`",
];

pub(crate) const SHAPES: &[&str] = &[
    "«sk-‹48›», «sk-proj-‹20›_‹60›-‹40›», «sk-ant-api03-‹93›AA».",
    "«gsk_‹52›» «xai-‹80›» «hf_‹34›» «r8_‹37›» «pplx-‹48›» «AIza‹35›» «ya29.‹90›»",
    concat!("«AKIA", "Q7X2M9R4V8N3Z6K5»\t«ghp_‹36›»\n«github_pat_‹22›_‹59›» «glpat-‹20›» «npm_‹36›»"),
    "«xoxb-1234567890-‹24›» «sk_live_‹24›» «whsec_‹32›» «SG.‹22›.‹43›» /bot123456789:«AA‹33›»/getMe",
    "é«eyJ‹20›.eyJ‹40›.‹43›» \u{1b}[32m«sk-‹48›»",
    concat!(
        "-----BEGIN RSA PRIVATE",
        " KEY-----\n«‹64›»\n«12+‹30›/‹30›»\n«‹6›==»\n-----END RSA PRIVATE KEY-----\nDone"
    ),
    concat!("KEY='-----BEGIN PRIVATE", r" KEY-----\n«‹64›»\n«‹8›»\n-----END PRIVATE KEY-----\n'"),
    concat!("-----BEGIN EC PRIVATE", " KEY-----\nProc-Type: 4,ENCRYPTED\n\n«‹64›»\n«‹30›»\n[cut off here]"),
    concat!("     1\t-----BEGIN PRIVATE", " KEY-----\n     2\t«‹64›»\n     3\t«‹64›»\n"),
    concat!("key = \"-----BEGIN PRIVATE", " KEY-----\\n\" +\n  \"«‹64›»\\n\" +\n  \"«‹64›»\\n\";"),
];

pub(crate) const HARMLESS: &[&str] = &[
    "pw = getpass(\"Password: \")\nprint(\"done\")",
    "pw = input('Password: ') or 'none'",
    "println!(\"Enter your password: \"); let x = \"y\";",
    "my secret: 'tis the season, isn't it",
    "The secret: \"be kind to all\". A password: case-sensitive, and long. The password is wrong.",
    "struct Login {\n    password: String,\n    secret: Option<Vec<u8>>,\n    api_key: &'a str,\n    token: [u8; 32]\n}",
    "class Login:\n    password: SecretStr\n    api_key: str | None = None\n    secret: str = Field(\"x\")",
    "def login(password, api_key=None):\n    self.token = token\n    self.password = pw\n    f(password=password)",
    "connect(user=user, password=pw)\nconnect(\n    password=pw,\n)",
    "if not password:\n    raise Error('x')\nif password == 'x': return",
    "api_key = os.environ[\"X\"]\nAPI_KEY=os.getenv('X')\npassword = args.password\nsecret = b64decode(raw)",
    "const KEY_VARIABLE_API_KEY = \"OPENAI_API_KEY\";\npub const ERROR_NO_TOKEN: u32 = 1008;",
    "headers = {\"Authorization\": f\"Bearer {token}\", 'x-api-key': api_key, \"password\": pw2}",
    "{ apiKey: process.env.API_KEY, password: password, secret: config.secret }",
    "DB_PASSWORD=${DB_PASSWORD}\nAPI_KEY=\"$API_KEY\"\npassword: {{ vault.pw }}\nsecret: ${{ secrets.X }}",
    "API_KEY=<your key>\nAPI_KEY=your_api_key\nAPI_KEY=sk-...\npassword: ********\nPASSWORD=\nNEXT=1",
    "curl -u \"$USER:$PASSWORD\" -H \"Authorization: Bearer $TOKEN\"; mysql -p shop; postgres://a:${PW}@db",
    "Use the --password flag, or --password-file. usage: tool [--password PASSWORD] --no-password run",
    "Send an Authorization: Bearer header with each request. Authorization: only for admins.",
    "PASSWORD_FILE=/run/secrets/db\nprivate_key: ~/.ssh/id_rsa\n/etc/passwd:root:x:0:0",
    "arn:aws:secretsmanager:eu-west-1:1:secret:db-AbC123 https://example.com:8080/@ann ssh://git@example.com",
    "env:\n- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      key: password\nsecret:\n  secretName: db",
    "permissions:\n  id-token: write\nMASTER_SECRET = 1<<1,\nmemcpy(private_key, kEd25519PrivateKey, 32);",
    "--- PASS: TestLogin2 (0.01s)\nsk-learn-model-selection-guide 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",
    r#"{"password": {"type": "string", "description": "Of the user", "minLength": 8, "default": "x"}}"#,
    r#"{"secret": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "required": ["password", "username"]}"#,
    r#"{"next_page_token": "‹40›", "nextToken": "‹40›", "NEXT_TOKEN": "a", "idempotency_key": "‹32›"}"#,
    r#"{"logprobs": [{"token": " password", "logprob": -0.1}, {"token": "sk-", "bytes": [1]}], "max_tokens": 5}"#,
    r#"{"signature": "‹200›", "encrypted_content": "‹40›-sk-‹40›", "cursor": "eyJ‹60›", "id": "call_‹24›"}"#,
    r#"{"key": "550e8400-e29b-41d4-a716-446655440000", "Key": "photos/‹20›.jpg", "cookie": "chocolate chip"}"#,
    r#"{"path": "C:\\users\\new", "password": true, "error": "invalid_token"}"#,
    r#"{"errors": {"password": ["is too short"]}, "forgotPassword": "Forgot your password?"}"#,
    "existingSecret: postgres-credentials\nimagePullSecret: regcred",
    "echo \"$TOKEN\" | docker login --password-stdin; jdbc:oracle:thin:@db:1521/shop",
    "The password for each account is stored apart. variable \"password\" {\n  type = string\n}",
    r#"{"password": "$password", "secret": "/Users/Ann/Keys/Prod", "api_key": "<base64-key>"}"#,
    "password=\x1b[0é",
    r#"{"senha": "Senha", "passwort": "Passwort vergessen?", "密码": "密码"} 密码：长度至少8位且含A"#,
    "password: Uint8Array\nfn f(pw: Argon2Hash)\ndef f(pw: float32)\npassword = args.password1\nint pw = width2;",
    "Passwort: 8-stellig\npasswd：已成功更新密码\npasswd: パスワードは正しく更新されました\n--password=PASSWORT",
    "STORAGE_KEY = \"myApp2Settings\"; PREF_KEY=oauth2State\nPassword for ann: required",
    "arn:aws:logs:*:*:log-group:shop:log-stream:web",
    "pw = b64decode(raw); f(pw=pw2); struct passwd *pw = getpwnam(name);",
    "PROJECT_KEY=MyProject2024\nJIRA_KEY=PRODUCTION01\nREDIS_KEY=user:1234:name\nS3_KEY=a1/b2c3d4e5",
    "- 127.0.0.1:5432:5432\n2001:db8:5432:aaa:bbb:1 db:5432:shop:ann:$PGPASSWORD",
    "Set API_KEY first, then set password policies. The env API_KEY is read once.\nset token limits",
    "gh secret set API_KEY --repo ann/shop2 < key.txt\ngh secret set API_KEY --body \"$KEY\"\nconfig set key value1",
    "if password:\n    tries2+=1\nPassword:\nSorry\nPassword:\nann@host1:~$\nsecret:\n  base64: true",
    "echo \"::add-mask::$value\"; echo \"$USER:$PASSWORD\" | chpasswd; auth=(user, password2)",
    r#"{"secret":{"name":"db-creds-v2","namespace":"prod"},"a":["password","sha256"],"b":["mysql","-p","shop"]}"#,
    "https://example.com/?appid=550e8400-e29b-41d4-a716-446655440000",
    "-----BEGIN CERTIFICATE-----\n‹64›\n-----END CERTIFICATE-----",
];

/// The text of a form, and what should be left of it.
pub(crate) fn fill(form: &str, rng: &mut Rng) -> (String, String) {
    let mut parts = form.split(['‹', '›']);
    let mut filled = String::new();
    while let Some(text) = parts.next() {
        filled += text;
        let len = parts.next().map_or(0, |len| len.parse().unwrap());
        filled.extend((0..len).map(|at| [rng.uppercase(), rng.digit(10), rng.alphabetic()][at % 3]));
    }
    let left = filled.split(['«', '»']).enumerate().map(|(at, part)| if at % 2 == 0 { part } else { REDACTED });
    (filled.replace(['«', '»'], ""), left.collect())
}

/// What is exported of each text as a tool's result.
pub(crate) fn outputs(texts: &[String]) -> Vec<String> {
    let capture = common::run(&[], || texts.iter().for_each(|result| _ = info_span!("jido.composer.tool", result)));
    capture.spans().iter().map(|span| span.output().unwrap_or_default().to_owned()).collect()
}

/// Checks each form as it is, inside JSON, inside JSON inside JSON, and once it has been scrubbed.
#[track_caller]
fn check(forms: &[&str]) {
    let wrap = |text: &String| json!({"content": text}).to_string();
    let mut wrong = Vec::new();
    for form in forms {
        let (text, left) = fill(form, &mut Rng::with_seed(1));
        let expected = [left.clone(), wrap(&left), wrap(&wrap(&left)), left.clone()];
        let found = outputs(&[text.clone(), wrap(&text), wrap(&wrap(&text)), left]);
        let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        wrong.extend(difference.map(|(found, expected)| format!("expected {expected}\n   found {found}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn secrets_in_settings_are_replaced() {
    check(SETTINGS);
}

#[test]
fn secrets_in_commands_headers_and_urls_are_replaced() {
    check(COMMANDS_AND_HTTP);
}

#[test]
fn secrets_in_data_code_and_errors_are_replaced() {
    check(DATA_AND_ERRORS);
}

#[test]
fn keys_are_known_by_their_shape() {
    check(SHAPES);
}

#[test]
fn what_only_speaks_of_secrets_arrives_byte_for_byte() {
    check(HARMLESS);
}

#[test]
fn a_number_becomes_a_string_at_each_level_of_json() {
    let body = |pin: serde_json::Value| {
        json!({"password": pin, "arguments": json!({"secret": [pin, {"a": pin}]}).to_string()}).to_string()
    };
    assert_eq!(outputs(&[body(json!(-12.5e30))]), [body(json!(REDACTED))]);
}

#[test]
fn nearly_every_random_key_is_known_by_its_variable() {
    let random = &mut Rng::with_seed(7);
    for (name, len, most_missed) in [("LAB_KEY", 10, 20), ("LAB_KEY", 16, 2), ("token", 16, 15), ("token", 24, 10)] {
        let line = |_| format!("{name}={}", String::from_iter((0..len).map(|_| random.alphanumeric())));
        let lines = Vec::from_iter((0..500).map(line)).join("\n");
        let missed = 500 - outputs(&[lines])[0].matches(REDACTED).count();
        assert!(missed <= most_missed, "{missed} of 500 under {name}, with {len} characters");
    }
}
