//! The reading end of a view that a reflector keeps up to date.

use std::sync::Arc;

use tokio::sync::{Notify, watch};

use crate::core::View;

#[derive(Clone)]
pub struct Cache<T> {
    pub(super) view: watch::Receiver<View<T>>,
    pub(super) reread: Arc<Notify>,
}

impl<T> Cache<T> {
    /// Must not be held across an `await`.
    pub fn view(&self) -> watch::Ref<'_, View<T>> {
        self.view.borrow()
    }

    pub async fn changed(&mut self) {
        // If the reflector has died, `Tasks` is about to end the process.
        changed(Some(&mut self.view)).await;
    }

    pub(super) async fn loaded(&mut self) {
        while self.view().objects.is_none() {
            self.changed().await;
        }
    }

    /// Asks for a complete read, which alone can tell a quiet watch from a dead one.
    pub fn reread(&self) {
        self.reread.notify_one();
    }
}

/// Never resolves for a channel that is absent or closed.
pub async fn changed<T>(channel: Option<&mut watch::Receiver<T>>) {
    if let Some(channel) = channel
        && channel.changed().await.is_ok()
    {
        return;
    }
    std::future::pending().await
}
