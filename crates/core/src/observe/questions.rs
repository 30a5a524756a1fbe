//! Carries a question about one key to the instance that has it, and the answer back.

use std::any::{Any, TypeId, type_name};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Waker};
use std::time::Duration;

use highwater_time::BoxError;
use parking_lot::{Condvar, Mutex};

/// A key's state, of the type that its operator has named.
pub type Answer = Option<Box<dyn Any + Send>>;

/// The types of an operator's keys and answers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct AnswerTypes {
    ids: [TypeId; 2],
    pub(crate) names: [&'static str; 2],
}

impl AnswerTypes {
    /// For keys `K` and answers `V`.
    pub fn of<K: 'static, V: 'static>() -> Self {
        Self {
            ids: [TypeId::of::<K>(), TypeId::of::<V>()],
            names: [type_name::<K>(), type_name::<V>()],
        }
    }
}

/// One instance's.
pub(crate) struct Mailbox {
    pub types: AnswerTypes,
    /// The instance's number among those of all processes, and how many those are.
    pub place: (usize, usize),
    thread: Waker,
    has_mail: AtomicBool,
    /// `None` once the instance is gone.
    questions: Mutex<Option<Vec<Question>>>,
}

struct Question {
    key: Box<dyn Any + Send>,
    reply: Arc<Reply>,
}

impl Drop for Question {
    fn drop(&mut self) {
        let mut state = self.reply.state.lock();
        state.0.get_or_insert_with(|| Err("the job is over".into()));
        let waker = state.1.take();
        drop(state);
        self.reply.has_come.notify_all();
        waker.into_iter().for_each(Waker::wake);
    }
}

type Outcome = Result<Answer, String>;

#[derive(Default)]
pub(crate) struct Reply {
    state: Mutex<(Option<Outcome>, Option<Waker>)>,
    has_come: Condvar,
}

impl Reply {
    pub fn wait(&self, limit: Duration) -> Option<Outcome> {
        let mut state = self.state.lock();
        self.has_come.wait_while_for(&mut state, |state| state.0.is_none(), limit);
        state.0.take()
    }

    pub fn poll(&self, waker: &Waker) -> Poll<Outcome> {
        let mut state = self.state.lock();
        state.1 = Some(waker.clone());
        state.0.take().map_or(Poll::Pending, Poll::Ready)
    }
}

impl Mailbox {
    pub fn new(types: AnswerTypes, place: (usize, usize), thread: Waker) -> Self {
        Self {
            types,
            place,
            thread,
            has_mail: false.into(),
            questions: Mutex::new(Some(Vec::new())),
        }
    }

    pub fn ask(&self, key: Box<dyn Any + Send>) -> Arc<Reply> {
        let reply = Arc::<Reply>::default();
        let question = Question { key, reply: Arc::clone(&reply) };
        if let Some(questions) = &mut *self.questions.lock() {
            questions.push(question);
        }
        self.has_mail.store(true, Ordering::Release);
        self.thread.wake_by_ref();
        reply
    }
}

/// The instance's end of a mailbox. Dropping it turns all questions away.
pub(crate) struct Desk(pub Arc<Mailbox>);

impl Desk {
    #[inline]
    pub fn has_mail(&self) -> bool {
        self.0.has_mail.load(Ordering::Acquire)
    }

    /// An error fails only its question. If it matters, the job's own work will meet it too.
    #[cold]
    pub fn answer(&self, answer: &mut dyn FnMut(&dyn Any) -> Result<Answer, BoxError>) {
        self.0.has_mail.swap(false, Ordering::AcqRel);
        let questions = self.0.questions.lock().as_mut().map(std::mem::take);
        for question in questions.into_iter().flatten() {
            let outcome = answer(&*question.key).map_err(|error| error.to_string());
            question.reply.state.lock().0 = Some(outcome);
        }
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        let unanswered = self.0.questions.lock().take();
        drop(unanswered);
    }
}
