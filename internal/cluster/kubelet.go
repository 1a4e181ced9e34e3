package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"runtime"
	"sync"
	"time"
)

// nodeName is that of the one Node, to which any Pod goes that doesn't name another.
const nodeName = "flakekit"

// kubelet stands in for the scheduler and all kubelets. It writes a Pod's status only when what it is to make of that Pod
// has changed, so what a test writes there itself stays.
type kubelet struct {
	api  api
	wake chan struct{}

	mu sync.Mutex
	// pods are by UID, and due has those to look at.
	pods map[string]pod
	due  map[string]bool

	// given has what each Pod was last made. addresses counts those that have been handed out.
	given     map[string]made
	addresses int
}

// made is a Pod's state, and when that was written.
type made struct {
	state PodState
	at    time.Time
}

// crashEvery is the time between two restarts of a container that keeps ending.
const crashEvery = time.Second

func newKubelet(a api) *kubelet {
	return &kubelet{api: a, wake: make(chan struct{}, 1), pods: map[string]pod{}, due: map[string]bool{}, given: map[string]made{}}
}

func (k *kubelet) run(ctx context.Context) {
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Add(2)
	seen := as(ctx, "the kubelet's stand-in")
	go func() {
		defer watches.Done()
		follow(seen, k.api, "/api/v1/pods", "", k.notePod)
	}()
	go func() {
		defer watches.Done()
		follow(ctx, k.api, leases, "metadata.name="+RulesLease, func(lease, bool) { k.noteRules() })
	}()
	for k.register(ctx) != nil && pause(ctx, retryAfter) {
	}
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.wake:
		case <-again:
		}
		if !k.serve(ctx, seen) {
			again = time.After(retryAfter)
		}
	}
}

const node = `{"metadata": {"name": %[1]q, "labels": {"kubernetes.io/hostname": %[1]q, "kubernetes.io/os": "linux", "kubernetes.io/arch": %[2]q}},
"status": {"conditions": [{"type": "Ready", "status": "True"}], "capacity": {"cpu": "1k", "memory": "1Pi", "pods": "1M"}}}`

func (k *kubelet) register(ctx context.Context) error {
	err := k.api.send(ctx, http.MethodPost, "/api/v1/nodes", json.RawMessage(fmt.Sprintf(node, nodeName, runtime.GOARCH)), nil)
	if err != nil && !hasCode(err, http.StatusConflict) {
		return err
	}
	// kube-apiserver taints each new Node as not ready.
	return k.api.send(ctx, http.MethodPatch, "/api/v1/nodes/"+nodeName, json.RawMessage(`{"spec": {"taints": null}}`), nil)
}

func (k *kubelet) notePod(p pod, gone bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pods[p.Metadata.UID], k.due[p.Metadata.UID] = p, true
	if gone {
		delete(k.pods, p.Metadata.UID)
	}
	signal(k.wake)
}

func (k *kubelet) noteRules() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for uid := range k.pods {
		k.due[uid] = true
	}
	signal(k.wake)
}

// serve looks at the Pods that are due, and reports whether it is done with all. Its writes are made under seen.
func (k *kubelet) serve(ctx, seen context.Context) (done bool) {
	k.mu.Lock()
	var due []pod
	for uid := range k.due {
		if p, exists := k.pods[uid]; exists {
			due = append(due, p)
		} else {
			delete(k.given, uid)
		}
	}
	clear(k.due)
	k.mu.Unlock()
	// The rules are read after the Pods, so that one which was set before a Pod was made always holds for it.
	var rules lease
	unread := k.api.send(ctx, http.MethodGet, leases+"/"+RulesLease, nil, &rules)
	done = true
	for _, p := range due {
		err := unread
		if err == nil {
			err = k.advance(seen, p, stateUnder(rules.Metadata.Annotations, p.Metadata))
		}
		if hasCode(err, http.StatusNotFound) && unread == nil {
			k.notePod(p, true)
		} else if err != nil || p.restartsIn(k.given[p.Metadata.UID].state) {
			k.mu.Lock()
			k.due[p.Metadata.UID], done = true, false
			k.mu.Unlock()
		}
	}
	return done
}

// advance takes a Pod a step towards a state. The event of that step brings it here again.
func (k *kubelet) advance(ctx context.Context, p pod, state PodState) error {
	if state == Ready && !p.passesGates() {
		state = Unready
	}
	switch {
	case p.Metadata.DeletionTimestamp != "":
		return k.terminate(ctx, p)
	case p.hasEnded(), state == Pending, len(p.Spec.SchedulingGates) > 0:
		return nil
	case p.Spec.NodeName == "":
		return k.bind(ctx, p)
	}
	return k.give(ctx, p, state)
}

func (k *kubelet) bind(ctx context.Context, p pod) error {
	binding := fmt.Sprintf(`{"metadata": {"name": %q, "uid": %q}, "target": {"name": %q}}`, p.Metadata.Name, p.Metadata.UID, p.wantedNode())
	err := k.api.send(ctx, http.MethodPost, p.path()+"/binding", json.RawMessage(binding), nil)
	if hasCode(err, http.StatusConflict) {
		return nil // It is bound, or going, and the event of that is on its way.
	}
	return err
}

func (k *kubelet) give(ctx context.Context, p pod, state PodState) error {
	last, known := k.given[p.Metadata.UID]
	switch {
	case last.state == state && (!p.restartsIn(state) || time.Since(last.at) < crashEvery):
		return nil
	case !known && p.Status.Phase != "Pending": // The test has written a status first.
		k.given[p.Metadata.UID] = made{state, time.Now()}
		return nil
	case !known && p.Status.PodIP == "":
		k.addresses++
		p.Status.PodIP = fmt.Sprintf("10.244.%d.%d", k.addresses/250%250, k.addresses%250+1)
	}
	written, err := k.write(ctx, p, p.statusIn(state, p.restartsIn(state), time.Now()))
	if written {
		k.given[p.Metadata.UID] = made{state, time.Now()}
	}
	return err
}

// write leaves a Pod as it is if it has changed meanwhile. The event of that change is on its way.
func (k *kubelet) write(ctx context.Context, p pod, status podStatus) (written bool, err error) {
	patch := struct {
		Metadata metadata  `json:"metadata"`
		Status   podStatus `json:"status"`
	}{metadata{ResourceVersion: p.Metadata.ResourceVersion}, status}
	err = k.api.send(ctx, http.MethodPatch, p.path()+"/status", patch, nil)
	if hasCode(err, http.StatusConflict) {
		return false, nil
	}
	return err == nil, err
}

// terminate does what a kubelet does with a deleted Pod. A server shuts down cleanly, and a task is cut short.
func (k *kubelet) terminate(ctx context.Context, p pod) error {
	if p.Spec.NodeName == "" {
		return nil
	}
	if !p.hasEnded() {
		end := Failed
		if p.Spec.RestartPolicy == always {
			end = Succeeded
		}
		if written, err := k.write(ctx, p, p.statusIn(end, false, time.Now())); !written {
			return err
		}
	}
	options := fmt.Sprintf(`{"gracePeriodSeconds": 0, "preconditions": {"uid": %q}}`, p.Metadata.UID)
	err := k.api.send(ctx, http.MethodDelete, p.path(), json.RawMessage(options), nil)
	if hasCode(err, http.StatusConflict) {
		return nil // That is its successor.
	}
	return err
}
