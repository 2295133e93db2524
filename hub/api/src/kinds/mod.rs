//! The hub's kinds: the spec and status of each.

pub mod access;
pub mod binding;
pub mod cluster;
pub mod customization;
pub mod limit;
pub mod overrides;
pub mod policy;
pub mod rebalancer;
pub mod release;
pub mod taint_policy;
pub mod work;

use crate::fields::status::{Common, HasCommon, Phase, RequestPhase};

macro_rules! has_common {
    ($($status:ty => $phase:ty),*) => {$(
        impl HasCommon for $status {
            type Phase = $phase;

            fn common(&self) -> &Common<$phase> {
                &self.common
            }
        }
    )*};
}

has_common!(
    access::AccessStatus => RequestPhase,
    binding::BindingStatus => Phase,
    cluster::ClusterStatus => Phase,
    cluster::ClusterRequestStatus => RequestPhase,
    customization::CustomizationStatus => Phase,
    limit::LimitStatus => Phase,
    policy::PolicyStatus => Phase,
    rebalancer::RebalancerStatus => Phase,
    release::ApprovalStatus => Phase,
    release::ReleaseStatus => Phase,
    taint_policy::TaintPolicyStatus => Phase,
    work::WorkStatus => Phase
);
