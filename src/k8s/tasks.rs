//! Background work that must last as long as the process.

use std::convert::Infallible;

use anyhow::Context;
use tokio::task::JoinSet;

/// Dropping it stops them all.
#[derive(Default)]
pub struct Tasks(JoinSet<Infallible>);

impl Tasks {
    pub fn spawn(&mut self, task: impl Future<Output = Infallible> + Send + 'static) {
        self.0.spawn(task);
    }

    /// Runs `work`, unless a task dies first: to go on would be to act on a picture that no longer moves.
    pub async fn supervise<T>(&mut self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            Some(Err(death)) = self.0.join_next() => Err(death).context("a background task died"),
            result = work => result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_dies_ends_the_work() {
        let mut tasks = Tasks::default();
        tasks.spawn(std::future::pending());
        tasks.spawn(async { panic!("a bug") });
        let error = tasks.supervise::<()>(std::future::pending()).await.unwrap_err();
        assert!(format!("{error:#}").contains("a bug"), "{error:#}");
    }
}
