//! Memory in which a tree's values lie side by side, and which a thread uses again for its next tree.

use std::cell::{OnceCell, RefCell};

use bumpalo::Bump;

/// A thread does not keep one that has grown past this.
const KEPT: usize = 1 << 20;

thread_local!(static SPARE: RefCell<Vec<Bump>> = const { RefCell::new(Vec::new()) });

#[derive(Default)]
pub(crate) struct Arena(OnceCell<Bump>);

impl Arena {
    pub(super) fn memory(&self) -> &Bump {
        self.0.get_or_init(|| SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten().unwrap_or_default())
    }
}

impl Drop for Arena {
    #[inline]
    fn drop(&mut self) {
        if let Some(mut memory) = self.0.take() {
            memory.reset();
            _ = SPARE.try_with(|spare| (memory.allocated_bytes() <= KEPT).then(|| spare.borrow_mut().push(memory)));
        }
    }
}
