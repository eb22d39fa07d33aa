//! Counts each queued span once, when its last destination is done with it, and gives its memory back.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Charge, Shared};
use crate::model::Loss;
use crate::observe::stats::Disposition;

/// A few neighbours in a queue, whose memory is given back together.
pub(super) struct Group {
    shared: Arc<Shared>,
    _charge: Charge,
}

impl Group {
    pub(super) fn new(shared: &Arc<Shared>, charge: Charge) -> Arc<Group> {
        Arc::new(Group { shared: shared.clone(), _charge: charge })
    }
}

/// The worst that has become of a span with several destinations.
pub(super) struct Outcome(Arc<Shared>, Mutex<(Disposition, Loss)>);

impl Outcome {
    pub(super) fn new(shared: &Arc<Shared>, so_far: Disposition) -> Arc<Outcome> {
        Arc::new(Outcome(shared.clone(), Mutex::new((so_far, Loss::None))))
    }
}

impl Drop for Outcome {
    fn drop(&mut self) {
        let (disposition, loss) = *self.1.get_mut();
        self.0.counters.ended(disposition, loss);
    }
}

/// Goes with a span in one queue. What it says when it is dropped is what became of the span there.
pub(crate) struct Receipt {
    group: Arc<Group>,
    outcome: Option<Arc<Outcome>>,
    pub(super) disposition: Disposition,
    pub(super) loss: Loss,
}

impl Receipt {
    pub(super) fn new(group: &Arc<Group>, loss: Loss, outcome: Option<Arc<Outcome>>) -> Receipt {
        Receipt { group: group.clone(), outcome, disposition: Disposition::Failed, loss }
    }

    pub(super) fn settle(mut self, disposition: Disposition) {
        self.disposition = disposition;
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let Some(outcome) = &self.outcome else { return self.group.shared.counters.ended(self.disposition, self.loss) };
        let mut worst = outcome.1.lock();
        *worst = (worst.0.max(self.disposition), worst.1.max(self.loss));
    }
}
