// Package testserver gives flakekit's own tests a real control plane for each
// package, which serves the example operator's kinds.
package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
	"github.com/flakekit/flakekit/testkit/testenv"
)

// Env is set by Main.
var Env *testenv.Env

// Main runs a package's tests against Env. flags are name and value pairs for
// kube-apiserver.
func Main(m *testing.M, flags ...[2]string) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	_, file, _, _ := runtime.Caller(0)
	opts := testenv.Options{
		CRDs:   []string{filepath.Join(filepath.Dir(file), "../../examples/kuberay-like/crds")},
		Scheme: kruntime.NewScheme(), Environment: &envtest.Environment{},
	}
	for _, flag := range flags {
		opts.Environment.ControlPlane.GetAPIServer().Configure().Set(flag[0], flag[1])
	}
	err := errors.Join(clientgoscheme.AddToScheme(opts.Scheme), v1alpha1.AddToScheme(opts.Scheme), apiextensionsv1.AddToScheme(opts.Scheme))
	if err == nil {
		Env, err = testenv.Start(context.Background(), opts)
	}
	code := 1
	if err == nil {
		code = m.Run()
		err = Env.Stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Client returns a live client for cfg. It sends no discovery request, which a
// test's rules would match.
func Client(t testing.TB, cfg *rest.Config) client.WithWatch {
	t.Helper()
	c, err := client.NewWithWatch(cfg, client.Options{Scheme: Env.Client.Scheme(), Mapper: Env.Client.RESTMapper()})
	Must(t, err)
	return c
}

// Namespace makes a new namespace.
func Namespace(t testing.TB) string {
	t.Helper()
	return Create(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}).Name
}

// Create creates obj and returns it.
func Create[T client.Object](t testing.TB, obj T) T {
	t.Helper()
	Must(t, Env.Client.Create(t.Context(), obj))
	return obj
}

// Stored returns obj as the server has it now.
func Stored[T client.Object](t testing.TB, obj T) T {
	t.Helper()
	now := obj.DeepCopyObject().(T)
	Must(t, Env.Client.Get(t.Context(), client.ObjectKeyFromObject(obj), now))
	return now
}

// ConfigMap creates one, with an empty "log" entry, in a namespace of its own.
func ConfigMap(t testing.TB) *corev1.ConfigMap {
	t.Helper()
	return Create(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace(t), Name: "sample"}, Data: map[string]string{"log": ""}})
}

// Cluster creates a custom resource in a namespace of its own.
func Cluster(t testing.TB) *v1alpha1.ComputeCluster {
	t.Helper()
	return Create(t, &v1alpha1.ComputeCluster{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace(t), Name: "sample"}, Spec: v1alpha1.ClusterSpec{Image: "v"}})
}
