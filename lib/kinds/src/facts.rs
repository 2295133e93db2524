//! What holds for every object of a kind. The default describes a supporting object, such as a Role.

#[derive(Debug, Clone, Copy, Default)]
pub struct Facts {
    /// It is not one of Kubernetes' own kinds.
    pub is_custom: bool,
    /// Towline has a rule for this custom kind, and does not go by conventions alone.
    pub has_shipped_rule: bool,
    /// It is a custom resource that runs no pods and holds no data, such as a route.
    pub is_supporting: bool,
    /// It is a custom resource that is healthy even if no controller writes its status.
    pub exists_is_enough: bool,
    /// It is a volume claim or a volume.
    pub is_storage: bool,
    /// The JSON pointer to its pod spec, if it runs pods.
    pub pod_spec: Option<&'static str>,
    /// Its controller replaces its pods when its pod template changes.
    pub rolls_pods: bool,
    /// The least that moving it risks. `Interpreter::hazard` adds what one object's spec shows.
    pub hazard: Option<Hazard>,
    pub apply_order: ApplyOrder,
    /// It runs once, so deleting and recreating it means running it again.
    pub runs_to_completion: bool,
    /// A copy cannot take a larger share once it exists.
    pub has_fixed_share: bool,
    /// Each replica may have volume claims of its own.
    pub has_claims_per_replica: bool,
    /// If it is deleted without its pods, the next object of its name adopts them.
    pub adopts_pods: bool,
    /// It honours Karmada's label that leaves the replica count to the member.
    pub can_retain_replicas: bool,
    /// A write must read the member's object first, for `Interpreter::keep_member_values`.
    pub keeps_member_values: bool,
    /// The image, command and args overriders do not look for its containers, as in Karmada.
    pub skips_container_overrides: bool,
    /// The hub writes the template's status, with `Interpreter::aggregate_status`.
    pub aggregates_status: bool,
}

impl Facts {
    /// The facts of a workload that has a pod template.
    pub(crate) fn workload() -> Self {
        Self { pod_spec: Some("/spec/template/spec"), ..Self::with_status() }
    }

    pub(crate) fn with_status() -> Self {
        Self { aggregates_status: true, ..Self::default() }
    }

    pub(crate) fn applied_with(apply_order: ApplyOrder) -> Self {
        Self { apply_order, ..Self::default() }
    }

    /// It runs pods, or it is a custom resource that is not known or declared to be a supporting one.
    pub fn is_workload(&self, declared_supporting: bool) -> bool {
        self.pod_spec.is_some() || self.is_custom && !self.is_supporting && !declared_supporting
    }

    /// Whether deleting it on a member could delete a volume claim too.
    pub fn may_own_claims(&self) -> bool {
        self.is_storage || self.is_custom || self.has_claims_per_replica
    }
}

/// Why a copy cannot simply be started on another cluster. Later variants are worse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hazard {
    MustNotRunTwice,
    MayHoldData,
    UsesVolumeClaim,
}

impl Hazard {
    /// Why the copy stays on its cluster, for the user.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::MustNotRunTwice => "it must not run twice, and the old copy would go on",
            Self::MayHoldData => "it may hold data there",
            Self::UsesVolumeClaim => "its data is in a volume claim there",
        }
    }
}

/// The order in which waiting objects are applied. What others need comes first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ApplyOrder {
    NamespacesAndCrds,
    AccountsQuotasAndClasses,
    Configuration,
    RoleBindings,
    #[default]
    Workloads,
    /// Webhooks, admission policies and APIServices come last, since they can block other writes.
    Admission,
}
