package conflictinjector_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ci "github.com/flakekit/flakekit/conflictinjector"
	ts "github.com/flakekit/flakekit/internal/testserver"
)

// opened returns a watch on cm's namespace that has delivered cm.
func (r rig) opened(t *testing.T, f flavour, cm *corev1.ConfigMap) <-chan watch.Event {
	t.Helper()
	w, err := f.watch(r.cfg, cm.Namespace, "0")
	ts.Must(t, err)
	t.Cleanup(w.Stop)
	r.Eventually(w.ResultChan()).Should(Receive(HaveField("Type", watch.Added)))
	return w.ResultChan()
}

func touch(t *testing.T, cm *corev1.ConfigMap) string {
	t.Helper()
	cm.Data["log"] += "x"
	ts.Must(t, ts.Env.Client.Update(t.Context(), cm))
	return cm.ResourceVersion
}

func withVersion(version string) OmegaMatcher {
	return WithTransform(func(e watch.Event) (string, error) { return meta.NewAccessor().ResourceVersion(e.Object) }, Equal(version))
}

func TestWatchLagHoldsAnOpenWatchOfOneKindInOrder(t *testing.T) {
	eachFlavour(t, func(t *testing.T, r rig, f flavour) {
		cm := ts.ConfigMap(t)
		events := r.opened(t, f, cm)
		r.add(ci.Rule{Fault: ci.WatchLag(time.Hour), Resource: "secrets"})
		r.Eventually(events).Should(Receive(withVersion(touch(t, cm))))

		rule := r.Inject(t, ci.Rule{Fault: ci.WatchLag(time.Hour), Resource: "configmaps"})
		var versions []string
		for range 10 {
			versions = append(versions, touch(t, cm))
		}
		r.Eventually(rule).Should(ci.HaveFired())
		r.Expect(events).NotTo(Receive())
		rule.Remove()
		for _, version := range versions {
			r.Expect(<-events).To(withVersion(version))
		}
	})
}

func TestOutageCutsWatchesUntilRemoved(t *testing.T) {
	eachFlavour(t, func(t *testing.T, r rig, f flavour) {
		cm := ts.ConfigMap(t)
		events := r.opened(t, f, cm)
		rule := r.Inject(t, ci.Rule{Fault: ci.Outage(0)})
		_, open := <-events
		r.Expect(open).To(BeFalse(), "a cut watch ends with no event")
		r.Expect(f.write(r.cfg, cm)).To(MatchError(utilnet.IsConnectionRefused, "refused"))
		rule.Remove()
		r.Expect(f.write(r.cfg, cm)).To(Succeed())
	})
}

func TestInformerRecovers(t *testing.T) {
	for name, fault := range map[string]ci.Rule{
		"from a 410":     {Fault: ci.WatchExpired(), Times: 1},
		"from an outage": {Fault: ci.Outage(200 * time.Millisecond)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, cm := newRig(t), ts.ConfigMap(t)
			ctx, stop := context.WithCancel(t.Context())
			factory := informers.NewSharedInformerFactoryWithOptions(protobufClientset(r.cfg), 0, informers.WithNamespace(cm.Namespace))
			lister := factory.Core().V1().ConfigMaps().Lister().ConfigMaps(cm.Namespace)
			factory.Start(ctx.Done())
			defer factory.Shutdown()
			defer stop()
			cached := func() (*corev1.ConfigMap, error) { return lister.Get(cm.Name) }
			r.Eventually(cached).ShouldNot(BeNil())
			r.Eventually(cached).Should(HaveField("ResourceVersion", touch(t, cm)), "so a watch is open")

			fault.Caller = ci.CallerController
			r.Eventually(r.Inject(t, fault)).Should(ci.HaveFired())
			r.Eventually(cached).Should(HaveField("ResourceVersion", touch(t, cm)))
		})
	}
}

func TestGate(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	rule := r.Inject(t, ci.Rule{Fault: ci.Gate(), Verbs: []ci.Verb{ci.VerbCreate}})
	done := make(chan error, 3)
	create := func(ctx context.Context) { done <- r.client.Create(ctx, generated(cm.Namespace)) }
	count := func() int {
		var list corev1.ConfigMapList
		ts.Must(t, r.client.List(t.Context(), &list, client.InNamespace(cm.Namespace)))
		return len(list.Items) - 1
	}
	ctx, giveUp := context.WithCancel(t.Context())
	go create(ctx)
	go create(t.Context())
	r.Eventually(rule.Held).Should(Equal(2))
	giveUp()
	r.Expect(<-done).To(MatchError(context.Canceled))
	r.Expect(rule.Held()).To(Equal(1))
	r.Expect(count()).To(Equal(0))

	rule.Release()
	r.Expect(<-done).To(Succeed())
	go create(t.Context())
	r.Eventually(rule.Held).Should(Equal(1), "the gate closes again")
	rule.Remove()
	r.Expect(<-done).To(Succeed())
	r.Expect(count()).To(Equal(2))
}

func TestCloseLeavesNoGoroutineAndClientsWorking(t *testing.T) {
	cm := ts.ConfigMap(t)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	r := newRig(t)
	var watches [2]watch.Interface
	for i, list := range []client.ObjectList{&corev1.ConfigMapList{}, &corev1.SecretList{}} {
		var err error
		watches[i], err = r.client.Watch(t.Context(), list, &client.ListOptions{Namespace: cm.Namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}})
		ts.Must(t, err)
		defer watches[i].Stop()
	}
	r.Eventually(watches[0].ResultChan()).Should(Receive())
	lag := r.add(ci.Rule{Fault: ci.WatchLag(time.Hour), Resource: "configmaps"})
	touch(t, cm)
	r.Eventually(lag).Should(ci.HaveFired())
	done := make(chan error)
	for _, fault := range []ci.Fault{ci.Gate(), ci.Latency(time.Hour)} {
		name := fmt.Sprint("held-", len(r.Events()))
		rule := r.add(ci.Rule{Fault: fault, Name: name})
		go func() {
			done <- r.client.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: cm.Namespace, Name: name}})
		}()
		r.Eventually(rule).Should(ci.HaveFired())
	}

	r.Close()
	r.Expect(errors.Join(<-done, <-done)).To(Succeed())
	r.Eventually(watches[0].ResultChan()).Should(BeClosed())
	r.Eventually(watches[1].ResultChan()).Should(Receive(HaveField("Type", watch.Added)))
	r.Expect(r.Add(ci.Rule{Fault: ci.Gate()})).Error().To(MatchError(ContainSubstring("closed")))
}
