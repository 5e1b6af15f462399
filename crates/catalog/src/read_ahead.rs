//! Runs many iterators side by side, and hands out their items in the order in which one thread would find them.
//!
//! A source yields items, and further sources whose items take their place: files yield row groups, and those yield
//! batches. Each thread takes one step of the earliest source that nobody is in, so little piles up. The caller works
//! too, and waits only for a step that is running. So any pool will do, however small or busy.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

/// How far each helping thread may get ahead of the caller.
const BYTES_PER_HELPER: usize = 8 << 20;
/// What an item is taken to weigh besides its declared bytes.
const ITEM_BYTES: usize = 16 << 10;

pub(crate) enum Step<T> {
    Item { item: T, bytes: usize },
    Source(Source<T>),
}

pub(crate) type Source<T> = Box<dyn Iterator<Item = Step<T>> + Send>;

impl<T: 'static> Step<T> {
    /// An item that holds little memory.
    pub fn small(item: T) -> Self {
        Self::Item { item, bytes: 0 }
    }

    /// A step that any thread may take.
    pub fn later(step: impl FnOnce() -> Self + Send + 'static) -> Self {
        Self::Source(Box::new(std::iter::once_with(step)))
    }
}

/// The number of a step within its source, after those of the sources above. These sort in the order of the output.
type Position = Vec<u64>;

enum Slot<T> {
    Idle(Source<T>),
    Running,
    /// An item or a panic, and its weight.
    Ready(thread::Result<T>, usize),
}

struct State<T> {
    slots: BTreeMap<Position, Slot<T>>,
    ready_bytes: usize,
    /// Those that are queued in the pool count too.
    helpers: usize,
    most_helpers: usize,
}

struct Shared<T> {
    state: Mutex<State<T>>,
    stepped: Condvar,
}

pub(crate) struct ReadAhead<T>(Arc<Shared<T>>);

impl<T> State<T> {
    /// The earliest source that may take a step. The first one always may: the caller is waiting for it.
    fn next_source(&self) -> Option<&Position> {
        let has_room = self.ready_bytes < self.most_helpers * BYTES_PER_HELPER;
        let mut slots = self.slots.iter().take(if has_room { usize::MAX } else { 1 });
        slots.find(|(_, slot)| matches!(slot, Slot::Idle(_))).map(|(position, _)| position)
    }

    fn take_source(&mut self) -> Option<(Position, Source<T>)> {
        let position = self.next_source()?.clone();
        match self.slots.insert(position.clone(), Slot::Running) {
            Some(Slot::Idle(source)) => Some((position, source)),
            _ => None,
        }
    }

    fn add_ready(&mut self, position: Position, item: thread::Result<T>, bytes: usize) {
        self.ready_bytes += bytes + ITEM_BYTES;
        self.slots.insert(position, Slot::Ready(item, bytes + ITEM_BYTES));
    }
}

impl<T> Shared<T> {
    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Send + 'static> Shared<T> {
    fn call_helper(self: &Arc<Self>, state: &mut State<T>) {
        if state.helpers < state.most_helpers && state.next_source().is_some() {
            state.helpers += 1;
            let shared = self.clone();
            rayon::spawn(move || {
                let mut state = shared.lock();
                while let Some(source) = state.take_source() {
                    state = shared.step(state, source);
                }
                state.helpers -= 1;
            });
        }
    }

    /// Takes one step of a source, without the lock.
    fn step<'a>(
        self: &'a Arc<Self>,
        mut state: MutexGuard<'a, State<T>>,
        (position, mut source): (Position, Source<T>),
    ) -> MutexGuard<'a, State<T>> {
        self.call_helper(&mut state);
        drop(state);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| source.next().map(|step| (step, source))));
        let mut state = self.lock();
        if state.slots.remove(&position).is_none() {
            // The caller has left.
            return state;
        }
        match outcome {
            Ok(None) => {}
            Ok(Some((step, source))) => {
                let mut following = position.clone();
                following[position.len() - 1] += 1;
                state.slots.insert(following, Slot::Idle(source));
                match step {
                    Step::Item { item, bytes } => state.add_ready(position, Ok(item), bytes),
                    Step::Source(inner) => _ = state.slots.insert([position, vec![0]].concat(), Slot::Idle(inner)),
                }
            }
            Err(panic) => state.add_ready(position, Err(panic), 0),
        }
        self.stepped.notify_one();
        state
    }
}

impl<T> ReadAhead<T> {
    /// Nothing runs before the first item is asked for. The helpers are threads of the current rayon pool.
    pub fn new(source: impl Iterator<Item = Step<T>> + Send + 'static) -> Self {
        let slots = BTreeMap::from([(vec![0], Slot::Idle(Box::new(source) as Source<T>))]);
        let state = State { slots, ready_bytes: 0, helpers: 0, most_helpers: rayon::current_num_threads() - 1 };
        Self(Arc::new(Shared { state: Mutex::new(state), stepped: Condvar::new() }))
    }
}

impl<T: Send + 'static> Iterator for ReadAhead<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let mut state = self.0.lock();
        loop {
            let first = state.slots.first_entry()?;
            if matches!(first.get(), Slot::Ready(..))
                && let Slot::Ready(item, bytes) = first.remove()
            {
                state.ready_bytes -= bytes;
                self.0.call_helper(&mut state);
                drop(state);
                return Some(item.unwrap_or_else(|panic| panic::resume_unwind(panic)));
            }
            state = match state.take_source() {
                Some(source) => self.0.step(state, source),
                None => self.0.stepped.wait(state).unwrap_or_else(PoisonError::into_inner),
            };
        }
    }
}

impl<T> Drop for ReadAhead<T> {
    fn drop(&mut self) {
        let slots = std::mem::take(&mut self.0.lock().slots);
        drop(slots);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    fn in_pool<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
    }

    /// The numbers of `range`, through sources nested as deep as halving takes.
    fn halves(range: std::ops::Range<u32>) -> Step<u32> {
        if range.len() == 1 {
            return Step::Item { item: range.start, bytes: range.start as usize * 4000 };
        }
        let middle = range.start.midpoint(range.end);
        Step::Source(Box::new([range.start..middle, middle..range.end].into_iter().map(halves)))
    }

    #[test]
    fn items_come_in_order_on_any_number_of_threads() {
        for threads in [1, 2, 7] {
            let items: Vec<_> = in_pool(threads, || ReadAhead::new(std::iter::once(halves(0..3000))).collect());
            assert_eq!(items, Vec::from_iter(0..3000));
        }
    }

    #[test]
    fn steps_run_side_by_side() {
        // Neither step can end before the other has begun.
        let barrier = Arc::new(Barrier::new(2));
        let meet = move |item| {
            let barrier = barrier.clone();
            Step::later(move || {
                barrier.wait();
                Step::small(item)
            })
        };
        assert_eq!(in_pool(2, || ReadAhead::new((0..2).map(meet)).collect::<Vec<_>>()), [0, 1]);
    }

    #[test]
    fn helpers_stay_a_bounded_way_ahead() {
        let made = Arc::new(AtomicUsize::new(0));
        let counter = made.clone();
        let make = move |_| Step::Item { item: counter.fetch_add(1, Ordering::SeqCst), bytes: BYTES_PER_HELPER / 2 };
        in_pool(3, || {
            for item in ReadAhead::new((0..500).map(make)) {
                thread::yield_now();
                assert!(made.load(Ordering::SeqCst) <= item + 6);
            }
        });
    }

    #[test]
    fn a_panic_reaches_the_caller_in_its_turn() {
        let step = |item| Step::later(move || if item == 5 { panic!("five") } else { Step::small(item) });
        let mut seen = Vec::new();
        let run = AssertUnwindSafe(|| in_pool(4, || ReadAhead::new((0..9).map(step)).for_each(|item| seen.push(item))));
        assert!(panic::catch_unwind(run).is_err());
        assert_eq!(seen, [0, 1, 2, 3, 4]);
    }
}
