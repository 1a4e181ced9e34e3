//go:build corpus

package corpus_test

import (
	"context"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// The servers are started once, by the test that hunts here, so trials are quick.
var (
	ctx          = context.Background()
	k8s, another client.Client
	namespace    string
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// reconciler marks a ConfigMap of its kind as seen, once.
type reconciler struct {
	client.Client
	kind string
}

func (r reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var cm corev1.ConfigMap
	if err := r.Get(ctx, req.NamespacedName, &cm); err != nil || cm.Data["kind"] != r.kind || cm.Data["seen"] != "" {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	cm.Data["seen"] = "yes"
	return ctrl.Result{}, r.Update(ctx, &cm) // rival: reconciler
}

// expirer writes one ConfigMap a while after it has appeared, unless it has gone.
func expirer(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
	if req.Name == "expires" {
		time.AfterFunc(2*time.Second, func() {
			cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: req.Name}}
			if k8s.Get(ctx, req.NamespacedName, cm) == nil {
				_ = k8s.Patch(ctx, cm, client.RawPatch("application/merge-patch+json", []byte(`{"data":{"expired":"yes"}}`))) // rival: timer
			}
		})
	}
	return ctrl.Result{}, nil
}

func scheduler() {
	for now := range time.Tick(300 * time.Millisecond) {
		cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "scheduled"}}
		_ = k8s.Patch(ctx, cm, client.RawPatch("application/merge-patch+json", []byte(`{"data":{"at":"`+now.String()+`"}}`))) // rival: scheduler
	}
}

// heartbeat writes a ConfigMap without a pause, until stop is called.
func heartbeat(name string) (stop func()) {
	beating, stop := context.WithCancel(ctx)
	go func() {
		for beating.Err() == nil {
			cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
			_ = k8s.Patch(ctx, cm, client.RawPatch("application/merge-patch+json", []byte(`{"data":{"seen":"`+time.Now().String()+`"}}`))) // rival: heartbeat
			time.Sleep(10 * time.Millisecond)
		}
	}()
	return stop
}

func TestMain(m *testing.M) {
	// A lock stands in for a fixed port.
	if path := os.Getenv("PORT"); path != "" && syscall.Flock(must(syscall.Open(path, syscall.O_RDONLY, 0)), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		panic("listen tcp :8080: bind: address already in use")
	}
	ctrl.SetLogger(logr.Discard())
	cfg := must(clientcmd.BuildConfigFromFlags("", os.Getenv("SERVER")))
	cfg.QPS = -1
	k8s = must(client.New(cfg, client.Options{}))
	another = must(client.New(must(clientcmd.BuildConfigFromFlags("", os.Getenv("ANOTHER"))), client.Options{}))
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "corpus-"}}
	must(0, k8s.Create(ctx, ns))
	namespace = ns.Name
	must(0, another.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))

	mgr := must(ctrl.NewManager(cfg, ctrl.Options{Metrics: server.Options{BindAddress: "0"}, Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}}}))
	must(0, ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(reconciler{mgr.GetClient(), "managed"}))
	must(0, ctrl.NewControllerManagedBy(mgr).Named("expirer").For(&corev1.ConfigMap{}).Complete(reconcile.Func(expirer)))
	go func() { must(0, mgr.Start(ctx)) }()
	go scheduler()
	waitUntilSeen(create(k8s, "first", "managed"))
	m.Run()
}

func create(c client.Client, name, kind string) *corev1.ConfigMap {
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string]string{"kind": kind}}
	return must(cm, c.Create(ctx, cm))
}

func refetch(cm *corev1.ConfigMap) *corev1.ConfigMap {
	return must(cm, k8s.Get(ctx, client.ObjectKeyFromObject(cm), cm))
}

func waitUntilSeen(cm *corev1.ConfigMap) *corev1.ConfigMap {
	for refetch(cm).Data["seen"] == "" {
		time.Sleep(20 * time.Millisecond)
	}
	return cm
}

func changed(cm *corev1.ConfigMap) *corev1.ConfigMap {
	cm.Data["changes"] += "x"
	return cm
}
