# Generated from hub/api. Do not edit.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    towline.dev/hub-only: "true"
  name: towline-policies
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - policy.karmada.io
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - propagationpolicies
      - overridepolicies
  validations:
  - expression: >-
      object.spec.?resourceSelectors.orValue([]).all(s, s.?namespace.orValue('') in
      ['', request.namespace])
    message: >-
      a namespaced policy selects only in its own namespace; leave
      resourceSelectors[].namespace out, or use the cluster-wide kind
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    towline.dev/hub-only: "true"
  name: towline-policies
spec:
  policyName: towline-policies
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    towline.dev/hub-only: "true"
  name: towline-overrides
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - policy.karmada.io
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - overridepolicies
      - clusteroverridepolicies
  validations:
  - expression: >-
      variables.overriders.all(o, o.?labelsOverrider.orValue([]).all(x,
      x.value.all(k, !format.qualifiedName().validate(string(k)).hasValue() &&
      (variables.substitutes && string(x.value[k]).contains('${cluster.') ||
      !format.labelValue().validate(string(x.value[k])).hasValue()))))
    message: labelsOverrider holds a key or value that is not valid in a label
  - expression: >-
      variables.overriders.all(o, o.?annotationsOverrider.orValue([]).all(x,
      x.value.all(k, !format.qualifiedName().validate(string(k).lowerAscii()).hasValue())))
    message: annotationsOverrider holds a key that is not valid in an annotation
  - expression: >-
      variables.overriders.all(o, o.?fieldOverrider.orValue([]).all(x,
      (size(x.?json.orValue([])) == 0) != (size(x.?yaml.orValue([])) == 0)))
    message: a fieldOverrider needs exactly one of json and yaml
  - expression: >-
      variables.overriders.all(o, o.?fieldOverrider.orValue([]).all(x,
      (x.?json.orValue([]) + x.?yaml.orValue([])).all(p, has(p.value) == (p.operator != 'remove'))))
    message: in a fieldOverrider, add and replace need a value, and remove takes none
  - expression: >-
      variables.overriders.all(o, o.?labelsOverrider.orValue([]).all(x,
      x.value.all(k, !k.startsWith('towline.dev/'))))
    message: >-
      an override cannot change apiVersion, kind, namespace, name or keys under
      towline.dev/
  - expression: >-
      variables.overriders.all(o, o.?annotationsOverrider.orValue([]).all(x,
      x.value.all(k, !k.startsWith('towline.dev/'))))
    message: >-
      an override cannot change apiVersion, kind, namespace, name or keys under
      towline.dev/
  - expression: >-
      variables.overriders.all(o, o.?plaintext.orValue([]).all(x,
      !x.path.matches('^/(apiVersion|kind|metadata/(name|namespace|(labels|annotations)/towline[.]dev~1.*))$')))
    message: >-
      an override cannot change apiVersion, kind, namespace, name or keys under
      towline.dev/
  variables:
  - expression: >-
      object.spec.?overrideRules.orValue([]).map(r, dyn(r.overriders)) +
      [dyn(object.spec.?overriders.orValue({}))]
    name: overriders
  - expression: object.spec.?towline.?substitute.orValue(false) == true
    name: substitutes
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    towline.dev/hub-only: "true"
  name: towline-overrides
spec:
  policyName: towline-overrides
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    towline.dev/hub-only: "true"
  name: towline-deletion-protection
spec:
  matchConstraints:
    objectSelector:
      matchLabels:
        resourcetemplate.karmada.io/deletion-protected: Always
    resourceRules:
    - apiGroups:
      - "*"
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - "*"
  validations:
  - expression: "false"
    message: "This resource is protected, please make sure to remove the label: resourcetemplate.karmada.io/deletion-protected"
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    towline.dev/hub-only: "true"
  name: towline-deletion-protection
spec:
  policyName: towline-deletion-protection
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    towline.dev/hub-only: "true"
  name: towline-orphaning
spec:
  matchConditions:
  - expression: >-
      has(oldObject.metadata.deletionTimestamp) && 'orphan' in
      oldObject.metadata.?finalizers.orValue([])
    name: is-being-orphaned
  matchConstraints:
    excludeResourceRules:
    - apiGroups:
      - work.karmada.io
      - cluster.karmada.io
      - coordination.k8s.io
      apiVersions:
      - "*"
      operations:
      - UPDATE
      resources:
      - "*"
    resourceRules:
    - apiGroups:
      - "*"
      apiVersions:
      - "*"
      operations:
      - UPDATE
      resources:
      - "*"
  validations:
  - expression: "'orphan' in object.metadata.?finalizers.orValue([]) || !('towline.dev/order-removal' in object.metadata.?finalizers.orValue([]))"
    message: >-
      the finalizer orphan stays until Towline has passed the order on, and has
      dropped towline.dev/order-removal
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    towline.dev/hub-only: "true"
  name: towline-orphaning
spec:
  policyName: towline-orphaning
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    towline.dev/hub-only: "true"
  name: towline-releases
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - towline.dev
      apiVersions:
      - "*"
      operations:
      - CREATE
      resources:
      - releaseapprovals
      - clusterreleaseapprovals
    - apiGroups:
      - towline.dev
      apiVersions:
      - "*"
      operations:
      - UPDATE
      resources:
      - releases
      - clusterreleases
  validations:
  - expression: "!(request.operation == 'CREATE') || dyn(object.spec).approver == request.userInfo.username"
    message: spec.approver must be your own user name, as `kubectl auth whoami` prints it
  - expression: >-
      request.operation == 'CREATE' || object.spec.?policy == oldObject.spec.?policy
      && object.spec.?number == oldObject.spec.?number && object.spec.?id ==
      oldObject.spec.?id && object.spec.?lastGood == oldObject.spec.?lastGood &&
      object.spec.?retryOf == oldObject.spec.?retryOf && object.spec.?changes ==
      oldObject.spec.?changes && object.spec.?objects == oldObject.spec.?objects && object.spec.?deleted ==
      oldObject.spec.?deleted
    message: only paused, undoTo and retry can be changed on a release
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    towline.dev/hub-only: "true"
  name: towline-releases
spec:
  policyName: towline-releases
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    towline.dev/hub-only: "true"
  name: towline-access
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - towline.dev
      apiVersions:
      - "*"
      operations:
      - CREATE
      resources:
      - accessrequests
    - apiGroups:
      - towline.dev
      apiVersions:
      - "*"
      operations:
      - UPDATE
      resources:
      - accessrequests/status
  validations:
  - expression: request.operation != 'CREATE' || object.spec.user == request.userInfo.username
    message: spec.user must be your own user name, as `kubectl auth whoami` prints it
  - expression: >-
      request.operation != 'CREATE' || ([request.userInfo.username] +
      request.userInfo.?groups.orValue([])).all(name, name.trim() == name)
    message: >-
      your user name or one of your groups begins or ends with white space, which the
      tunnel cannot carry
  - expression: >-
      request.operation == 'CREATE' || (variables.oldExpiry != null ||
      variables.expiry == null) && object.?status.?phase.orValue('Pending') ==
      oldObject.?status.?phase.orValue('Pending') && object.?status.?observedGeneration.orValue(0) ==
      oldObject.?status.?observedGeneration.orValue(0) &&
      object.?status.?conditions.orValue([]) == oldObject.?status.?conditions.orValue([]) ||
      authorizer.group('towline.dev').resource('accessrequests').namespace(request.namespace).check('grant').allowed()
    message: only the hub grants a request; set status.decision, as `towline approve` does
  - expression: "!variables.decides || variables.decision != null && variables.decision.by == request.userInfo.username"
    message: >-
      status.decision.by must be your own user name, as `kubectl auth whoami` prints
      it
  - expression: "!variables.decides || variables.oldDecision == null || variables.oldDecision.approved && variables.decision != null && !variables.decision.approved"
    message: a decision can be changed only from approved to denied; make another request
  - expression: >-
      variables.oldExpiry == null || variables.expiry != null &&
      timestamp(variables.expiry) <= timestamp(variables.oldExpiry)
    message: status.expiresAt can only be brought forward; make another request
  variables:
  - expression: object.?status.?decision.orValue(null)
    name: decision
  - expression: "oldObject == null ? null : oldObject.?status.?decision.orValue(null)"
    name: oldDecision
  - expression: object.?status.?expiresAt.orValue(null)
    name: expiry
  - expression: "oldObject == null ? null : oldObject.?status.?expiresAt.orValue(null)"
    name: oldExpiry
  - expression: variables.decision != variables.oldDecision
    name: decides
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    towline.dev/hub-only: "true"
  name: towline-access
spec:
  policyName: towline-access
  validationActions:
  - Deny
