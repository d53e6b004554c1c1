//! Swaps of different keys that are ready together share a script call, where a server allows it.
//! Starting the script costs the server several times what one more key does.

use std::cell::RefCell;
use std::rc::Rc;

use tokio::sync::oneshot;
use tokio::task::spawn_local;

use crate::Error;
use crate::router::Router;
use crate::script::{Refusal, Swap};
use crate::timeline::Lead;

/// Few enough that the server works on one call while the instance prepares the next.
const MAX_SWAPS: usize = 16;

/// `None` if all was as expected, and the lead of the server that answered.
type Answer = Result<(Option<Refusal>, Lead), Error>;

pub(crate) struct Convoys {
    router: Rc<Router>,
    /// The convoy that more swaps can join.
    forming: RefCell<Option<Rc<RefCell<Convoy>>>>,
}

type Convoy = (Vec<Swap>, Vec<oneshot::Sender<Answer>>);

impl Convoys {
    pub(crate) fn new(router: Rc<Router>) -> Self {
        Self { router, forming: RefCell::new(None) }
    }

    pub(crate) async fn swap(&self, swap: Swap) -> Answer {
        if !self.router.takes_many_keys() {
            let (mut refusals, lead) = self.router.swap(&[swap]).await?;
            return Ok((refusals.pop().flatten(), lead));
        }
        let (reply, answer) = oneshot::channel();
        self.join(swap, reply);
        answer.await.unwrap_or_else(|_| Err(Error::timed_out()))
    }

    fn join(&self, swap: Swap, reply: oneshot::Sender<Answer>) {
        let mut forming = self.forming.borrow_mut();
        // One that has left is empty.
        forming.take_if(|convoy| !(1..MAX_SWAPS).contains(&convoy.borrow().0.len()));
        let convoy = forming.get_or_insert_with(|| {
            let convoy = Rc::default();
            // It starts after the tasks that are ready now, and so takes their swaps along.
            spawn_local(send(Rc::clone(&self.router), Rc::clone(&convoy)));
            convoy
        });
        let (swaps, replies) = &mut *convoy.borrow_mut();
        swaps.push(swap);
        replies.push(reply);
    }
}

async fn send(router: Rc<Router>, convoy: Rc<RefCell<Convoy>>) {
    let (swaps, replies) = convoy.take();
    match router.swap(&swaps).await {
        Ok((refusals, lead)) => {
            for (reply, refusal) in replies.into_iter().zip(refusals) {
                let _ = reply.send(Ok((refusal, lead)));
            }
        }
        Err(error) => replies.into_iter().for_each(|reply| drop(reply.send(Err(error.clone())))),
    }
}
