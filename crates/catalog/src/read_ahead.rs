//! Runs many iterators side by side, and hands out their items in the order in which one thread would find them.
//!
//! A source yields items, and further sources whose items take their place: files yield row groups, and those yield
//! batches. Each thread stays on its current source. When that is done, it takes the first source that no thread is
//! reading, so few items wait in memory. The caller also takes steps, and waits only for one that is already running.
//! It therefore works on any pool, however small or busy.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

/// For each helper thread, the bytes of items that may wait for a slow caller.
const NEAR_BYTES: usize = 4 << 20;
/// For each helper thread, the bytes of items that may wait for earlier items. A million rows fit.
const FAR_BYTES: usize = 24 << 20;
/// The overhead that is added to each item's declared size.
const ITEM_BYTES: usize = 16 << 10;

pub(crate) enum Step<T> {
    Item { item: T, bytes: usize },
    Source(Source<T>),
    Later(Later<T>),
}

pub(crate) type Source<T> = Box<dyn Iterator<Item = Step<T>> + Send>;
type Later<T> = Box<dyn FnOnce() -> Step<T> + Send>;

impl<T: 'static> Step<T> {
    /// An item that holds little memory.
    pub fn small(item: T) -> Self {
        Self::Item { item, bytes: 0 }
    }

    /// A step during which another thread may go on with its source.
    pub fn later(step: impl FnOnce() -> Self + Send + 'static) -> Self {
        Self::Later(Box::new(step))
    }
}

/// The number of a step within its source, after those of the sources above. These sort in the order of the output.
type Position = Vec<u64>;

enum Task<T> {
    Source(Source<T>),
    Later(Later<T>),
}

enum Slot<T> {
    Idle(Source<T>),
    Stepping,
    /// In a [`Step::later`]. The next slot is its source.
    Finishing,
}

struct State<T> {
    slots: BTreeMap<Position, Slot<T>>,
    /// Items or panics, with their sizes in bytes.
    ready: BTreeMap<Position, (thread::Result<T>, usize)>,
    ready_bytes: usize,
    /// Helper threads, including those still queued in the pool.
    helpers: usize,
    most_helpers: usize,
    is_awaited: bool,
}

struct Shared<T> {
    state: Mutex<State<T>>,
    stepped: Condvar,
}

pub(crate) struct ReadAhead<T>(Arc<Shared<T>>);

impl<T> State<T> {
    /// The first position that has too many ready items before it.
    fn horizon(&self) -> Option<&Position> {
        let mut before = 0;
        let mut ready = self.ready.iter();
        let is_too_much = |(_, (_, bytes)): &(_, &(_, usize))| {
            before += bytes;
            before >= self.most_helpers * NEAR_BYTES
        };
        ready.find(is_too_much).map(|(position, _)| position)
    }

    /// The source that a thread should go on with after its step at `last`, else the earliest that may take a step.
    /// A decoder's pages are in its thread's cache, so another takes it only if there is nothing else.
    fn next_source(&self, last: Option<&Position>) -> Option<&Position> {
        let (first, _) = self.slots.first_key_value()?;
        let has_room = self.ready_bytes < self.most_helpers * FAR_BYTES;
        let horizon = self.horizon().filter(|&horizon| horizon < first || !has_room);
        let is_near = |&(position, _): &(&Position, _)| horizon.is_none_or(|horizon| position < horizon);
        let own = last.and_then(|last| self.slots.range::<Position, _>(last..).next());
        if let Some((position, Slot::Idle(_))) = own.filter(is_near) {
            return Some(position);
        }
        let (mut is_in_use, mut last_resort) = (false, None);
        for (position, slot) in self.slots.iter().take_while(is_near) {
            match slot {
                Slot::Idle(_) if is_in_use => last_resort = last_resort.or(Some(position)),
                Slot::Idle(_) => return Some(position),
                Slot::Stepping | Slot::Finishing => {}
            }
            is_in_use = matches!(slot, Slot::Finishing);
        }
        last_resort
    }

    fn take_source(&mut self, last: Option<&Position>) -> Option<(Position, Task<T>)> {
        let position = self.next_source(last)?.clone();
        match self.slots.insert(position.clone(), Slot::Stepping) {
            Some(Slot::Idle(source)) => Some((position, Task::Source(source))),
            _ => None,
        }
    }

    fn add_ready(&mut self, position: Position, item: thread::Result<T>, bytes: usize) {
        self.ready_bytes += bytes + ITEM_BYTES;
        self.ready.insert(position, (item, bytes + ITEM_BYTES));
    }

    /// The first item, unless a step before it is still to be done.
    fn take_ready(&mut self) -> Option<thread::Result<T>> {
        let first = self.ready.first_entry()?;
        let is_due = self.slots.first_key_value().is_none_or(|(slot, _)| first.key() < slot);
        let (item, bytes) = is_due.then(|| first.remove())?;
        self.ready_bytes -= bytes;
        Some(item)
    }
}

impl<T> Shared<T> {
    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Send + 'static> Shared<T> {
    fn call_helper(self: &Arc<Self>, state: &mut State<T>) {
        if state.helpers < state.most_helpers && state.next_source(None).is_some() {
            state.helpers += 1;
            let shared = self.clone();
            rayon::spawn(move || {
                let (mut state, mut last) = (shared.lock(), None);
                while let Some(task) = state.take_source(last.as_ref()) {
                    last = Some(task.0.clone());
                    state = shared.step(state, task);
                }
                state.helpers -= 1;
            });
        }
    }

    /// Takes one step, without the lock.
    fn step<'a>(
        self: &'a Arc<Self>,
        mut state: MutexGuard<'a, State<T>>,
        (position, task): (Position, Task<T>),
    ) -> MutexGuard<'a, State<T>> {
        self.call_helper(&mut state);
        drop(state);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| match task {
            Task::Source(mut source) => source.next().map(|step| (step, Some(source))),
            Task::Later(later) => Some((later(), None)),
        }));
        let mut state = self.lock();
        if state.slots.remove(&position).is_none() {
            // The caller has left.
            return state;
        }
        // Notifying is a system call, so it is skipped unless the caller is waiting.
        if state.is_awaited {
            self.stepped.notify_one();
        }
        match outcome {
            Ok(None) => {}
            Ok(Some((step, source))) => {
                if let Some(source) = source {
                    let mut following = position.clone();
                    following[position.len() - 1] += 1;
                    state.slots.insert(following, Slot::Idle(source));
                }
                match step {
                    Step::Item { item, bytes } => state.add_ready(position, Ok(item), bytes),
                    Step::Source(inner) => _ = state.slots.insert([position, vec![0]].concat(), Slot::Idle(inner)),
                    Step::Later(later) => {
                        state.slots.insert(position.clone(), Slot::Finishing);
                        return self.step(state, (position, Task::Later(later)));
                    }
                }
            }
            Err(panic) => state.add_ready(position, Err(panic), 0),
        }
        state
    }
}

impl<T> ReadAhead<T> {
    /// Nothing runs before the first item is asked for. The helpers are threads of the current rayon pool.
    pub fn new(source: impl Iterator<Item = Step<T>> + Send + 'static) -> Self {
        let slots = BTreeMap::from([(vec![0], Slot::Idle(Box::new(source) as Source<T>))]);
        let state = State {
            slots,
            ready: BTreeMap::new(),
            ready_bytes: 0,
            helpers: 0,
            most_helpers: rayon::current_num_threads() - 1,
            is_awaited: false,
        };
        Self(Arc::new(Shared { state: Mutex::new(state), stepped: Condvar::new() }))
    }
}

impl<T: Send + 'static> Iterator for ReadAhead<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let mut state = self.0.lock();
        loop {
            if let Some(item) = state.take_ready() {
                self.0.call_helper(&mut state);
                drop(state);
                return Some(item.unwrap_or_else(|panic| panic::resume_unwind(panic)));
            }
            state = match state.take_source(None) {
                Some(task) => self.0.step(state, task),
                None if state.slots.is_empty() => return None,
                None => {
                    state.is_awaited = true;
                    state = self.0.stepped.wait(state).unwrap_or_else(PoisonError::into_inner);
                    state.is_awaited = false;
                    state
                }
            };
        }
    }
}

impl<T> Drop for ReadAhead<T> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        let held = (std::mem::take(&mut state.slots), std::mem::take(&mut state.ready));
        drop(state);
        drop(held);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::sync::{Barrier, mpsc};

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
        let make = move |_| Step::Item { item: counter.fetch_add(1, Ordering::SeqCst), bytes: NEAR_BYTES / 2 };
        in_pool(3, || {
            for item in ReadAhead::new((0..500).map(make)) {
                thread::yield_now();
                assert!(made.load(Ordering::SeqCst) <= item + 6);
            }
        });
    }

    #[test]
    fn items_behind_a_slow_step_stay_bounded() {
        let (made, (release, wait)) = (Arc::new(AtomicUsize::new(0)), mpsc::channel());
        let counter = made.clone();
        let slow = Step::later(move || {
            wait.recv().unwrap();
            (0..1000).for_each(|_| thread::yield_now());
            Step::small(made.load(Ordering::SeqCst))
        });
        let make = move |_| {
            if counter.fetch_add(1, Ordering::SeqCst) == 3 {
                release.send(()).unwrap();
            }
            Step::Item { item: 0, bytes: FAR_BYTES / 4 }
        };
        let steps = std::iter::once(slow).chain((0..500).map(make));
        assert_eq!(in_pool(2, || ReadAhead::new(steps).next()), Some(4));
    }

    #[test]
    fn a_source_stays_with_its_thread_while_there_is_other_work() {
        let idle = || Slot::<()>::Idle(Box::new(std::iter::empty()));
        let reader = ReadAhead::new(std::iter::empty());
        let mut state = reader.0.lock();
        state.slots = BTreeMap::from([(vec![0, 4], Slot::Finishing), (vec![0, 5], idle()), (vec![1, 2], idle())]);
        assert_eq!(state.next_source(None), Some(&vec![1, 2]));
        state.slots.remove(&vec![0, 4]);
        assert_eq!(state.next_source(None), Some(&vec![0, 5]));
        assert_eq!(state.next_source(Some(&vec![1, 1])), Some(&vec![1, 2]));
        state.slots = BTreeMap::from([(vec![0, 4], Slot::Finishing), (vec![0, 5], idle())]);
        assert_eq!(state.next_source(None), Some(&vec![0, 5]));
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
