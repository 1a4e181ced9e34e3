//go:build corpus

// One flaky test for each cause that ../timing and ../reported have none for, most with a sound
// twin. This package gets copies of ../timing's operator_test.go and waits_test.go.
//
// The line that should fail is marked with its cause, and the line to change with the test's name.
package timing

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// onKey adds a controller for the ConfigMaps that have a key.
func onKey(key string, pass func(ctx context.Context, cm *corev1.ConfigMap) error) {
	controllers[key] = reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		cm := &corev1.ConfigMap{ObjectMeta: named(req.Name)}
		if !has(cached, cm) || cm.Data[key] == "" {
			return ctrl.Result{}, nil
		}
		return ctrl.Result{}, pass(ctx, cm)
	})
}

func withKey(name, key, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: named(name), Data: map[string]string{key: value}}
}

func init() {
	onKey("needs", func(ctx context.Context, cm *corev1.ConfigMap) error {
		if cm.Data["result"] != "" {
			return nil
		}
		cm.Data["result"] = map[bool]string{true: "done", false: "missing"}[has(cached, secret(cm.Name))]
		return cached.Update(ctx, cm)
	})
	onKey("protected", func(ctx context.Context, cm *corev1.ConfigMap) error {
		if cm.DeletionTimestamp != nil || !controllerutil.AddFinalizer(cm, "example.com/protect") {
			return nil
		}
		return client.IgnoreNotFound(cached.Update(ctx, cm))
	})
	onKey("finalized", func(ctx context.Context, cm *corev1.ConfigMap) error {
		if cm.DeletionTimestamp == nil || !controllerutil.RemoveFinalizer(cm, "example.com/finalize") {
			return nil
		}
		return client.IgnoreNotFound(cached.Update(ctx, cm))
	})
}

func TestCauseEventOrder(t *testing.T) {
	must(0, live.Create(ctx, secret("ordered")))
	time.Sleep(hope)
	cm := withKey("ordered", "needs", "yes")
	must(0, live.Create(ctx, cm)) // change: TestCauseEventOrder
	finish(t, cm)
	if cm.Data["result"] != "done" {
		t.Fatal("the controller missed the Secret") // cause: event-order test
	}
}

func TestCauseWaitsForTheCache(t *testing.T) {
	must(0, live.Create(ctx, secret("awaited")))
	eventually(t, func() bool { return has(cached, secret("awaited")) })
	cm := withKey("awaited", "needs", "yes")
	must(0, live.Create(ctx, cm))
	finish(t, cm)
	if cm.Data["result"] != "done" {
		t.Fatal("the controller missed the Secret")
	}
}

func TestCauseEarlyAction(t *testing.T) {
	cm := withKey("protected", "protected", "yes")
	must(0, live.Create(ctx, cm))
	time.Sleep(hope)
	must(0, live.Delete(ctx, cm)) // change: TestCauseEarlyAction
	if !has(live, cm) {
		t.Fatal("nothing protected it") // cause: early-action test
	}
}

func TestCauseTightTimeout(t *testing.T) {
	cm := ask("tight", "nothing")
	defer finish(t, cm)
	gomega.NewWithT(t).Eventually(func() string { return result(cm) }, 2*hope, poll).Should(gomega.Equal("done")) // cause: tight-timeout test // change: TestCauseTightTimeout
}

func TestCauseLeftover(t *testing.T) {
	for _, name := range []string{"first", "second"} {
		t.Run(name, func(t *testing.T) {
			cm := withKey("reused", "finalized", "yes")
			cm.Finalizers = []string{"example.com/finalize"}
			if err := live.Create(ctx, cm); err != nil {
				t.Fatal(err) // cause: leftover test
			}
			must(0, live.Delete(ctx, cm)) // change: TestCauseLeftover/second
			time.Sleep(hope)
		})
	}
}

func run(t *testing.T, part interface{ Start(context.Context) error }) {
	stopped := make(chan error)
	go func() { stopped <- part.Start(t.Context()) }()
	t.Cleanup(func() { <-stopped })
}

func newManager() ctrl.Manager {
	return must(ctrl.NewManager(must(clientcmd.BuildConfigFromFlags("", os.Getenv("SERVER"))), ctrl.Options{
		Metrics: server.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: ptr.To(true)},
		Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
	}))
}

func TestCauseCacheNotStarted(t *testing.T) {
	mgr := newManager()
	run(t, mgr)
	time.Sleep(hope) // the cache starts
	if err := mgr.GetClient().List(ctx, &corev1.ServiceList{}); err != nil {
		t.Fatal(err) // cause: not-ready test // change: TestCauseCacheNotStarted
	}
}

func TestCauseControllerNotStarted(t *testing.T) {
	var passes atomic.Int32
	mgr := newManager()
	must(0, ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) {
		passes.Add(1)
		return ctrl.Result{}, nil
	})))
	run(t, mgr)
	time.Sleep(2 * hope)
	if passes.Load() == 0 {
		t.Fatal("nothing was reconciled") // cause: not-ready test // change: TestCauseControllerNotStarted
	}
}

func newWebhookServer() webhook.Server {
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	pair := must(tls.X509KeyPair(must(certificate, err), key))
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	defer free.Close()
	return webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: free.Addr().(*net.TCPAddr).Port, TLSOpts: []func(*tls.Config){func(c *tls.Config) {
		c.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &pair, nil }
	}}})
}

func TestCauseWebhookNotStarted(t *testing.T) {
	s := newWebhookServer()
	run(t, s)
	time.Sleep(hope)
	if err := s.StartedChecker()(nil); err != nil {
		t.Fatal(err) // cause: not-ready test // change: TestCauseWebhookNotStarted
	}
}

func TestCauseWaitsForTheWebhook(t *testing.T) {
	s := newWebhookServer()
	run(t, s)
	eventually(t, func() bool { return s.StartedChecker()(nil) == nil })
}
