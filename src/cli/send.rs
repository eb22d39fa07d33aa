//! `jido send`.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{Ending, say};
use crate::config::{Setup, Vars};
use crate::export::otlp::resend::Resender;
use crate::export::otlp::stored::{self, Reader, Stored};
use crate::redact::Secrets;

/// How often a long send says how far it is.
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

struct Send {
    resender: Resender,
    last_said: Instant,
    ending: Ending,
    /// Some of the spool was kept for another destination.
    has_others: bool,
}

pub(super) fn run(path: &Path, vars: &Vars) -> Ending {
    let start = || {
        let setup = Setup::read(vars, None, &[], false).map_err(|error| error.to_string())?;
        setup.warnings.iter().for_each(|warning| say(warning));
        if let Some(name) = vars.about_privacy().next() {
            say(&format!("{name} counts only when spans are recorded; these go as they were stored"));
        }
        let unset = "no destination is set; set PHOENIX_COLLECTOR_ENDPOINT or OTEL_EXPORTER_OTLP_ENDPOINT";
        let endpoint = setup.endpoints.into_iter().next().ok_or(unset)?;
        let (shown, project) = (endpoint.shown(), vars.get("PHOENIX_PROJECT").map(|var| var.value.to_owned()));
        let resender =
            Resender::start(endpoint, project, Secrets::new(vars.all())).map_err(|error| error.to_string())?;
        Ok::<_, String>((resender, shown))
    };
    let Ok((resender, shown)) = start().inspect_err(|message| say(message)) else { return Ending::Unusable };
    let mut send = Send { resender, last_said: Instant::now(), ending: Ending::Complete, has_others: false };
    if let Err(cause) = stored::read(path, &mut send).and_then(|()| send.resender.wait_for(0)) {
        send.flaw(format!("{} was not all sent: {cause}", path.display()));
    }
    let (stats, left_out) = (send.resender.stats(), send.resender.left_out);
    if left_out > 0 {
        send.flaw(format!("{left_out} scores are left out, as they were stored for a Phoenix"));
    }
    if stats.dropped > 0 {
        send.flaw(format!("{} spans and scores were not taken: {}", stats.dropped, send.resender.loss()));
    }
    say(&format!("sent {} spans and scores to {shown}", stats.exported));
    if send.has_others {
        say(&format!(
            "those that were kept for another destination stay in {}; remove it when you are done",
            path.display()
        ));
    }
    send.ending
}

impl Reader for Send {
    fn take(&mut self, stored: Stored) -> io::Result<()> {
        self.resender.send(stored)
    }

    fn flaw(&mut self, message: String) {
        say(&message);
        self.ending = Ending::Incomplete;
    }

    fn progress(&mut self, read: u64, of: u64) {
        if self.last_said.elapsed() > PROGRESS_EVERY {
            self.last_said = Instant::now();
            say(&format!("{}% read, {} sent", read * 100 / of.max(read).max(1), self.resender.stats().exported));
        }
    }

    fn takes_live(&self) -> bool {
        false
    }

    fn finish_owner(&mut self, name: &str, files: &[PathBuf]) -> io::Result<()> {
        self.has_others |= !self.resender.finish_owner(name, files)?;
        Ok(())
    }
}
