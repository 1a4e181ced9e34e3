// Package testenv starts and stops envtest and a manager, in the order that keeps
// a suite from flaking. It finds kube-apiserver and etcd as flakekit assets does,
// and installs them if it must, so plain go test works on a new machine.
//
// It is apart from testkit because it imports envtest, which registers a
// -kubeconfig flag.
package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flakekit/flakekit/internal/run/assets"
	"github.com/flakekit/flakekit/testkit/internal/patience"
)

// Options say what to start. The zero value is a control plane and a client.
type Options struct {
	// CRDs are files or folders of CRD manifests. A missing one is an error.
	CRDs []string
	// Scheme defaults to that of Manager or Environment, and else to client-go's.
	Scheme *runtime.Scheme
	// Setup adds controllers and webhooks to the manager. If it is nil, no manager
	// is started.
	Setup func(manager.Manager) error

	// Controllers are those of Kubernetes' own to start, as StartControllers does. There are none by default.
	Controllers []Controller

	// WrapManager and WrapClient change the manager's config and the test's, each
	// on its own. A conflictinjector's Wrap method fits them.
	WrapManager, WrapClient func(*rest.Config) *rest.Config

	// Environment is what to start from, for webhook manifests and server flags.
	// Start changes it, so each call needs its own.
	Environment *envtest.Environment
	// Manager is what to start from for the manager. Metrics and health ports are
	// off, and its controllers' EnableWarmup and SkipNameValidation on, unless it sets them.
	Manager manager.Options
}

// Env is a running control plane, and perhaps a manager.
type Env struct {
	// Client reads from the server, never from a cache. Config is its config.
	Client client.WithWatch
	Config *rest.Config
	// Manager is nil without Options.Setup.
	Manager manager.Manager
	// Environment is the started envtest environment. Its Config is not wrapped.
	Environment *envtest.Environment

	timeout time.Duration // for each step of the start
	stop    func() error
}

// Start returns when the CRDs are served, Kubernetes' controllers are at work, the webhooks answer
// and the manager's caches are synced. Nothing ends with ctx afterwards, so a Ginkgo node's context will
// do; envtest's own part of the start doesn't heed it. On an error nothing is left running.
//
// It never uses an existing cluster, unless Options.Environment says so.
func Start(ctx context.Context, opts Options) (*Env, error) {
	factor, err := patience.FromEnv()
	if err != nil {
		return nil, fmt.Errorf("testenv: %w", err)
	}
	if env := opts.Environment; env != nil && processOf(env.ControlPlane.APIServer) != nil {
		return nil, errors.New("testenv: Options.Environment has been started before: give each Start a new one")
	}
	e := &Env{Environment: cmp.Or(opts.Environment, &envtest.Environment{}), timeout: factor.Of(time.Minute)}
	var stops []func() error
	e.stop = sync.OnceValue(func() error {
		var err error
		for i := len(stops) - 1; i >= 0; i-- {
			err = errors.Join(err, stops[i]())
		}
		return err
	})
	if err := e.start(ctx, opts, func(stop func() error) { stops = append(stops, stop) }); err != nil {
		return nil, errors.Join(fmt.Errorf("testenv: %w", err), e.stop())
	}
	return e, nil
}

// Stop stops the manager, waits for it, and then stops the servers. It may be
// called more than once.
func (e *Env) Stop() error { return e.stop() }

func (e *Env) start(ctx context.Context, opts Options, onStop func(func() error)) error {
	env := e.Environment
	env.Scheme = cmp.Or(opts.Scheme, opts.Manager.Scheme, env.Scheme, scheme.Scheme)
	env.CRDDirectoryPaths = append(env.CRDDirectoryPaths, opts.CRDs...)
	env.ErrorIfCRDPathMissing = true
	env.CRDInstallOptions.MaxTime = cmp.Or(env.CRDInstallOptions.MaxTime, e.timeout)
	env.WebhookInstallOptions.MaxTime = cmp.Or(env.WebhookInstallOptions.MaxTime, e.timeout)
	env.UseExistingCluster = cmp.Or(env.UseExistingCluster, new(bool))
	for _, path := range env.CRDDirectoryPaths {
		if _, err := os.Stat(path); err != nil {
			dir, _ := os.Getwd()
			return fmt.Errorf("CRDs: %w (relative paths start at %s)", err, dir)
		}
	}
	explain := func(err error) error { return err }
	stop := env.Stop
	if !*env.UseExistingCluster {
		servers, err := prepareServers(ctx, env, e.timeout)
		if err != nil {
			return err
		}
		onStop(servers.cleanUp)
		explain = servers.explain
		stop = func() error {
			_ = os.Remove(servers.leaseMark()) // It may never have been made.
			return env.Stop()
		}
	}
	onStop(stop)
	if _, err := env.Start(); err != nil {
		return explain(err)
	}

	stopControllers, err := startControllers(ctx, env, opts.Controllers)
	if err != nil {
		return err
	}
	onStop(func() error {
		stopControllers()
		return nil
	})

	wrap := func(with func(*rest.Config) *rest.Config) *rest.Config {
		if with == nil {
			return rest.CopyConfig(env.Config)
		}
		return with(rest.CopyConfig(env.Config))
	}
	e.Config = wrap(opts.WrapClient)
	e.Client, err = client.NewWithWatch(e.Config, client.Options{Scheme: env.Scheme})
	if err != nil || opts.Setup == nil {
		return err
	}
	return e.startManager(ctx, wrap(opts.WrapManager), opts, onStop)
}

func findServers(ctx context.Context, env *envtest.Environment) error {
	api, etcd := env.ControlPlane.APIServer, env.ControlPlane.Etcd
	if env.DownloadBinaryAssets || env.BinaryAssetsDirectory != "" || api.Path != "" && etcd.Path != "" {
		return nil
	}
	set, err := assets.Find(ctx, ".", os.Stderr)
	if err != nil {
		return err
	}
	api.Path = cmp.Or(api.Path, filepath.Join(set.Dir, "kube-apiserver"))
	etcd.Path = cmp.Or(etcd.Path, filepath.Join(set.Dir, "etcd"))
	env.ControlPlane.KubectlPath = cmp.Or(env.ControlPlane.KubectlPath, os.Getenv("TEST_ASSET_KUBECTL"), set.Kubectl())
	return nil
}
