//! Custom tracers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use opentelemetry_sdk::trace::SpanData;
use tracing::field::Empty;
use tracing::info_span;
use tracing::span::Id;
use tracing_jido::Tracer;
use tracing_jido::testing::{Capture, CapturedSpan};

use crate::common::{builder, logged};

type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone, Default)]
struct Diary(Arc<Mutex<Vec<String>>>);

impl Diary {
    fn note(&self, what: &str, span: Option<&SpanData>) -> Outcome {
        // A tracer's own spans must not come back to it.
        info_span!(parent: None, "jido.agent.cmd");
        let about =
            span.map(|span| CapturedSpan::from(span.clone())).map(|span| format!(" {} {:?}", span.name, span.output()));
        self.0.lock().unwrap().push(what.to_owned() + &about.unwrap_or_default());
        Ok(())
    }
}

impl Tracer for Diary {
    fn span_start(&self, _: &Id, span: &SpanData) -> Outcome {
        self.note("start", Some(span))
    }
    fn span_stop(&self, _: &Id, span: &SpanData) -> Outcome {
        self.note("stop", Some(span))
    }
    fn span_exception(&self, _: &Id, span: &SpanData) -> Outcome {
        self.note("exception", Some(span))
    }
    fn span_enter(&self, _: &Id) -> Outcome {
        self.note("enter", None)
    }
    fn span_exit(&self, _: &Id) -> Outcome {
        self.note("exit", None)
    }
}

struct Faulty(fn() -> Outcome);

impl Tracer for Faulty {
    fn span_start(&self, _: &Id, _: &SpanData) -> Outcome {
        (self.0)()
    }
    fn span_stop(&self, _: &Id, _: &SpanData) -> Outcome {
        (self.0)()
    }
}

const FAULTS: [fn() -> Outcome; 2] = [|| Err("backend down".into()), || std::panic::resume_unwind(Box::new("boom"))];

#[test]
fn a_tracer_sees_each_span_start_and_end_whether_exported_or_not() {
    let diary = Diary::default();
    let capture = Capture::with(builder(&[("JIDO_LOG", "error")]).with_tracer(diary.clone())).unwrap();
    capture.run(|| {
        info_span!("jido.composer.agent", result = Empty).entered().record("result", "r");
        info_span!("jido.composer.tool", error = "boom");
    });
    let expected =
        ["start agent None", "enter", "exit", "stop agent Some(\"r\")", "start tool None", "exception tool None"];
    assert_eq!(*diary.0.lock().unwrap(), expected);
    assert_eq!(capture.tree(), "TOOL tool error\n");
}

#[test]
fn a_failing_tracer_costs_one_warning() {
    for fault in FAULTS {
        let diary = Diary::default();
        let logs = logged(builder(&[]).with_tracer(Faulty(fault)).with_tracer(diary.clone()), || {
            (0..3).for_each(|_| drop(info_span!("jido.composer.tool")));
        });
        assert_eq!((logs.with("tracer 1").len(), diary.0.lock().unwrap().len()), (1, 6));
    }
}

#[test]
fn strict_mode_raises_the_failure_in_the_caller_unless_it_is_unwinding() {
    for fault in FAULTS {
        let capture =
            Capture::with(builder(&[("JIDO_TRACER_FAILURE_MODE", "Strict")]).with_tracer(Faulty(fault))).unwrap();
        capture.run(|| {
            let raised = catch_unwind(|| drop(info_span!("jido.composer.tool.calm"))).unwrap_err();
            assert!(raised.downcast_ref::<String>().unwrap().contains("tracer 1"));
            let own = catch_unwind(AssertUnwindSafe(|| {
                let _span = info_span!("jido.composer.tool.unwinding").entered();
                std::panic::resume_unwind(Box::new(7));
            }));
            assert_eq!(own.unwrap_err().downcast_ref(), Some(&7));
        });
        assert_eq!(capture.tree(), "TOOL calm\nTOOL unwinding error\n");
    }
}
