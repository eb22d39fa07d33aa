//! A step of the wall clock changes no duration. This binary replaces the C library's clock, for itself alone.
#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
#![allow(unsafe_code, reason = "safe code cannot step the clock of one process")]

mod common;

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use tracing::info_span;
use tracing::level_filters::LevelFilter;
use tracing_jido::testing::Capture;
use tracing_jido::{Settings, Slow};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const YEAR_SECONDS: i64 = 365 * DAY.as_secs() as i64;
const CLOCK_REALTIME: c_int = 0;
const RTLD_NEXT: *mut c_void = -1_isize as _;

static AHEAD_SECONDS: AtomicI64 = AtomicI64::new(0);

type GetTime = extern "C" fn(c_int, &mut [i64; 2]) -> c_int;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> Option<GetTime>;
}

#[unsafe(no_mangle)]
extern "C" fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int {
    // SAFETY: the name is a C string, and on these targets its function has this signature.
    let result = unsafe { dlsym(RTLD_NEXT, c"clock_gettime".as_ptr()) }.unwrap()(clock, time);
    if clock == CLOCK_REALTIME {
        time[0] += AHEAD_SECONDS.load(SeqCst);
    }
    result
}

fn run_across_step(level: LevelFilter, seconds: i64) -> Capture {
    let settings = Settings::new().level(level).slow(Slow::Agent, DAY).slow(Slow::Tool, DAY);
    let capture = Capture::with(common::builder(&[]).with_settings(settings)).unwrap();
    capture.run(|| {
        let _agent = info_span!("jido.composer.agent").entered();
        let _tool = info_span!("jido.composer.tool").entered();
        AHEAD_SECONDS.fetch_add(seconds, SeqCst);
    });
    capture
}

#[test]
fn a_step_makes_no_span_long_and_no_run_slow() {
    let before = SystemTime::now();
    assert_eq!(run_across_step(LevelFilter::WARN, YEAR_SECONDS).tree(), "");
    assert!(SystemTime::now() > before + DAY, "the clock did not step");

    for seconds in [YEAR_SECONDS, -YEAR_SECONDS] {
        let capture = run_across_step(LevelFilter::INFO, seconds);
        for span in ["agent", "tool"].map(|name| capture.span(name)) {
            assert!(span.start_time <= span.end_time && span.end_time < span.start_time + DAY, "{seconds}");
        }
    }
}
