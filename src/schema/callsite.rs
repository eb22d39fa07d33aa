//! What is known about a span from its callsite alone, worked out once.

use std::cell::RefCell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tracing::{Level, Metadata};

use super::field::{self, Class, Meaning, Names, Role};
use super::kind::{Kind, ROWS};

/// The name under which levels apply to GenAI spans.
const GEN_AI: &str = "jido.gen_ai";

/// The callsite of a recognised span.
pub(crate) struct Callsite {
    pub(crate) meta: &'static Metadata<'static>,
    /// Counts from 0 in order of first use.
    pub(crate) index: usize,
    /// The name that level directives are matched against.
    pub(crate) filter_name: &'static str,
    /// A GenAI span has its real kind only once its operation is recorded.
    pub(crate) kind: Kind,
    /// The segments after the kind's name, where they name the span.
    pub(crate) suffix: Option<&'static str>,
    /// The known name that this unknown one nearly is.
    pub(crate) near_miss: Option<&'static str>,
    /// It is a `jido.context`.
    pub(crate) is_context: bool,
    /// It is how a GenAI library reports a score.
    pub(crate) is_score: bool,
    declares_outcome: bool,
    /// By field index.
    pub(crate) roles: Vec<Role>,
    /// One of its spans has had its own `ret` or `err` event. Nothing else tells `#[instrument]` from a span macro.
    is_function: AtomicBool,
    has_ret: AtomicBool,
    /// Its spans pass down a field that may be a parameter, and none of them has shown yet whether it is.
    is_in_doubt: AtomicBool,
}

type Callsites = FxHashMap<usize, &'static Callsite>;

/// Callsites are static, so leaking one `Callsite` for each is bounded.
static ALL: LazyLock<Mutex<Callsites>> = LazyLock::new(Mutex::default);

impl Callsite {
    /// The name that levels apply to, if the span is ours.
    #[inline]
    pub(crate) fn filter_name(meta: &Metadata<'_>) -> Option<&'static str> {
        if meta.name().starts_with("jido.") {
            Some(meta.name())
        } else {
            meta.fields()
                .iter()
                .any(|field| [field::OPERATION, field::REQUEST_MODEL, field::EVALUATION].contains(&field.name()))
                .then_some(GEN_AI)
        }
    }

    pub(crate) fn names_context(name: &str) -> bool {
        name.strip_prefix("jido.context").is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// The known name that a span which is not ours nearly has.
    pub(crate) fn stray(meta: &Metadata<'_>) -> Option<&'static str> {
        let name = (meta.is_span() && Self::filter_name(meta).is_none()).then(|| meta.name().to_ascii_lowercase())?;
        let dotted = name.trim().replace("::", ".").replace(['_', '-', '/', ' '], ".");
        near_miss(&if dotted.starts_with("composer.") { format!("jido.{dotted}") } else { dotted })
    }

    #[inline]
    pub(crate) fn of(meta: &'static Metadata<'static>) -> Option<&'static Callsite> {
        Self::filter_name(meta).map(|filter_name| Self::cached(meta, filter_name))
    }

    pub(crate) fn cached(meta: &'static Metadata<'static>, filter_name: &'static str) -> &'static Callsite {
        // Each thread has its own index, which keeps the shared lock off the path of a span.
        thread_local!(static SEEN: RefCell<Callsites> = RefCell::default());

        let key = std::ptr::from_ref(meta).addr();
        let shared = || {
            let mut all = ALL.lock();
            let index = all.len();
            *all.entry(key).or_insert_with(|| Box::leak(Box::new(Callsite::new(meta, filter_name, index))))
        };
        SEEN.try_with(|seen| *seen.borrow_mut().entry(key).or_insert_with(shared)).unwrap_or_else(|_| shared())
    }

    fn new(meta: &'static Metadata<'static>, filter_name: &'static str, index: usize) -> Callsite {
        let known =
            ROWS.iter().flat_map(|row| row.spans.iter().map(|name| (row.kind, *name))).find_map(|(kind, name)| {
                let rest = filter_name.strip_prefix(name)?;
                let suffix = if rest.is_empty() { None } else { Some(rest.strip_prefix('.')?) };
                let names_it = kind == Kind::Strategy || name == "jido.composer.tool";
                Some((kind, suffix.filter(|suffix| names_it && !suffix.is_empty())))
            });
        let has = |name| meta.fields().field(name).is_some();
        let unknown = match filter_name {
            GEN_AI if !has(field::OPERATION) => Kind::Llm,
            GEN_AI => Kind::Chain,
            _ => Kind::Agent,
        };
        let (kind, suffix) = known.unwrap_or((unknown, None));
        let near_miss = known.is_none().then(|| near_miss(filter_name)).flatten();
        let mut callsite = Callsite {
            meta,
            index,
            filter_name,
            kind,
            suffix,
            near_miss,
            is_context: Callsite::names_context(filter_name),
            is_score: filter_name == GEN_AI && has(field::EVALUATION) && !has(field::OPERATION),
            declares_outcome: false,
            is_function: false.into(),
            has_ret: false.into(),
            is_in_doubt: false.into(),
            roles: Vec::new(),
        };
        callsite.roles = meta.fields().iter().map(|field| callsite.role(field.name())).collect();
        let is_named_tool = kind == Kind::Tool && suffix.is_some() && meta.fields().field("arguments").is_none();
        let takes_others = !kind.is_runtime() && kind != Kind::Llm && filter_name != GEN_AI;
        let gives_score =
            callsite.roles.iter().any(|role| matches!(role.meaning, Meaning::Score | Meaning::ScoreLabel));
        for (role, name) in callsite.roles.iter_mut().zip(meta.fields().iter().map(|field| field.name())) {
            let is_plain = !name.contains('.') && !field::ALWAYS_OURS.contains(&name);
            if gives_score && ["id", "scope", "annotator"].contains(&name) {
                role.meaning = Meaning::Label;
            }
            // An evaluator's parameter called `label` is the right answer, and no score.
            let is_other = matches!(role.meaning, Meaning::Other | Meaning::Label | Meaning::ScoreLabel);
            role.may_be_argument = is_plain && (is_named_tool || (takes_others && is_other));
        }
        // A library records content only when asked to, so its absence does not make a span unfinished.
        let is_optional = |role: &Role| filter_name == GEN_AI && role.meaning.class() == Class::Output;
        callsite.declares_outcome = callsite.roles.iter().any(|role| role.outcome && !is_optional(role));
        callsite.is_in_doubt =
            callsite.roles.iter().any(|role| role.may_be_argument && role.meaning.is_inherited()).into();
        callsite
    }

    pub(crate) fn is_in_doubt(&self) -> bool {
        self.is_in_doubt.load(Relaxed) && !self.is_function()
    }

    /// Notes that one of its spans has come to its end, so that it would have had its `ret` by now.
    pub(crate) fn end_doubt(&self) {
        self.is_in_doubt.store(false, Relaxed);
    }

    pub(crate) fn is_function(&self) -> bool {
        self.is_function.load(Relaxed)
    }

    /// Whether a span that ends without an outcome was cut off. A parameter called `result` promises none.
    #[inline]
    pub(crate) fn expects_outcome(&self) -> bool {
        let is_parameter = || self.roles.iter().any(|role| role.outcome && role.may_be_argument);
        self.has_ret.load(Relaxed) || (self.declares_outcome && !(self.is_function() && is_parameter()))
    }

    /// Notes that one of its spans had its own `ret` event, or else its own `err` event.
    pub(crate) fn note_function(&self, is_ret: bool) {
        if !self.has_ret.load(Relaxed) {
            self.is_function.store(true, Relaxed);
            self.has_ret.fetch_or(is_ret, Relaxed);
        }
    }

    pub(crate) fn is_gen_ai(&self) -> bool {
        self.filter_name == GEN_AI
    }

    /// Whether the span was made with `debug_span!` or `trace_span!`, or belongs to the runtime.
    pub(crate) fn is_internal(&self) -> bool {
        self.kind.is_runtime() || *self.meta.level() > Level::INFO
    }

    /// Whether `event` is the `ret` or `err` event of the function that this span instruments.
    pub(crate) fn owns(&self, event: &Metadata<'_>) -> bool {
        event.line().is_some() && event.line() == self.meta.line() && event.file() == self.meta.file()
    }

    /// Whether some span that has been opened owns `event`.
    pub(crate) fn any_owns(event: &Metadata<'_>) -> bool {
        ALL.lock().values().any(|callsite| callsite.owns(event))
    }

    /// What a field called `name` does on this span, declared or not.
    #[inline(never)]
    pub(crate) fn role(&self, name: &str) -> Role {
        type Roles = FxHashMap<&'static str, Role>;
        static BY_KIND: LazyLock<Vec<Roles>> =
            LazyLock::new(|| ROWS.iter().map(|row| roles(row.fields, &[])).collect());
        static OF_GEN_AI: LazyLock<Roles> = LazyLock::new(|| roles(&[field::GEN_AI], field::GEN_AI_OUTCOMES));

        let roles = if self.is_gen_ai() { &*OF_GEN_AI } else { &BY_KIND[self.kind as usize] };
        // A tool named by its span may have an argument that is called `name`.
        let is_argument = self.suffix.is_some() && name == "name";
        roles.get(name).copied().filter(|_| !is_argument).unwrap_or_else(|| {
            let meaning = if field::is_attribute(name) {
                Meaning::Attribute
            } else if field::is_vendors(name) {
                Meaning::Vendor
            } else if self.is_gen_ai() && name.starts_with("gen_ai.request.") {
                Meaning::Parameter
            } else {
                Meaning::Other
            };
            Role { outcome: field::OUTCOMES.contains(&name), ..Role::unlisted(meaning, name) }
        })
    }
}

/// Where two tables have the same name, the first decides.
fn roles(tables: &[Names], outcomes: &[&str]) -> FxHashMap<&'static str, Role> {
    let rows = tables.iter().chain([&field::COMMON]).copied().flatten();
    let mut roles = FxHashMap::default();
    for (rank, (meaning, name)) in
        rows.flat_map(|(meaning, names)| names.iter().map(|name| (*meaning, *name))).enumerate()
    {
        let outcome = field::OUTCOMES.contains(&name)
            || outcomes.contains(&name)
            || matches!(meaning, Meaning::Documents | Meaning::Embeddings);
        roles.entry(name).or_insert(Role { rank: rank as u8, outcome, ..Role::of(meaning) });
    }
    if roles.contains_key("tokens") {
        for (count, name) in field::counts() {
            roles.insert(
                name,
                Role { count: Some(count), outcome: outcomes.contains(&name), ..Role::of(Meaning::Count) },
            );
        }
    }
    roles
}

fn near_miss(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    let distance = |known: &str| {
        let head = name.split('.').take(known.split('.').count()).collect::<Vec<_>>().join(".");
        let word = name.strip_prefix("jido.").and_then(|rest| rest.split('.').next());
        let short = word.is_some() && word == known.strip_prefix("jido.composer.");
        let longer = head.strip_prefix(known).is_some_and(|rest| rest.starts_with(['_', '-']));
        if short || longer { 1 } else { strsim::osa_distance(&head, known) }
    };
    ROWS.iter()
        .flat_map(|row| row.spans)
        .map(|known| (distance(known), *known))
        .min()
        .filter(|(distance, _)| *distance <= 2)
        .map(|(_, known)| known)
}

/// Declares the metadata of a span or event that no macro call stands for.
macro_rules! metadata {
    ($name:expr, $target:expr, $level:expr, $fields:expr, $kind:ident) => {{
        static CALLSITE: tracing_core::callsite::DefaultCallsite = tracing_core::callsite::DefaultCallsite::new(&META);
        static META: tracing::Metadata<'static> = tracing_core::metadata! {
            name: $name, target: $target, level: $level, fields: $fields, callsite: &CALLSITE,
            kind: tracing::metadata::Kind::$kind,
        };
        &META
    }};
}
pub(crate) use metadata;
