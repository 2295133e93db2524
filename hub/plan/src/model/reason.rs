//! Every reason that a condition can have, with its meaning and remedy. The troubleshooting page is
//! generated from this list.

/// Defines `Reason` from lines of the form `Name: "meaning" => "remedy";`, grouped by topic.
macro_rules! reasons {
    ($($topic:literal { $($name:ident: $meaning:literal $(=> $remedy:literal)?;)* })*) => {
        /// The `reason` of a condition. It is stored as the variant's name.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Reason {
            $($(#[doc = $meaning] $name,)*)*
        }

        impl Reason {
            pub const BY_TOPIC: &[(&str, &[Self])] = &[$(($topic, &[$(Self::$name),*])),*];

            /// Reads a stored reason. `None` if another controller or a newer hub wrote it.
            pub fn parse(name: &str) -> Option<Self> {
                match name {
                    $($(stringify!($name) => Some(Self::$name),)*)*
                    _ => None,
                }
            }

            pub fn meaning(self) -> &'static str {
                match self {
                    $($(Self::$name => $meaning,)*)*
                }
            }

            /// What a user can do about it. `None` if nothing needs doing.
            pub fn remedy(self) -> Option<&'static str> {
                match self {
                    $($($(Self::$name => Some($remedy),)?)*)*
                    _ => None,
                }
            }
        }
    };
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

reasons! {
    "Scheduling" {
        NoMatchingPolicy: "No policy selects the template. Copies that it had stay, and edits do not reach them."
            => "Add it to a policy's resourceSelectors, or set propagateDeps on the policy of a workload that needs it.";
        NoClusterFit: "Every cluster fails a rule of the placement. The last placement is kept."
            => "Change the policy's placement, or the clusters' labels or taints.";
        Unschedulable: "The clusters that fit have no room for all the replicas."
            => "Add nodes or clusters, or lower the replicas or their requests.";
        SchedulerError: "The spread constraints cannot be met."
            => "Lower minGroups, raise maxGroups, or allow more clusters.";
        SpreadUnmet: "The template is placed, but its clusters do not meet its spread constraints. Nothing is deleted for that."
            => "Make a cluster of another group fit, and run `towline rebalance` on it. Or change the constraints.";
        WorkloadAffinityUnmet: "The workload is placed, but apart from one that it must be with, or with one that it must avoid. Nothing is evicted for that."
            => "If it lasts, run `towline rebalance` on the one that should move.";
        WaitingForClusters: "Some clusters have yet to connect to a restored hub, or to serve a CRD that was just sent to them."
            => "Wait: it ends with the grace period, or a minute after the CRD was sent.";
        WaitingForOverrides: "An override policy in the policy's dependentOverrides does not exist."
            => "Apply that override policy, or take it off the list.";
        SchedulingSuspended: "The binding has spec.suspension.scheduling."
            => "Remove that field from the binding.";
        OtherScheduler: "The policy names another scheduler, which has set no clusters."
            => "Check that scheduler, or make the policy again without schedulerName.";
        PendingActivation: "A Lazy policy's change has not reached the template. Or another policy has taken over, and would remove a copy."
            => "Run `towline activate`. Under a Lazy policy, an edit of the template does it too.";
        NoLongerRequired: "A dependency is on its way out, because no workload needs it."
            => "To keep it on the members, select it with a policy.";
        DependencyPolicyConflict: "The workloads that share a dependency have policies that differ on taking it over, or on preserving it. It is taken over, or preserved, if any says so."
            => "Make those policies agree, or select the dependency with a policy of its own.";
        DependentsAgree: "The policies of the workloads that share the dependency agree.";
        NoTargets: "The binding has no cluster."
            => "See its Scheduled condition.";
        InvalidTemplate: "The template is nested too deeply."
            => "Flatten it, or keep the deep part in a string.";
        CannotDivide: "The placement is Divided, and the template has replicas that Towline cannot divide. The last placement is kept."
            => "Place it as Duplicated, or give its kind a rule with replicaResource and replicaRevision.";
        RuleFailed: "A script of a ResourceInterpreterCustomization fails on the template. Its copies stay as they are."
            => "Mend the line that the message names. `towline interpret` runs the script with no hub.";
        FindingDependencies: "The hub has yet to list the dependencies that a script asks for. The copies stay as they are."
            => "Wait. If the hub cannot list a kind, give it the right to.";
        TemplateMissing: "The template went without passing the finalizer, so its copies stay."
            => "Create it again. To delete the copies, then delete it.";
        TemplateUnreadable: "The hub cannot list the template's kind."
            => "Give the hub's account get, list, watch and patch on that kind, or repair the API that serves it.";
        VersionNotServed: "The hub no longer serves the API version in which the template was sent. Its copies stay."
            => "Name a served version in the policy.";
        ViewStale: "The hub cannot list its policies, bindings, Works, Clusters, CRDs or Namespaces, and changes nothing meanwhile."
            => "The message has the cause. Mend the hub's rights or its API server.";
        TemplateDeleted: "The template was deleted, and its copies are going.";
        NamespaceTerminating: "The template's Namespace is being deleted.";
        PolicyUnreadable: "The hub cannot read the stored policy, and changes nothing."
            => "Apply the policy again.";
        Reserved: "It is in one of Towline's own namespaces, of a kind that is never placed, or made by Kubernetes itself."
            => "Put it in another namespace, or give your own object another name.";
        HubOnly: "It has the label towline.dev/hub-only. Copies that it had are left on the members, unmanaged."
            => "To place it, remove the label.";
        Bookkeeping: "It is Helm's record of a release, an unedited default account or part of Towline's installation. Copies that it had are left on the members, unmanaged."
            => "To place it, select it by name.";
        NotObserved: "The hub has not acted on the latest change. Only the commands and the console say this."
            => "If it lasts, check that the hub is running, and read its policy's Ready condition.";
        NotVisible: "You may not read what would tell. Only the commands and the console say this."
            => "Ask the hub's administrator for the right to read what is named.";
        DependencyNotReady: "A member refuses a supporting object of the workload, or has yet to apply it. The commands also say this of a dependency that is missing from the hub."
            => "Run `towline explain` on it.";
        Success: "The template is scheduled.";
        Activated: "The binding has its policy's present rules.";
    }
    "Applying and health" {
        Applying: "The agent has not answered for the current revision."
            => "Wait. If it lasts, run `towline explain cluster/NAME`.";
        AppliedFailed: "The member refused the object, or has one of that name that Towline may not take over. Or the hub could not store the Work."
            => "The message has the cause. Mend the template or the member's rights or quota, or set whenToTakeOver. The agent keeps trying.";
        FullyAppliedFailed: "Not every target has the current revision."
            => "See the Ready condition.";
        OverrideFailed: "An override rule cannot be applied. The cluster keeps what it has."
            => "Mend the rule that the message names.";
        RollingOut: "The member's controller is still rolling the workload out."
            => "Wait. If a pod is in trouble, the message soon begins with the cause.";
        Unhealthy: "The object is applied, and is not healthy yet, or not any more."
            => "If it lasts, mend what the message names, or revert the template.";
        HealthUnknown: "The agent cannot watch the object."
            => "Give the agent's account list and watch on its kind.";
        ProgressDeadlineExceeded: "A copy has not been Ready for the whole progress deadline. Nothing is deleted for that."
            => "Mend or revert what the message names.";
        RolloutWaiting: "A cluster's turn has not come."
            => "Wait for the clusters that the message names to be Ready, or revert the template.";
        WaitingForBackend: "A webhook configuration or an APIService is not applied on a cluster until the Service and workload behind it are ready there."
            => "Run `towline explain` on the object that the message names. If that cannot be ready without this one, annotate this template with towline.dev/order: none.";
        WaitingToRemove: "A copy stays until a webhook configuration, an APIService or a custom resource of its policy has left the cluster."
            => "Run `towline explain` on the object that the message names. If that is to stay, annotate its template with towline.dev/order: none.";
        SuspendDispatching: "The policy suspends dispatching."
            => "Remove spec.suspension from the policy.";
        Removing: "A copy is ordered removed, or waits for its replacement."
            => "If it lasts, bring its cluster back, or look for a finalizer on the member's object, with `towline get`.";
        Ready: "The current revision is applied and healthy on every target that maxSilent does not excuse.";
        Healthy: "The object is healthy by the rule of its kind.";
        AppliedSuccessful: "The member accepted this generation.";
        FullyAppliedSuccess: "Every target that maxSilent does not excuse accepted the current revision.";
        Dispatching: "The Work is sent to its agent.";
        AsDesired: "The object is in its desired state.";
        WithinDeadline: "The progress deadline has not passed.";
    }
    "The hub's API server" {
        NotInert: "The template also acts on the hub's API server, as it would in any cluster."
            => "Use the chart's `dedicated` mode, or give your API server the same settings.";
        Inert: "The template no longer acts on the hub's API server.";
    }
    "Drift" {
        Drifted: "A copy has drift that is not put right."
            => "`towline diff` shows it. Undo it on the member, take it into the template, or list it in ignorePaths.";
        FoundDrifts: "A copy differs from the template."
            => "Run `towline diff`.";
        FieldContested: "Something on the member keeps undoing the repair."
            => "Stop it, or list the field in ignorePaths.";
        FoundDiff: "Under ReportDiff, the member's object differs from the template."
            => "`towline diff` shows how. Make them agree, or switch to ServerSideApply.";
        FailedToReportDiff: "The agent could not compare the object."
            => "The message has the cause. Mend the template, or the agent's rights.";
        NotChecked: "Not every copy has been checked for drift."
            => "See the Ready condition.";
        ReportDiff: "The apply strategy only compares.";
        NotRequested: "The apply strategy is not ReportDiff.";
        NoDrift: "The copies match the template.";
        NoDiffFound: "The member's object matches the template.";
    }
    "Releases" {
        WaitingForRelease: "The policy has stages, and the current revision has not reached a cluster: its release is yet to be made, or is at an earlier stage."
            => "Wait. `towline rollout status` shows where the release is.";
        Releasing: "The release is on its way through a stage."
            => "Wait for the clusters that the message names.";
        WaitingForApproval: "The release's next stage needs an approval."
            => "Run `towline rollout approve`.";
        WaitingForWindow: "The release starts no cluster outside its stage's window."
            => "Wait until the time in the message, or mend the window or the label that it names.";
        Soaking: "A stage is healthy, and must stay so for its soak.";
        ReleasePaused: "Someone has paused the policy's releases."
            => "Run `towline rollout resume`.";
        ReleaseBlocked: "A cluster cannot be started: an override fails for it, or its window cannot be read. It gets none of the release."
            => "Mend what the message names.";
        ReleaseHalted: "Part of the release was refused or Degraded, so it starts no more clusters."
            => "Mend the templates, which makes a new release. Or run `towline rollout undo` or `towline rollout retry`.";
        RolledBack: "The release failed or was undone, and the clusters have an earlier one. The templates are as they were written."
            => "Mend or revert the templates, which makes a new release, or run `towline rollout retry`.";
        ManifestMissing: "A stored manifest that a Work, a release or a revision refers to is gone, or you may not read it. The cluster keeps what it has, and a deletion of the template may wait too."
            => "Restore the Secret towline-manifest-ID in towline-system, or let a newer release reach the cluster. If the message names a Work, deleting that ends the wait too. Its copy is then an orphan, until the cluster is next sent the object or you prune it.";
        Superseded: "A newer release came before this one had ended, or is about to.";
        Released: "The release has passed every stage.";
        ApprovalCounted: "The release has recorded an approval of this stage.";
        ApprovalUnused: "The approval is for no stage that needs one, or for a release that has ended."
            => "Run `towline rollout approve`, which finds the stage that waits.";
    }
    "Failover" {
        WithinToleration: "A cluster or a copy is in trouble, and the toleration has not ended."
            => "Wait, or bring the cluster back. `towline drain` moves its copies now.";
        MoveQueued: "A move waits for its turn under the hub's --eviction-rate."
            => "Wait, or raise that flag.";
        Moving: "A copy is being moved. The old one stays until the new one is Ready.";
        NoAlternativeCluster: "No other cluster can take over, so the copy stays."
            => "Bring the cluster back, or let the policy allow another.";
        FleetOutage: "Most of the fleet is silent, so the fault may be the hub's."
            => "Check the hub's network. `towline drain` moves a cluster's copies anyway.";
        UsesVolumeClaim: "The workload has data in a volume claim on the cluster that it should leave."
            => "Bring the cluster or its labels back. To move it without its data, run `towline activate` on it, or set spec.towline.failover.mode: Always.";
        MayHoldData: "It is a StatefulSet or a custom resource, or it mounts a volume that outlasts its pods."
            => "As for UsesVolumeClaim. A custom resource that is no workload can be annotated towline.dev/supporting: \"true\".";
        MustNotRunTwice: "It is a Job, a CronJob, a bare Pod or a Recreate Deployment, and the old copy would go on running."
            => "Bring the cluster back. If you know that the old copy has stopped, run `towline activate` on it.";
        JobRunning: "The Job has yet to finish. A drain lets it do so where it is.";
        FailoverDisabled: "The policy's failover mode is Never."
            => "Bring the cluster back, change the mode, or run `towline activate` on it.";
        Tolerated: "The policy tolerates the taint for ever."
            => "Bring the cluster back, or give the toleration a tolerationSeconds.";
        JobSuspended: "The Job is suspended, so `towline wait` does not wait for it to finish.";
        JobEnded: "The Job has ended, and would run again elsewhere.";
        ReplacementUnhealthy: "The workload is unhealthy on its new cluster too."
            => "Mend or revert the template.";
        NothingToEvict: "No copy has to leave its cluster.";
    }
    "Rebalancing" {
        Rebalancing: "The hub has yet to schedule some of the rebalancer's workloads afresh."
            => "Wait. Each entry of status.observedWorkloads says what for.";
        Rebalanced: "Every workload was scheduled afresh. Each one's binding says when its new clusters run it.";
        RebalanceFailed: "The rebalancer has finished, and some of its workloads were not rescheduled."
            => "Each entry of status.observedWorkloads has its reason. Mend that, and make another rebalancer.";
        ReferencedBindingNotFound: "The workload does not exist, or no policy selects it."
            => "Check its apiVersion, kind, namespace and name.";
        NotRescheduled: "The hub does not choose this object's clusters: it follows its workloads, has another scheduler, or is a Divided Job that has begun."
            => "For a supporting object, rebalance its workloads.";
        DestinationUnavailable: "A rebalance would add replicas to a cluster that is not Ready, or that has a taint which the policy does not tolerate."
            => "Bring the cluster back or remove the taint, and rebalance again.";
    }
    "Taint policies" {
        TaintPolicyInEffect: "Each cluster that it targets has the taints that its conditions call for.";
        NoClusterTargeted: "No cluster matches targetClusters."
            => "Check the names and labels.";
        ConditionsOverlap: "On some cluster, both addOnConditions and removeOnConditions hold, so its taints stay as they are."
            => "Make the two lists exclude each other.";
        TaintsPending: "A taint is due on some cluster, and the hub holds it back or cannot store it."
            => "The message says why. After a restart of the hub, wait for one grace period.";
    }
    "Policies" {
        NothingSelected: "No object matches the selectors."
            => "Check their apiVersion, kind, name and labels, and the policy's namespace.";
        ClaimedByOtherPolicy: "Other policies govern all that it selects."
            => "Narrow those, or give this one a higher priority and preemption: Always.";
        CannotPlace: "A selector names an object, a kind or a namespace that the policy cannot place."
            => "The message says why. Mend that, or take the selector out.";
        TemplatesNotReady: "Some of its templates are not Ready."
            => "Run `towline explain` on those that the message names.";
        TemplatesSelected: "It governs or overrides at least one template.";
    }
    "Limits" {
        OutsideLimit: "A PlacementLimit does not allow a copy where it is, or the change that is due there. The copy stays, and gets no more changes."
            => "Take the cluster out of the policy's placement or the override, or ask for a wider limit. Where the limit asks for an approval, give the policy that stage.";
        WithinLimits: "No copy is outside a PlacementLimit.";
        LimitInEffect: "The hub applies the limit.";
        NamespacesSelected: "The limit selects some namespace.";
        NoNamespaceSelected: "The limit selects no namespace, so it limits nothing."
            => "Check its namespaces and namespaceSelector against the Namespaces on the hub.";
    }
    "Rules for kinds" {
        InvalidScript: "A script does not compile, or does not define its function. The objects of its kind are held."
            => "Mend the line that the message names.";
        RuleOutranked: "Another rule has the same script for the same kind, and comes first by name."
            => "Remove the script from one of them.";
        RuleInEffect: "The rule's scripts load, and are the ones that count for its kind.";
        KindServed: "A CRD on the hub serves the rule's target.";
        KindNotDefined: "No CRD on the hub serves the rule's target, so it has no effect."
            => "Check the target's kind and apiVersion, or apply the CRD.";
    }
    "Clusters" {
        ClusterNotReady: "The cluster is not Ready, so its reports do not count. On a Cluster: the agent has connected, and is not synced yet."
            => "Run `towline explain cluster/NAME`. If it stays unsynced, read the agent's log.";
        ClusterStatusUnknown: "The agent has sent no heartbeat for the grace period."
            => "On the member, check that the agent runs, and run `towline doctor`.";
        AgentSilent: "The link is down."
            => "On the member, check that the agent runs, and run `towline doctor`.";
        ClusterStatusNeverUpdated: "The agent has never connected."
            => "Install it with a token that names this cluster, or run `towline doctor`.";
        ClusterNotReachable: "The agent is connected, and the member's API server is failing."
            => "Repair the member's control plane.";
        ClusterReady: "The agent is connected and synced.";
        AgentConnected: "The agent is sending heartbeats.";
        APIServerReady: "The member's API server is ready.";
    }
    "Joining" {
        AwaitingApproval: "The request waits for an operator."
            => "Run `towline approve` or `towline deny`.";
        AwaitingAgent: "The request is approved, and the agent has yet to ask again."
            => "If it lasts, check that the agent runs.";
        DeniedByOperator: "An operator denied the request."
            => "Run `towline approve` to change that.";
        TokenExpired: "The join token has expired."
            => "Run `towline token create`.";
        TokenUsedUp: "The join token has no uses left."
            => "Run `towline token create`.";
        NameNotAllowed: "The token does not allow this name."
            => "Use a name that it allows, or another token.";
        NameInUse: "Another member has this name. Or the token does not name it, and the Cluster has another key or was made in advance."
            => "Choose another. To join again under it, use a token that names it.";
        MemberAlreadyJoined: "This member has joined under another name."
            => "Use that name, or `towline remove` it first.";
        ClusterRemoved: "The cluster was removed after it joined with this token."
            => "Run `towline token create`.";
        GrantedByToken: "The token allows this cluster.";
        GrantedByOperator: "An operator approved this cluster.";
        ApprovedByOperator: "An operator approved this request.";
    }
    "Access to members" {
        AccessGranted: "The user has the role, until the time in the message.";
        AccessDenied: "Someone denied the AccessRequest, or took its approval back."
            => "Make another with `towline access request`.";
        AccessExpired: "The AccessRequest's time has run out."
            => "Make another with `towline access request`.";
        CannotGrant: "The AccessRequest is approved, but the hub has no such cluster, has its tunnel off, or may not write RBAC."
            => "Mend what the message names.";
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reason_is_read_back_from_its_stored_name() {
        for reason in Reason::BY_TOPIC.iter().flat_map(|(_, reasons)| *reasons) {
            assert_eq!(Reason::parse(&reason.to_string()), Some(*reason));
        }
        assert_eq!(Reason::APIServerReady.to_string(), "APIServerReady");
        assert_eq!(Reason::parse("SomeoneElses"), None);
    }
}
