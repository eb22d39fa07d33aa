//! Which keys and passwords are replaced, and which are not.
//!
//! Text is never serialised again, and JSON stays JSON. A secret is found behind JSON escapes too, at any depth and in
//! a body that was cut off.
//!
//! # By name
//!
//! | Name | Its value is replaced |
//! |---|---|
//! | Ends in `password`, `passwd`, `passphrase`, `secret` or `authorization` | Always |
//! | Ends in `key`, after `api`, `secret`, `private`, `access`, `account`, `signing`, `encryption`, `subscription` or `master` | Always |
//! | Ends in `token`, after `access`, `refresh`, `id`, `auth`, `authorization`, `api`, `bearer`, `session`, `security`, `private`, `secret` or `bot` | Always |
//! | A variable such as `GITHUB_TOKEN`, `DB_PASS` or `MYSQL_PWD` | Always |
//! | One of those with a word beside it, as in `DB_PASSWORD_PROD`, `SecretString` and `resetPassword` | If it looks like a password |
//! | `Passwort`, `Kennwort`, `wachtwoord`, `passord`, `adgangskode`, `kodeord`, `lösenord`, `salasana`, `hasło`, `senha`, `palavra-passe`, `contraseña`, `mot de passe`, `пароль`, `密码`, `密碼`, `口令`, `パスワード`, `비밀번호`, `암호` | If it looks like a password |
//! | A variable such as `STRIPE_KEY` | If it has 10 or more letters and digits, and is not a number or words such as `MyProject2024` |
//! | Any other `token`, `key`, `auth` or `credential`; `sig`, `signature` and a 32-character `appid` in a URL | If it has 16 or more characters and looks random |
//! | `pw`, `pwd`, `pass` | In a query or connection string, or if it looks like a password |
//! | `cookie` | Each value that looks random or is named like a session |
//!
//! Case and separators do not matter (`X-Api-Key`, `clientSecret`). "Always" leaves out what only stands for a secret:
//! `${VAR}`, `<your key>`, a file's path, a type or an expression. A word looks like a password if it has six or more
//! characters with both letters and digits, or nine or more with capitals scattered through it. It looks random if 12
//! or more letters and digits in a row have four digits among them, or often change between digits, capitals and small
//! letters. Over 95 in 100 random values of 16 characters do, and more of the longer ones.
//!
//! | Syntax | Example |
//! |---|---|
//! | Fields of spans and events | `api_key = key` |
//! | Env files, Dockerfiles, YAML, TOML, ini, XML, `.netrc`, Terraform, SQL | `password: …`, `ENV API_KEY …` |
//! | JSON, `Debug` output, Python's `repr` | `Client { api_key: Some("…") }` |
//! | Pairs | `[["x-api-key", "…"]]`, `name: DB_PASSWORD` and then `value: …` |
//! | Headers, queries, forms, connection strings | `Authorization: token …`, `AccountKey=…;` |
//! | Command lines | `--password …`, `curl -u ann:…`, `mysql -p…`, `echo … \| docker login --password-stdin`, `echo ann:… \| chpasswd`, `::add-mask::…` |
//! | Commands that set a name | `aws configure set aws_secret_access_key …`, `gh secret set API_KEY --body …`, `git config github.token …`, `setx API_KEY …` |
//! | Arguments in code | `["curl", "-u", "ann:…"]`, `auth=("ann", "…")` |
//! | Error messages, sentences, prompts and tables, also with a terminal's colours, raw or escaped | `Incorrect API key provided: …`, `my password is …`, `Password:` and then a word alone on the next line |
//!
//! In JSON a number under such a name becomes the placeholder in quotes. A list or an object keeps its structure and
//! loses its strings and numbers, unless it is a schema. A `secret` keeps a lower-case `name`, `namespace` or
//! `secretName`, which is how Kubernetes refers to one.
//!
//! # By shape
//!
//! | Kind | Covers |
//! |---|---|
//! | Model providers | OpenAI, Anthropic, Google, Bedrock, Groq, xAI, OpenRouter, Perplexity, Hugging Face and others |
//! | Clouds and forges | AWS, Alibaba, DigitalOcean, Vault, GitHub, GitLab, npm, PyPI and others |
//! | Chat and payment | Slack, Telegram, SendGrid, Stripe, Shopify, Square; Slack's and Discord's webhooks |
//! | Standards | JWTs, each line of a PEM private key, the password in a URL or a line of `.pgpass` (ports 5432, 5433, 6432 and `*`), a long value after `Bearer` |
//!
//! # By identity
//!
//! The value of each environment variable that has a secret's name and 16 or more characters is replaced wherever it
//! turns up. A file's path is no secret. `without_env` turns this off.
//!
//! # What looks like any other text
//!
//! `login("ann", "tulip")` has a password in it, but nothing says so. Source code and prose must arrive unchanged, so we do
//! not guess. If your tools handle text of these kinds, give `with_mask` a rule for it:
//!
//! - A value with no secret's name before it and no known prefix, or one inside base64.
//! - A word that could be code or prose: `{password: changeme, user: ann}`, an indented `password = changeme`, or several
//!   words without quotes.
//! - A value that does not look like a password, as in `my password is tulip`, on the line after `Password:`, in
//!   `auth=("ann", "tulip")` or after a bare `set`. About 1 in 100 random values of 13 letters and digits look like
//!   none, and 1 in 20 with punctuation.
//! - A value of under 16 characters under a plain `key` or `token`, or in the middle of a line after `password` and a space.
//! - The value of a flag such as `-p` in a program that we do not know. We know `curl`, `mysql`, `mariadb`, `mongosh`,
//!   `redis-cli`, `sqlcmd`, `sshpass`, and `docker login` and its like.
//! - The `default` in a schema.
//! - A hash or UUID under a plain `key`, except in a URL or a variable. It is taken for an id.
//!
//! Nor can we tell a made-up password from a real one. So those in tests and documentation are replaced, and so is any
//! other string that code assigns to a secret's name, even the label in `{"password": "Password"}`.
