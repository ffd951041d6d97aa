//! Which commands reach beyond the machine, going by their words.

use super::options::{is_remote, names_a_host, only_fetches, only_gets, values};
use super::shell::UNKNOWN;

/// For a command whose text does not say what it runs.
pub const OPAQUE: &str = "opaque_shell";

/// A capability, programs, and the words that give them that capability; with none, they always have it.
#[rustfmt::skip]
const OUTWARD: &[(&str, &str, &str)] = &[
    ("git_push", "git-push git-send-email", ""),
    ("git_push", "hg jj git-lfs hub gt", "push submit"),
    ("git_push", "svn", "commit ci"),
    ("deploy", "kubectl oc", "apply create delete patch replace scale edit set label annotate drain cordon uncordon taint"),
    ("deploy", "kubectl oc", "restart undo pause resume exec run expose autoscale cp debug attach certificate reconcile"),
    ("deploy", "helm helmfile argocd flux", "install upgrade uninstall delete rollback push apply sync destroy"),
    ("deploy", "terraform tofu terragrunt pulumi cdk aws-cdk sam serverless sls", "apply destroy import up update deploy remove rm push taint"),
    ("deploy", "supabase prisma mkdocs", "deploy push gh-deploy"),
    ("deploy", "ansible ansible-playbook vercel netlify fly flyctl heroku firebase wrangler railway kamal cap eksctl", ""),
    ("deploy", "netlify-cli firebase-tools gh-pages", ""),
    ("publish", "npm pnpm yarn bun deno lerna changeset cli vsce ovsx", "publish unpublish deprecate dist-tag owner"),
    ("publish", "cargo gem poetry uv hatch flit pdm maturin twine pod dart flutter hf huggingface-cli", "publish push upload yank owner release"),
    ("publish", "dotnet nuget", "push"),
    ("publish", "docker podman buildah nerdctl skopeo docker-compose", "push --push copy deploy"),
    ("publish", "goreleaser semantic-release release-it", ""),
    ("remote", "ssh sshpass scp sftp ftp lftp mosh telnet nc ncat netcat socat rclone s3cmd aws gcloud gsutil bq az doctl", ""),
    ("send", "mail mailx sendmail msmtp mutt swaks http https xh", ""),
    ("docket_admin", "docket", "approvals policy key console hook restore"),
];

/// Their targets are a project's own, and are judged by their names.
const TASK_RUNNERS: &str = "make just task rake mix npm pnpm yarn bun mvn mvnw gradle gradlew sbt turbo nx";
/// After one of these subcommands, words are only names, or a command that is looked at by itself.
const HARMLESS: &[(&str, &str)] = &[
    ("cargo", "test nextest run bench add build check clippy doc"),
    ("npm pnpm yarn bun uv poetry", "install i add remove test"),
    ("uv poetry pdm", "run"),
    ("kubectl oc", "get describe logs can-i"),
    ("docker podman docker-compose", "logs ps exec run"),
    ("vercel netlify wrangler", "dev"),
];
const DATABASE_CLIENTS: &str = "psql pg_restore mysql mariadb mongosh redis-cli";

/// They run their operands as a command.
const PREFIXES: &str = "sudo doas env nohup time timeout nice ionice xargs command builtin exec stdbuf setsid \
    strace unbuffer caffeinate coproc busybox npx bunx uvx corepack dotenv pnpm yarn watch screen parallel microk8s";
/// They take a file, a subcommand or a container, and then a command. Some do so only after one of these words.
const AFTER_AN_OPERAND: &[(&str, &str)] =
    &[("flock chroot tmux", ""), ("docker podman docker-compose", "exec run")];
/// They run what follows one of some words as a command.
const RUNNERS: &[(&str, &str)] = &[
    ("find fd", "-exec -execdir -ok -x -X --exec"),
    ("python py", "-m"),
    ("conda mamba micromamba pixi nix", "run -c --command"),
    (
        "uv poetry pdm pipx hatch bundle pnpm yarn npm bun direnv mise op doppler aws-vault docket",
        "run exec dlx x --",
    ),
];
/// They run their operands as scripts.
const EVALUATORS: &str = "eval trap alias watch su script parallel tmux screen";
const SHELLS: &str = "sh bash zsh dash ksh fish";
const MOST_WRAPPED: usize = 64;

#[derive(Default)]
pub struct Findings {
    pub capabilities: Vec<&'static str>,
    /// Text that the command runs as a script.
    pub scripts: Vec<String>,
    /// It and each command that it may run, with no folder before the program.
    pub commands: Vec<String>,
}

fn has(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|it| it == word)
}

fn program(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or_default();
    let name = name.split_once('@').map_or(name, |(name, _version)| name);
    if name.starts_with("python") { "python" } else { name }
}

fn operands(arguments: &[String]) -> impl Iterator<Item = &str> {
    arguments.iter().map(String::as_str).filter(|it| !it.starts_with('-'))
}

/// Where the first operand may be. Which options take a value is not known, so only one that follows none is sure.
fn first_operand(words: &[String]) -> (Vec<usize>, Option<&str>) {
    let (mut places, mut may_be_a_value) = (Vec::new(), false);
    for (index, word) in words.iter().enumerate() {
        if !word.starts_with(|first: char| "-+".contains(first) || first.is_ascii_digit())
            && !word.contains('=')
        {
            places.push(index);
            if !may_be_a_value {
                return (places, Some(word));
            }
        }
        may_be_a_value = word.starts_with('-') && word != "--" && !word.contains('=');
    }
    (places, None)
}

pub fn of(words: &[String]) -> Findings {
    let (mut found, mut commands) = (Findings::default(), vec![words]);
    for looked_at in 0.. {
        let Some([name, arguments @ ..]) = commands.pop() else { break };
        let program = program(name);
        if looked_at == MOST_WRAPPED || looked_at == 0 && program.contains(UNKNOWN) {
            found.capabilities.push(OPAQUE);
            break;
        }
        found.look_at(program, arguments);
        found.commands.push(format!("{program} {}", arguments.join(" ")).trim_end().into());
        for wrapped in wrapped_by(program, arguments).into_iter().take(MOST_WRAPPED) {
            let (places, sure) = first_operand(wrapped);
            found.capabilities.extend(
                sure.filter(|it| self::program(it.split(' ').next().unwrap_or(it)).contains(UNKNOWN))
                    .map(|_| OPAQUE),
            );
            commands.extend(places.into_iter().map(|start| &wrapped[start..]));
        }
    }
    found
}

fn wrapped_by<'a>(program: &str, arguments: &'a [String]) -> Vec<&'a [String]> {
    let markers =
        RUNNERS.iter().find(|(programs, _)| has(programs, program)).map_or("--", |(_, markers)| markers);
    let is_a_prefix =
        has(PREFIXES, program) && !(program == "command" && arguments.first().is_some_and(|it| it == "-v"));
    let marked = (1..arguments.len())
        .filter(|start| (is_a_prefix || markers != "--") && has(markers, &arguments[start - 1]));
    let marked = marked.take(if has("python py", program) { 1 } else { usize::MAX });
    let flags = arguments.iter().take_while(|it| program == "xargs" && has("-0 -r -t", it)).count();
    let operand_from =
        AFTER_AN_OPERAND.iter().find(|(programs, _)| has(programs, program)).and_then(|(_, words)| {
            if words.is_empty() {
                Some(0)
            } else {
                arguments.iter().position(|it| has(words, it)).map(|at| at + 1)
            }
        });
    let past_one = operand_from
        .into_iter()
        .flat_map(|from| first_operand(&arguments[from..]).0.into_iter().map(move |at| from + at + 1));
    is_a_prefix
        .then_some(flags)
        .into_iter()
        .chain(marked)
        .chain(past_one)
        .map(|start| &arguments[start..])
        .collect()
}

impl Findings {
    fn look_at(&mut self, program: &str, arguments: &[String]) {
        let (says, (places, subcommand)) =
            (|words| arguments.iter().any(|it| has(words, it)), first_operand(arguments));
        let subcommand = if matches!(subcommand, Some("compose" | "auth")) {
            first_operand(&arguments[places[places.len() - 1] + 1..]).1
        } else {
            subcommand
        };
        let is_harmless = |(programs, words): &(&str, &str)| {
            has(programs, program) && subcommand.is_some_and(|it| has(words, it))
        };
        if HARMLESS.iter().any(is_harmless) || matches!(arguments, [only] if has("--version --help", only)) {
            return;
        }
        self.capabilities.extend(
            arguments.iter().filter_map(|it| it.strip_prefix("PGHOST=")).any(is_remote).then_some("remote"),
        );
        let is_unsure = subcommand.is_some_and(|it| it.contains(UNKNOWN));
        let listed = OUTWARD.iter().filter(|(_, programs, words)| {
            has(programs, program) && (words.is_empty() || is_unsure || says(words))
        });
        self.capabilities.extend(listed.map(|(capability, ..)| *capability));
        if has(TASK_RUNNERS, program)
            && self.capabilities.is_empty()
            && (is_unsure || targets(arguments).any(ships))
        {
            self.capabilities.push("deploy");
        }
        let from_the_subcommand = places.last().map_or(&[][..], |start| &arguments[*start..]);
        match program {
            "git" => self.look_at_git(arguments),
            "gh" | "glab" if subcommand == Some("api") => {
                self.capabilities.extend((!only_gets(arguments)).then_some("remote"))
            }
            "gh" | "glab"
                if !operands(from_the_subcommand).take(2).any(|it| {
                    has("view list status diff checks search clone checkout watch download", it)
                }) =>
            {
                self.capabilities.push("remote")
            }
            "rsync" if arguments.iter().any(|it| it.contains(':') || it.starts_with(UNKNOWN)) => {
                self.capabilities.push("remote")
            }
            _ if has(DATABASE_CLIENTS, program) && names_a_host(program, arguments) => {
                self.capabilities.push("remote")
            }
            "curl" | "wget" => {
                self.capabilities.push(if only_fetches(program, arguments) { "network" } else { "send" })
            }
            "env" if arguments.iter().any(|it| it.starts_with("-S") || it.starts_with("--split")) => {
                self.capabilities.push(OPAQUE)
            }
            "source" | "." if operands(arguments).next().is_none_or(is_a_stream) => {
                self.capabilities.push(OPAQUE)
            }
            "flock" if says("-c --command") => self.scripts.extend(arguments.last().cloned()),
            _ if has(EVALUATORS, program) => {
                let scripts = operands(arguments).map(|it| {
                    it.split_once('=').filter(|_| program == "alias").map_or(it, |(_, value)| value)
                });
                let scripts: Vec<_> = scripts.collect();
                self.scripts.extend([scripts.join(" "), scripts.join("\n")]);
            }
            _ if has(SHELLS, program) => self.look_at_a_shell(arguments),
            _ => {}
        }
    }

    fn look_at_a_shell(&mut self, mut arguments: &[String]) {
        let mut flags = String::new();
        while let [option, rest @ ..] = arguments
            && option.starts_with(['-', '+'])
        {
            flags += if option.starts_with("--") { "" } else { option };
            arguments = rest.get(usize::from(option.ends_with(['o', 'O']))..).unwrap_or_default();
        }
        match arguments.first() {
            Some(script) if flags.contains('c') => self.scripts.push(script.clone()),
            _ if flags == "-n" => {}
            Some(file) if !flags.contains('s') && !is_a_stream(file) => {}
            _ => self.capabilities.push(OPAQUE),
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
                let command = rest.iter().skip_while(|it| it.starts_with('-') || has("foreach run", it));
                self.scripts.push(command.cloned().collect::<Vec<_>>().join(" "))
            }
            "rebase" => self.scripts.extend(values(rest, "-x", "--exec").map(String::from)),
            _ if subcommand.contains(UNKNOWN) => self.capabilities.push(OPAQUE),
            _ => {}
        }
    }
}

/// What follows `--` is the target's own.
fn targets(arguments: &[String]) -> impl Iterator<Item = &str> {
    let own = arguments
        .split(|it| it == "--")
        .next()
        .filter(|own| operands(own).any(|it| it != "run"))
        .unwrap_or(arguments);
    own.iter()
        .enumerate()
        .filter(move |(index, it)| !it.starts_with('-') && (*index == 0 || own[index - 1] != "-C"))
        .map(|(_, it)| &**it)
}

/// Such as `deploy:prod`, `docker-push` or `publishToSonatype`, but not `test:deploy`.
fn ships(target: &str) -> bool {
    let is_shipping =
        |part: &str| part.starts_with("deploy") || part.starts_with("publish") || part == "push";
    let only_checks = target == "pre-push" || target.starts_with("test:");
    !target.contains('/')
        && !only_checks
        && (target.starts_with("release") || target.split([':', '-', '_']).any(is_shipping))
}

fn is_a_stream(path: &str) -> bool {
    path.starts_with("/dev/") || path.starts_with("/proc/") || path.strip_prefix(UNKNOWN) == Some("")
}
