//! Which commands reach beyond the machine, going by their words.

use super::shell::UNKNOWN;

/// For a command whose text does not say what it runs.
pub const OPAQUE: &str = "opaque_shell";

/// A capability, programs, and the words that give them that capability; with none, they always have it.
const OUTWARD: &[(&str, &str, &str)] = &[
    ("git_push", "git-push git-send-email", ""),
    ("git_push", "hg jj svn git-lfs", "push commit dcommit"),
    (
        "deploy",
        "kubectl oc",
        "apply create delete patch replace scale rollout edit set label annotate drain cordon uncordon taint exec run expose autoscale cp debug attach certificate",
    ),
    (
        "deploy",
        "helm helmfile argocd flux",
        "install upgrade uninstall delete rollback push apply sync destroy",
    ),
    (
        "deploy",
        "terraform tofu terragrunt pulumi cdk sam serverless sls",
        "apply destroy import up update deploy remove rm push taint",
    ),
    ("deploy", "make just task rake mix", "deploy release publish"),
    (
        "deploy",
        "ansible ansible-playbook vercel netlify fly flyctl heroku firebase wrangler railway kamal cap eksctl",
        "",
    ),
    (
        "publish",
        "npm pnpm yarn bun deno lerna changeset",
        "publish unpublish deprecate dist-tag owner deploy release",
    ),
    (
        "publish",
        "cargo gem poetry uv hatch flit pdm maturin twine dotnet nuget pod dart flutter hf",
        "publish push upload yank owner release",
    ),
    ("publish", "mvn mvnw gradle gradlew sbt", "deploy publish release:perform"),
    ("publish", "docker podman buildah nerdctl skopeo docker-compose", "push --push copy deploy"),
    ("publish", "goreleaser semantic-release release-it", ""),
    (
        "remote",
        "ssh scp sftp ftp lftp mosh telnet nc ncat netcat socat rclone s3cmd aws gcloud gsutil bq az doctl",
        "",
    ),
    ("send", "mail mailx sendmail msmtp mutt swaks", ""),
    ("send", "http https xh", "POST PUT PATCH DELETE"),
    ("docket_admin", "docket", "approvals policy key console hook restore"),
];

/// They run their arguments as a command.
const WRAPPERS: &str = "sudo doas env nohup time timeout nice ionice xargs command builtin exec stdbuf setsid flock chroot strace \
    unbuffer caffeinate coproc busybox find fd npx bunx uvx pipx uv poetry pdm bundle pnpm yarn npm python python3 direnv mise op";
/// They run their arguments as scripts.
const EVALUATORS: &str = "eval trap alias watch su script parallel tmux screen";
const SHELLS: &str = "sh bash zsh dash ksh fish";
const MOST_WRAPPED_WORDS: usize = 256;

#[derive(Default)]
pub struct Findings {
    pub capabilities: Vec<&'static str>,
    /// Text that the command runs as a script.
    pub scripts: Vec<String>,
}

fn has(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|it| it == word)
}

fn program(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or_default();
    name.split_once('@').map_or(name, |(name, _version)| name)
}

fn operands(arguments: &[String]) -> impl Iterator<Item = &str> {
    arguments.iter().map(String::as_str).filter(|it| !it.starts_with('-'))
}

pub fn of(words: &[String]) -> Findings {
    let (mut found, [name, arguments @ ..]) = (Findings::default(), words) else {
        return Findings::default();
    };
    found.look_at(program(name), arguments);
    let is_wrapper = has(WRAPPERS, program(name));
    let first_wrapped = operands(arguments).find(|it| !it.contains('=') && it.parse::<f64>().is_err());
    let wraps_the_unknown = is_wrapper
        && (arguments.len() > MOST_WRAPPED_WORDS
            || !has("find fd python python3", program(name))
                && first_wrapped.is_some_and(|it| program(it).contains(UNKNOWN)));
    if program(name).contains(UNKNOWN) || wraps_the_unknown {
        found.capabilities.push(OPAQUE);
    } else if is_wrapper && !(name == "command" && arguments.first().is_some_and(|it| it == "-v")) {
        // Which of its options take a value is not known, so the command may start at any word.
        (0..arguments.len())
            .for_each(|start| found.look_at(program(&arguments[start]), &arguments[start + 1..]));
    }
    found
}

impl Findings {
    fn look_at(&mut self, program: &str, arguments: &[String]) {
        let says = |words| arguments.iter().any(|it| has(words, it));
        let is_unsure = operands(arguments).next().is_some_and(|it| it.contains(UNKNOWN));
        let listed = OUTWARD.iter().filter(|(_, programs, words)| {
            has(programs, program) && (words.is_empty() || is_unsure || says(words))
        });
        self.capabilities.extend(listed.map(|(capability, ..)| *capability));
        match program {
            "git" => self.look_at_git(arguments),
            "gh" | "glab"
                if !operands(arguments)
                    .take(2)
                    .any(|it| has("view list status diff checks search clone checkout", it)) =>
            {
                self.capabilities.push("remote")
            }
            "rsync" if arguments.iter().any(|it| it.contains([':', UNKNOWN])) => {
                self.capabilities.push("remote")
            }
            "curl" | "wget" => self.capabilities.push(if arguments.iter().any(|it| sends(program, it)) {
                "send"
            } else {
                "network"
            }),
            "env" if arguments.iter().any(|it| it.starts_with("-S") || it.starts_with("--split")) => {
                self.capabilities.push(OPAQUE)
            }
            "source" | "." if operands(arguments).next().is_none_or(is_a_stream) => {
                self.capabilities.push(OPAQUE)
            }
            _ if has(EVALUATORS, program) => {
                let scripts = operands(arguments).map(|it| {
                    it.split_once('=').filter(|_| program == "alias").map_or(it, |(_, value)| value)
                });
                let scripts: Vec<_> = scripts.collect();
                self.scripts.extend([scripts.join(" "), scripts.join("\n")]);
            }
            _ if has(SHELLS, program) => {
                let has_flag = |flag| {
                    arguments
                        .iter()
                        .any(|it| it.starts_with('-') && !it.starts_with("--") && it.contains(flag))
                };
                if has_flag('c') {
                    self.scripts.extend(operands(arguments).map(String::from));
                } else if has_flag('s')
                    || operands(arguments).next().is_none_or(is_a_stream) && !says("--version")
                {
                    self.capabilities.push(OPAQUE);
                }
            }
            _ => {}
        }
    }

    /// Git's own subcommand is found exactly, since `git stash push` and `git commit -m push` are everyday commands.
    fn look_at_git(&mut self, mut arguments: &[String]) {
        while let [option, rest @ ..] = arguments
            && option.starts_with('-')
        {
            let (value, rest) = rest.split_at(
                usize::from(has("-C -c --git-dir --work-tree --namespace --config-env", option))
                    .min(rest.len()),
            );
            self.capabilities.extend(value.iter().any(|it| it.starts_with("alias.")).then_some(OPAQUE));
            arguments = rest;
        }
        let [subcommand, rest @ ..] = arguments else { return };
        match subcommand.as_str() {
            "push" | "send-email" | "send-pack" | "http-push" => self.capabilities.push("git_push"),
            "lfs" | "subtree" | "svn" | "p4" if rest.iter().any(|it| has("push dcommit submit", it)) => {
                self.capabilities.push("git_push")
            }
            "submodule" | "bisect" if rest.iter().any(|it| has("foreach run", it)) => {
                self.scripts.push(operands(rest).skip(1).collect::<Vec<_>>().join(" "))
            }
            "rebase" => self.scripts.extend(
                rest.array_windows().filter(|[it, _]| has("-x --exec", it)).map(|[_, script]| script.clone()),
            ),
            _ if subcommand.contains(UNKNOWN) => self.capabilities.push(OPAQUE),
            _ => {}
        }
    }
}

fn is_a_stream(path: &str) -> bool {
    path.starts_with("/dev/") || path.starts_with("/proc/") || path.strip_prefix(UNKNOWN) == Some("")
}

/// Whether an argument makes a request more than a GET.
fn sends(program: &str, argument: &str) -> bool {
    let long =
        ["--data", "--form", "--json", "--upload", "--request", "--config", "--post", "--method", "--body"];
    let short = program == "curl"
        && argument.starts_with('-')
        && !argument.starts_with("--")
        && argument.contains(['d', 'F', 'T', 'X', 'K']);
    short || long.iter().any(|start| argument.starts_with(start))
}
