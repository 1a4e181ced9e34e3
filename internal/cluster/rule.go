package cluster

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

// PodState is what the stand-in for the scheduler and the kubelet makes of a Pod.
type PodState string

// The states.
const (
	Ready     PodState = "ready"
	Pending   PodState = "pending"
	Unready   PodState = "unready"
	Failed    PodState = "failed"
	Succeeded PodState = "succeeded"
)

// Rule gives some Pods a state. Rules are kept in the API server, so they reach the stand-in in whichever process that runs.
type Rule struct {
	// Namespace is empty for all. Labels and Fields are selectors, and may be empty.
	Namespace, Labels, Fields string
	State                     PodState
	// Made is in nanoseconds. Of the rules that cover a Pod, the latest counts.
	Made int64
}

// RulesLease names the Lease in kube-system whose annotations are the rules. It exists while the stand-in runs.
var RulesLease = claimOf(Workloads)

const rulePrefix = "flakekit.dev/pods-"

// Annotation returns the rule as one. That replaces any earlier rule for the same Pods.
func (r Rule) Annotation() (key, value string) {
	data, _ := json.Marshal(r)
	return fmt.Sprintf("%s%.8x", rulePrefix, sha256.Sum256(fmt.Appendf(nil, "%q %q %q", r.Namespace, r.Labels, r.Fields))), string(data)
}

// stateUnder returns a Pod's state under the rules among some annotations.
func stateUnder(annotations map[string]string, pod metadata) PodState {
	latest := Rule{State: Ready}
	for key, value := range annotations {
		var r Rule
		if strings.HasPrefix(key, rulePrefix) && json.Unmarshal([]byte(value), &r) == nil && r.Made > latest.Made && r.covers(pod) {
			latest = r
		}
	}
	return latest.State
}

func (r Rule) covers(pod metadata) bool {
	byLabel, err := labels.Parse(r.Labels)
	if err != nil {
		return false
	}
	byField, err := fields.ParseSelector(r.Fields)
	return err == nil && (r.Namespace == "" || r.Namespace == pod.Namespace) &&
		byLabel.Matches(labels.Set(pod.Labels)) && byField.Matches(fields.Set{"metadata.name": pod.Name})
}
