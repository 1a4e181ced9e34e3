package testkit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// TestingT is the part of *testing.T and GinkgoT() that the kit needs.
type TestingT interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Namespace makes a namespace for one test or spec, and returns its name. At the
// end it is deleted as by DeleteNamespace, and the test fails if that can't be done.
//
// If the test has failed, its log first gains the namespace's objects and Events,
// up to 256 KiB. The values of the namespace's Secrets are left out.
//
// It takes a config and not a client, as it has to discover every kind.
func Namespace(t TestingT, cfg *rest.Config) string {
	t.Helper()
	ctx, ns := context.Background(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	s, err := newSweeper(cfg, "")
	if err == nil {
		err = Create(ctx, s.client, ns)
	}
	if err != nil {
		t.Fatalf("%v", err)
		return ""
	}
	s.namespace = ns.Name
	t.Cleanup(func() {
		t.Helper()
		if t.Failed() {
			t.Logf("%s", s.dump(ctx))
		}
		if err := s.remove(ctx); err != nil {
			t.Errorf("%v", err)
		}
	})
	return ns.Name
}

// DeleteNamespace deletes a namespace and all that is in it, and waits until it is
// gone. envtest alone would leave it Terminating for ever.
//
// Your controllers get until the wait ends to remove their finalizers; after that the
// error names each object that is held, and by what. It removes only the finalizers
// of the Kubernetes controllers that envtest lacks.
func DeleteNamespace(ctx context.Context, cfg *rest.Config, name string) error {
	s, err := newSweeper(cfg, name)
	if err != nil {
		return err
	}
	return s.remove(ctx)
}

var abandonedFinalizers = []string{"kubernetes.io/pvc-protection", metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}

// sweeper does the namespace controller's work, for one namespace.
type sweeper struct {
	namespace string
	client    client.Client
	discovery *discovery.DiscoveryClient
}

func newSweeper(cfg *rest.Config, namespace string) (*sweeper, error) {
	if cfg == nil {
		return nil, errors.New("testkit: the config is nil: has the environment been started?")
	}
	cfg = rest.CopyConfig(cfg)
	// Listing every kind would be throttled, and would warn of the deprecated ones.
	cfg.QPS, cfg.RateLimiter, cfg.WarningHandlerWithContext = -1, nil, rest.NoWarnings{}
	c, err := client.New(cfg, client.Options{})
	if err != nil {
		return nil, err
	}
	d, err := discovery.NewDiscoveryClientForConfig(cfg)
	return &sweeper{namespace, c, d}, err
}

func (s *sweeper) kinds() ([]schema.GroupVersionKind, error) {
	lists, err := s.discovery.ServerPreferredNamespacedResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) { // An aggregated server that is down has nothing to give.
		return nil, err
	}
	var kinds []schema.GroupVersionKind
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists) {
		for _, resource := range list.APIResources {
			if list.GroupVersion != "events.k8s.io/v1" { // These are the core Events again.
				kinds = append(kinds, schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind))
			}
		}
	}
	return kinds, nil
}

func (s *sweeper) list(ctx context.Context, kinds []schema.GroupVersionKind) ([]unstructured.Unstructured, error) {
	var all []unstructured.Unstructured
	for _, kind := range kinds {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		// Another test may be deleting its CRD.
		if err := s.client.List(ctx, &list, client.InNamespace(s.namespace)); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
			return all, err
		}
		all = append(all, list.Items...)
	}
	return all, nil
}

func (s *sweeper) remove(ctx context.Context) error {
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}
	// From here on the server refuses new objects, so controllers can't refill it.
	if err := Delete(ctx, s.client, ns); err != nil {
		return client.IgnoreNotFound(err)
	}
	kinds, err := s.kinds()
	if err != nil {
		return fmt.Errorf("testkit: finding what namespace %s may hold: %w", s.namespace, err)
	}
	return await(ctx, "namespace "+s.namespace+" to be gone", func(ctx context.Context) (string, error) {
		if held, err := s.empty(ctx, kinds); held != "" || err != nil {
			return held, err
		}
		if err := s.client.Get(ctx, client.ObjectKeyFromObject(ns), ns); err != nil {
			return "", client.IgnoreNotFound(err)
		}
		switch ours := slices.Index(ns.Spec.Finalizers, corev1.FinalizerKubernetes); {
		case ours >= 0:
			ns.Spec.Finalizers = slices.Delete(ns.Spec.Finalizers, ours, ours+1)
		case len(ns.Spec.Finalizers) > 0:
			return fmt.Sprint("it is empty, and held by the finalizers of its spec ", ns.Spec.Finalizers), nil
		default:
			return whyPresent(ns), nil
		}
		// One more round follows, for a create that was admitted before the deletion.
		if err := s.client.SubResource("finalize").Update(ctx, ns); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return "", err
		}
		return "it is empty, and being finalized", nil
	})
}

// empty deletes what is there, and describes it.
func (s *sweeper) empty(ctx context.Context, kinds []schema.GroupVersionKind) (string, error) {
	objects, err := s.list(ctx, kinds)
	var held []string
	for i := 0; i < len(objects) && err == nil; i++ {
		obj := &objects[i]
		why := whyPresent(obj)
		var err error
		if obj.GetDeletionTimestamp() == nil || ptr.Deref(obj.GetDeletionGracePeriodSeconds(), 0) > 0 {
			err = s.client.Delete(ctx, obj, client.GracePeriodSeconds(0), client.PropagationPolicy(metav1.DeletePropagationBackground))
		} else if kept := slices.DeleteFunc(obj.GetFinalizers(), func(f string) bool { return slices.Contains(abandonedFinalizers, f) }); len(kept) < len(obj.GetFinalizers()) {
			obj.SetFinalizers(kept)
			err = s.client.Update(ctx, obj)
		}
		// A webhook may refuse until other objects are gone, so the next round tries again.
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			why = err.Error()
		}
		held = append(held, name(obj)+": "+why)
	}
	const shown = 20
	return strings.Join(held[:min(len(held), shown)], "; "), err
}
