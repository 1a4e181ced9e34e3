package testenv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/flakekit/flakekit/internal/cluster"
	"github.com/flakekit/flakekit/internal/run/assets"
	"github.com/flakekit/flakekit/testkit/internal/patience"
)

// Controller is a set of Kubernetes' own controllers, which envtest lacks.
type Controller string

const (
	// GarbageCollector deletes the objects whose owners have gone, and does foreground and orphan deletion.
	GarbageCollector = Controller(cluster.GarbageCollector)
	// Namespaces empties a deleted namespace, and lets it go. That takes five seconds or more.
	Namespaces = Controller(cluster.Namespaces)
	// Workloads has the controllers of Deployments, ReplicaSets, StatefulSets, DaemonSets and Jobs. It also adds one Node,
	// and a stand-in for the scheduler and the kubelet: Pods become ready, and deleted Pods go. SetPods steers that.
	Workloads = Controller(cluster.Workloads)
)

// StartControllers gives an environment that has been started the real kube-controller-manager, of its API server's
// version. It finds or installs that program, and returns when the controllers are at work. Call stop before the
// environment's own Stop. They also end if the test binary is killed. If one dies, the tests panic with its output.
func StartControllers(ctx context.Context, env *envtest.Environment, controllers ...Controller) (stop func(), err error) {
	stop, err = startControllers(ctx, env, controllers)
	if err != nil {
		return nil, fmt.Errorf("testenv: %w", err)
	}
	return stop, nil
}

func startControllers(ctx context.Context, env *envtest.Environment, controllers []Controller) (stop func(), err error) {
	switch {
	case len(controllers) == 0:
		return func() {}, nil
	case env.Config == nil:
		return nil, errors.New("start the environment before its controllers")
	case processOf(env.ControlPlane.APIServer) == nil:
		return nil, errors.New("an existing cluster has controllers of its own: give it none")
	}
	factor, err := patience.FromEnv()
	if err != nil {
		return nil, err
	}
	o := cluster.Options{Server: strings.TrimSuffix(env.Config.Host, "/"), Died: cluster.Panic}
	for _, c := range controllers {
		o.Controllers = append(o.Controllers, cluster.Controller(c))
	}
	if o.Transport, err = rest.TransportFor(env.Config); err != nil {
		return nil, err
	}
	if o.Program, err = findManager(ctx, env.Config); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, factor.Of(time.Minute))
	defer cancel()
	running, err := cluster.Start(ctx, o)
	if err != nil {
		return nil, err
	}
	return running.Stop, nil
}

func findManager(ctx context.Context, config *rest.Config) (string, error) {
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return "", err
	}
	version, err := server.ServerVersion()
	if err != nil {
		return "", err
	}
	return assets.FindManager(ctx, version.GitVersion, os.Stderr)
}

// PodState is what becomes of a Pod under Workloads.
type PodState string

const (
	// PodsReady is the default: they are scheduled, run, and are ready once their readiness gates are.
	PodsReady = PodState(cluster.Ready)
	// PodsPending are not scheduled or started. One that has started already stays as it is.
	PodsPending = PodState(cluster.Pending)
	// PodsUnready run, and are not ready.
	PodsUnready = PodState(cluster.Unready)
	// PodsFailed have containers that end with exit code 1. If the restart policy starts those again, the Pods are in a
	// crash loop, with a restart each second. Otherwise they have failed for good.
	PodsFailed = PodState(cluster.Failed)
	// PodsSucceeded have containers that end with exit code 0. The restart policy Always makes that a crash loop too.
	PodsSucceeded = PodState(cluster.Succeeded)
)

// SetPods says what is to become of some Pods under Workloads: those that exist, and those that are made later. Choose them with
// client.InNamespace, client.MatchingLabels and the like, or by name with client.MatchingFields{"metadata.name": name}.
// Where several calls cover a Pod, the latest counts. It doesn't wait for the Pods to change.
func SetPods(ctx context.Context, c client.Client, state PodState, which ...client.ListOption) error {
	if !slices.Contains([]PodState{PodsReady, PodsPending, PodsUnready, PodsFailed, PodsSucceeded}, state) {
		return fmt.Errorf("testenv: %q is no PodState", state)
	}
	chosen := (&client.ListOptions{}).ApplyOptions(which)
	rule := cluster.Rule{Namespace: chosen.Namespace, State: cluster.PodState(state), Made: time.Now().UnixNano()}
	if chosen.LabelSelector != nil {
		rule.Labels = chosen.LabelSelector.String()
	}
	if chosen.FieldSelector != nil {
		for _, field := range chosen.FieldSelector.Requirements() {
			if field.Field != "metadata.name" {
				return fmt.Errorf("testenv: SetPods can't choose by the field %s: use labels, or metadata.name", field.Field)
			}
		}
		rule.Fields = chosen.FieldSelector.String()
	}
	key, value := rule.Annotation()
	rules := &unstructured.Unstructured{}
	rules.SetAnnotations(map[string]string{key: value})
	patch, err := json.Marshal(rules.Object)
	if err != nil {
		return err
	}
	rules.SetAPIVersion("coordination.k8s.io/v1")
	rules.SetKind("Lease")
	rules.SetNamespace("kube-system")
	rules.SetName(cluster.RulesLease)
	err = c.Patch(ctx, rules, client.RawPatch(types.MergePatchType, patch))
	if apierrors.IsNotFound(err) {
		return errors.New("testenv: SetPods needs the controllers Workloads: ask for them in Options.Controllers, with StartControllers, or with flakekit's --controllers")
	}
	return err
}
