//! Looks up members' names, to tell a new cluster domain from a slip.

use std::time::Duration;

use futures::future::join_all;
use tokio::{net::lookup_host, time::timeout};

use crate::model::{DomainEvidence, LookUp};

const DEADLINE: Duration = Duration::from_secs(10);

/// An outage of DNS does not take back what `earlier` found.
pub async fn weigh_domain(
    LookUp { old_domain, addresses }: LookUp,
    earlier: DomainEvidence,
) -> DomainEvidence {
    let resolves = async |address: &str| matches!(timeout(DEADLINE, lookup_host(address)).await, Ok(Ok(_)));
    let any = async |index: usize| {
        join_all(addresses.iter().map(|pair| resolves(&pair[index]))).await.contains(&true)
    };
    match tokio::join!(any(0), any(1)) {
        (true, false) => DomainEvidence::Against { old_domain },
        (false, false) if earlier != DomainEvidence::Awaited => earlier,
        _ => DomainEvidence::Lacking,
    }
}

#[cfg(test)]
mod tests {
    use super::{DomainEvidence::*, *};

    #[tokio::test]
    async fn the_evidence_is_that_an_old_name_resolves_and_no_new_one_does() {
        // Neither needs a name server: one is an address already, and the other has no port.
        let (good, bad) = ("127.0.0.1:1", "no-port");
        let against = || Against { old_domain: "old".into() };
        for (pairs, earlier, expected) in [
            (vec![[bad, bad], [good, bad]], Awaited, against()),
            (vec![[good, bad], [good, good]], against(), Lacking),
            (vec![[bad, bad]], Awaited, Lacking),
            (vec![[bad, bad]], against(), against()),
        ] {
            let addresses = pairs.iter().map(|pair| pair.map(String::from)).collect();
            assert_eq!(
                weigh_domain(LookUp { old_domain: "old".into(), addresses }, earlier).await,
                expected,
                "{pairs:?}"
            );
        }
    }
}
