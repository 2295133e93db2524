//! The WorkloadRebalancers and ClusterTaintPolicies. No plan reads them: they act through the bindings
//! and the Clusters.

use std::sync::Arc;

use towline_api::rebalancer::Rebalancer;
use towline_api::taint_policy::TaintPolicy;

use super::Index;
use super::affected::{Affected, Task};
use super::collections::ByName;

impl Index {
    pub fn rebalancers(&self) -> &ByName<Rebalancer> {
        &self.rebalancers
    }

    pub fn set_rebalancer(&mut self, rebalancer: Arc<Rebalancer>) -> Affected {
        let name = rebalancer.reference();
        self.rebalancers.replace(name.clone(), Some(rebalancer));
        let mut affected = self.unfinished_rebalancers();
        affected.tasks.push(Task::Rebalancer(name));
        affected
    }

    pub fn remove_rebalancer(&mut self, rebalancer: &Rebalancer) -> Affected {
        self.rebalancers.replace(rebalancer.reference(), None);
        self.unfinished_rebalancers()
    }

    /// They wait for bindings, and for each other.
    pub(super) fn unfinished_rebalancers(&self) -> Affected {
        let unfinished = self.rebalancers.iter().filter(|one| one.status.finish_time.is_none());
        let tasks = unfinished.map(|one| Task::Rebalancer(one.reference())).collect();
        Affected { tasks, ..Affected::default() }
    }

    pub fn taint_policies(&self) -> &ByName<TaintPolicy> {
        &self.taint_policies
    }

    pub fn set_taint_policy(&mut self, policy: Arc<TaintPolicy>) -> Affected {
        self.taint_policies.replace(policy.reference(), Some(policy));
        Task::Taints.into()
    }

    pub fn remove_taint_policy(&mut self, policy: &TaintPolicy) -> Affected {
        self.taint_policies.replace(policy.reference(), None);
        Task::Taints.into()
    }
}
